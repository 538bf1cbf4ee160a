//! Which installation a command is about.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use fence_common::Resource;
use fence_common::text::listed;
use fence_rules::patterns::NameGlob;

use crate::forge::{self, Forge};
use crate::install::hooks_folder::HooksFolder;
use crate::install::record::Record;
use crate::install::server::Server;
use crate::install::servers::{self, bare, gitlab};
use crate::settings::Settings;
use crate::state::decisions::{self, Decision, Outcome};
use crate::state::{Repository, State};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Location {
    /// One repository, with no forge
    #[arg(long, value_name = "REPO", group = "server")]
    bare: Option<PathBuf>,
    /// GitLab, by Gitaly's config.toml
    #[arg(long, value_name = "GITALY_CONFIG", group = "server", num_args = 0..=1,
          default_missing_value = gitlab::DEFAULT_CONFIG)]
    gitlab: Option<PathBuf>,
    /// Gitea, by its app.ini
    #[arg(long, value_name = "APP_INI", group = "server")]
    gitea: Option<PathBuf>,
    /// Forgejo, by its app.ini
    #[arg(long, value_name = "APP_INI", group = "server")]
    forgejo: Option<PathBuf>,
    /// gitolite; run this as its hosting user
    #[arg(long, group = "server")]
    gitolite: bool,
    /// The folder of settings and marks [default: $FENCE_STATE, or the server's own]
    #[arg(long, value_name = "DIR", conflicts_with = "bare")]
    state: Option<PathBuf>,
}

impl Location {
    /// The forge that was named, and what its option was given.
    pub fn target(&self) -> anyhow::Result<Option<(Forge, PathBuf)>> {
        let home =
            self.gitolite.then(|| std::env::home_dir().context("HOME is not set")).transpose()?;
        let options = [
            (Forge::Bare, &self.bare),
            (Forge::Gitlab, &self.gitlab),
            (Forge::Gitea, &self.gitea),
            (Forge::Forgejo, &self.forgejo),
            (Forge::Gitolite, &home),
        ];
        let named = options.into_iter().find_map(|(forge, source)| Some((forge, source.as_ref()?)));
        named.map(|(forge, source)| Ok((forge, std::path::absolute(source)?))).transpose()
    }

    /// `--state`, else the folder that the server's stubs use, else its default.
    pub fn state_for(&self, server: &dyn Server) -> anyhow::Result<State> {
        let state_in = |folders: anyhow::Result<Vec<HooksFolder>>| {
            let stub = folders.ok()?.iter().find_map(HooksFolder::installed)?;
            Some(stub.state).filter(|state| state.is_absolute())
        };
        let in_use = || match state_in(server.hooks_folders()) {
            // Searching every project is slow, so it is the last resort.
            None if !server.default_state().exists() => state_in(server.project_folders()),
            state => state,
        };
        let root = self.state.clone().or_else(in_use).unwrap_or_else(|| server.default_state());
        Ok(State::at(std::path::absolute(root)?))
    }

    pub fn open(&self) -> anyhow::Result<Installation> {
        let state = match self.target()? {
            Some((forge, source)) => self.state_for(servers::open(forge, &source)?.as_ref())?,
            None => {
                let given =
                    self.state.clone().or(std::env::var_os("FENCE_STATE").map(PathBuf::from));
                let folder = given.unwrap_or_else(|| ".".into());
                let inside =
                    bare::git_dir_of(&folder).map(|git_dir| git_dir.join(bare::STATE_FOLDER));
                State::at(std::path::absolute(inside.unwrap_or(folder))?)
            }
        };
        let record = Record::read(&state)?.with_context(|| {
            format!(
                "git-fence is not installed at {}. Name the server as you did to install it \
                 (--bare, --gitlab, --gitea, --forgejo, --gitolite), or give --state",
                state.root().display()
            )
        })?;
        Ok(Installation { state, record })
    }
}

pub struct Installation {
    pub state: State,
    pub record: Record,
}

impl Installation {
    /// A bare repository may have moved since it was fenced, and its state with it.
    fn source(&self) -> &Path {
        match self.record.forge {
            Forge::Bare => fence_common::disk::parent_of(self.state.root()),
            _ => &self.record.source,
        }
    }

    pub fn server(&self) -> anyhow::Result<Box<dyn Server>> {
        servers::open(self.record.forge, self.source())
    }

    pub fn settings(&self) -> anyhow::Result<Settings> {
        Settings::load(&self.state.settings_file()).map_err(anyhow::Error::msg)
    }

    /// The repositories that have had marks. A bare repository always counts.
    pub fn repositories(&self, only: Option<&NameGlob>) -> anyhow::Result<Vec<Repository>> {
        let mut all = match self.record.forge {
            Forge::Bare => vec![forge::bare::repository(self.source())],
            _ => self.state.recorded_repositories()?,
        };
        all.retain(|repository| only.is_none_or(|glob| is_named(repository, glob)));
        Ok(all)
    }

    pub fn one_repository(&self, named: Option<&NameGlob>) -> anyhow::Result<Repository> {
        let mut found = self.repositories(named)?;
        if found.len() > 1 {
            let name =
                |r: &Repository| format!("{} ({})", r.name, r.id.as_deref().unwrap_or_default());
            let names: Vec<String> = found.iter().map(name).collect();
            bail!("give --repository the name or id of one of these: {}", listed(&names, 10));
        }
        found.pop().context("no such repository has marks; `fence-hook status` lists those that do")
    }

    /// Puts an admin's change to the marks in the decision log.
    pub fn log(&self, repository: &Repository, command: &str, resources: &[&Resource], what: &str) {
        let mut decision =
            Decision::new(&repository.name, Outcome::Admin, command, resources).because(what);
        decision.user = std::env::var("SUDO_USER").or_else(|_| std::env::var("USER")).ok();
        let _ = decisions::append(&self.state, &decision);
    }
}

pub fn is_named(repository: &Repository, glob: &NameGlob) -> bool {
    glob.matches_repository(&repository.name)
        || repository.id.as_ref().is_some_and(|id| glob.matches(id))
}
