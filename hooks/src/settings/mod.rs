//! The settings file, and the rules that it gives for one repository.

pub mod edit;
mod patterns;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use fence_common::client::{self, Client, IssuerUrl};
use fence_common::limits::GUARDED_PATHS;
use fence_common::text::place_in;
use fence_common::{Refusal, Resource, Scope, disk};
pub use patterns::{GuardedPath, NameGlob, RefGlob};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::git::Account;

const VERSION: i64 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum MarksMode {
    /// Keep a mark file for each ref and guarded path.
    #[default]
    File,
    /// Keep none, and let the issuer decide. For servers with no lasting or shared disk.
    None,
}

/// The top of the file, or one `[[repository]]` in it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Table {
    version: Option<i64>,
    r#match: Option<Spanned<NameGlob>>,
    enabled: Option<bool>,
    issuer: Option<IssuerUrl>,
    issuer_key_file: Option<PathBuf>,
    issuer_ca_file: Option<PathBuf>,
    marks: Option<Spanned<MarksMode>>,
    scope: Option<Scope>,
    guard_ref: Option<Vec<RefGlob>>,
    guard_path: Option<Spanned<Vec<GuardedPath>>>,
    trunk: Option<Vec<RefGlob>>,
    guard_history: Option<bool>,
    agent_user: Option<Vec<NameGlob>>,
    exempt_user: Option<Vec<NameGlob>>,
    warn: Option<bool>,
    #[serde(default)]
    repository: Vec<Spanned<Table>>,
}

#[derive(Debug)]
pub struct Settings {
    top: Table,
    /// What relative file names in it start from.
    folder: PathBuf,
}

/// What holds for one repository.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Rules {
    pub enabled: bool,
    pub issuer: Option<IssuerUrl>,
    pub issuer_key_file: Option<PathBuf>,
    pub issuer_ca_file: Option<PathBuf>,
    pub marks: MarksMode,
    pub scope: Option<Scope>,
    pub guard_ref: Vec<RefGlob>,
    pub guard_path: Vec<Resource>,
    pub trunk: Vec<RefGlob>,
    pub guard_history: bool,
    pub agent_user: Vec<NameGlob>,
    pub exempt_user: Vec<NameGlob>,
    pub warn: bool,
}

impl Rules {
    /// A client for the issuer, if one is connected.
    pub fn client(&self, deadline: Duration) -> Result<Option<Client>, Refusal> {
        let (key_file, ca_file) = (self.issuer_key_file.as_deref(), self.issuer_ca_file.as_deref());
        let connect = |url| Client::new(client::Options { url, key_file, ca_file, deadline });
        self.issuer.as_ref().map(connect).transpose()
    }
}

impl Settings {
    pub fn load(path: &Path) -> Result<Self, String> {
        Self::parse(&disk::read_text(path)?, path)
    }

    /// An error names `path` and the line.
    pub fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let at = |(offset, problem): (usize, String)| {
            format!("{}: {problem}", place_in(path, text, offset))
        };
        let parsed: Result<Table, toml::de::Error> = toml::from_str(text);
        // A newer file is likely to have keys that we do not know, and they are not the problem.
        let version = match &parsed {
            Ok(table) => table.version,
            Err(_) => text.parse::<toml::Table>().ok().and_then(|t| t.get("version")?.as_integer()),
        };
        if let Some(newer) = version.filter(|version| *version > VERSION) {
            return Err(format!(
                "{} is in format {newer}; upgrade git-fence to read it",
                path.display()
            ));
        }
        let top = parsed.map_err(|error| {
            at((error.span().map_or(0, |span| span.start), error.message().trim().to_owned()))
        })?;
        top.validate().map_err(at)?;
        Ok(Self { top, folder: disk::parent_of(path).to_owned() })
    }

    /// Before settings are put in use: the keys and CAs that they name must load.
    pub fn require_usable_files(&self) -> Result<(), String> {
        let load = |rules: Rules| rules.client(Duration::ZERO).map(drop);
        self.all_rules().try_for_each(load).map_err(|refusal| refusal.cause)
    }

    /// Root can read a key that the hook cannot, and every push with a token would then be refused.
    pub fn require_readable_by(&self, account: &Account) -> Result<(), String> {
        let files = self
            .all_rules()
            .filter(|rules| rules.issuer.is_some())
            .flat_map(|rules| [rules.issuer_key_file, rules.issuer_ca_file]);
        files.flatten().find(|file| !account.can_read(file)).map_or(Ok(()), |file| {
Err(format!("the server's account (uid {}) cannot read {}; give it that file, and a way to its folder", account.uid, file.display()))
})
    }

    /// The top of the file, then every `[[repository]]` that matches `name`, in order.
    pub fn rules_for(&self, name: &str) -> Rules {
        let mut rules = self.default_rules();
        for table in self.top.repository.iter().map(Spanned::get_ref) {
            if table.r#match.as_ref().is_some_and(|glob| glob.get_ref().matches_repository(name)) {
                table.apply(&mut rules, &self.folder);
            }
        }
        rules
    }

    pub fn default_rules(&self) -> Rules {
        let mut rules = Rules { enabled: true, ..Rules::default() };
        self.top.apply(&mut rules, &self.folder);
        rules
    }

    /// The default rules, then those of each `[[repository]]` taken alone.
    pub fn all_rules(&self) -> impl Iterator<Item = Rules> {
        let overridden = self.top.repository.iter().map(|table| {
            let mut rules = self.default_rules();
            table.get_ref().apply(&mut rules, &self.folder);
            rules
        });
        [self.default_rules()].into_iter().chain(overridden)
    }
}

impl Table {
    /// Checks what types cannot, and gives the offset of what is wrong.
    fn validate(&self) -> Result<(), (usize, String)> {
        // Without this, a file that was emptied by accident would switch every rule off.
        if self.version != Some(VERSION) {
            return Err((0, format!("the file must start with `version = {VERSION}`")));
        }
        if let Some(stray) = &self.r#match {
            return Err((stray.span().start, "`match` belongs under [[repository]]".into()));
        }
        self.validate_rules(self)?;
        for spanned in &self.repository {
            let table = spanned.get_ref();
            if table.r#match.is_none() || table.version.is_some() || !table.repository.is_empty() {
                let problem = "a [[repository]] takes `match = \"GLOB\"` and the rules to override";
                return Err((spanned.span().start, problem.into()));
            }
            table.validate_rules(self)?;
        }
        Ok(())
    }

    fn validate_rules(&self, top: &Self) -> Result<(), (usize, String)> {
        if let Some(marks) = &self.marks
            && *marks.get_ref() == MarksMode::None
            && self.issuer.is_none()
            && top.issuer.is_none()
        {
            let problem = "`marks = \"none\"` leaves the decision to an issuer; set `issuer` too";
            return Err((marks.span().start, problem.into()));
        }
        match &self.guard_path {
            Some(paths) if paths.get_ref().len() > GUARDED_PATHS => {
                Err((paths.span().start, format!("at most {GUARDED_PATHS} paths can be guarded")))
            }
            _ => Ok(()),
        }
    }

    fn apply(&self, rules: &mut Rules, folder: &Path) {
        fn set<T>(rule: &mut T, given: Option<T>) {
            if let Some(value) = given {
                *rule = value;
            }
        }
        let file = |name: &Option<PathBuf>| name.as_ref().map(|name| Some(folder.join(name)));
        let paths = self.guard_path.as_ref().map(|paths| {
            let mut paths: Vec<Resource> = paths.get_ref().iter().map(|p| p.0.clone()).collect();
            paths.sort();
            paths.dedup();
            paths
        });
        set(&mut rules.enabled, self.enabled);
        set(&mut rules.issuer, self.issuer.clone().map(Some));
        set(&mut rules.issuer_key_file, file(&self.issuer_key_file));
        set(&mut rules.issuer_ca_file, file(&self.issuer_ca_file));
        set(&mut rules.marks, self.marks.as_ref().map(|marks| *marks.get_ref()));
        set(&mut rules.scope, self.scope.clone().map(Some));
        set(&mut rules.guard_ref, self.guard_ref.clone());
        set(&mut rules.guard_path, paths);
        set(&mut rules.trunk, self.trunk.clone());
        set(&mut rules.guard_history, self.guard_history);
        set(&mut rules.agent_user, self.agent_user.clone());
        set(&mut rules.exempt_user, self.exempt_user.clone());
        set(&mut rules.warn, self.warn);
    }
}
