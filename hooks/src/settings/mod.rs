//! The settings file, and the rules that it gives for one repository.

pub mod edit;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use fence_common::client::{self, Client, IssuerUrl};
use fence_common::text::place_in;
use fence_common::{Refusal, Scope, disk};
use fence_rules::Rules;
use fence_rules::file::{PathList, parse_toml, require_few_paths, require_version};
use fence_rules::patterns::{Age, NameGlob, PathPattern, RefGlob};
use serde::{Deserialize, Serialize};
use toml::Spanned;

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
    guard_path: PathList,
    guard_numbers: PathList,
    guard_serial: PathList,
    idle_after: Option<Age>,
    repo_rules: Option<bool>,
    agent_merges: Option<bool>,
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
pub struct Policy {
    pub enabled: bool,
    pub issuer: Option<IssuerUrl>,
    pub issuer_key_file: Option<PathBuf>,
    pub issuer_ca_file: Option<PathBuf>,
    pub marks: MarksMode,
    pub scope: Option<Scope>,
    #[serde(flatten)]
    pub rules: Rules,
    pub repo_rules: bool,
    pub agent_merges: bool,
    pub agent_user: Vec<NameGlob>,
    pub exempt_user: Vec<NameGlob>,
    pub warn: bool,
}

impl Policy {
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
        let top: Table = parse_toml(text, path, VERSION)?;
        require_version(top.version, path, VERSION)?;
        top.validate().map_err(at)?;
        Ok(Self { top, folder: disk::parent_of(path).to_owned() })
    }

    /// Before settings are put in use: the keys and CAs that they name must load.
    pub fn require_usable_files(&self) -> Result<(), String> {
        let load = |policy: Policy| policy.client(Duration::ZERO).map(drop);
        self.all_policies().try_for_each(load).map_err(|refusal| refusal.cause)
    }

    /// The top of the file, then every `[[repository]]` that matches `name`, in order.
    pub fn policy_for(&self, name: &str) -> Policy {
        let mut policy = self.default_policy();
        for table in self.top.repository.iter().map(Spanned::get_ref) {
            if table.r#match.as_ref().is_some_and(|glob| glob.get_ref().matches_repository(name)) {
                table.apply(&mut policy, &self.folder);
            }
        }
        policy
    }

    pub fn default_policy(&self) -> Policy {
        let mut policy = Policy { enabled: true, ..Policy::default() };
        self.top.apply(&mut policy, &self.folder);
        policy
    }

    /// The default rules, then those of each `[[repository]]` taken alone.
    pub fn all_policies(&self) -> impl Iterator<Item = Policy> {
        let overridden = self.top.repository.iter().map(|table| {
            let mut policy = self.default_policy();
            table.get_ref().apply(&mut policy, &self.folder);
            policy
        });
        [self.default_policy()].into_iter().chain(overridden)
    }
}

impl Table {
    /// Checks what types cannot, and gives the offset of what is wrong.
    fn validate(&self) -> Result<(), (usize, String)> {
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
        require_few_paths([&self.guard_path, &self.guard_numbers, &self.guard_serial])
    }

    fn apply(&self, policy: &mut Policy, folder: &Path) {
        fn set<T>(rule: &mut T, given: Option<T>) {
            if let Some(value) = given {
                *rule = value;
            }
        }
        let file = |name: &Option<PathBuf>| name.as_ref().map(|name| Some(folder.join(name)));
        let paths = |list: &PathList| {
            let mut paths: Vec<PathPattern> = list.as_ref()?.get_ref().clone();
            paths.sort_by_key(ToString::to_string);
            paths.dedup();
            Some(paths)
        };
        set(&mut policy.enabled, self.enabled);
        set(&mut policy.issuer, self.issuer.clone().map(Some));
        set(&mut policy.issuer_key_file, file(&self.issuer_key_file));
        set(&mut policy.issuer_ca_file, file(&self.issuer_ca_file));
        set(&mut policy.marks, self.marks.as_ref().map(|marks| *marks.get_ref()));
        set(&mut policy.scope, self.scope.clone().map(Some));
        set(&mut policy.rules.guard_ref, self.guard_ref.clone());
        set(&mut policy.rules.guard_path, paths(&self.guard_path));
        set(&mut policy.rules.guard_numbers, paths(&self.guard_numbers));
        set(&mut policy.rules.guard_serial, paths(&self.guard_serial));
        set(&mut policy.rules.idle_after, self.idle_after.map(Some));
        set(&mut policy.repo_rules, self.repo_rules);
        set(&mut policy.agent_merges, self.agent_merges);
        set(&mut policy.rules.trunk, self.trunk.clone());
        set(&mut policy.rules.guard_history, self.guard_history);
        set(&mut policy.agent_user, self.agent_user.clone());
        set(&mut policy.exempt_user, self.exempt_user.clone());
        set(&mut policy.warn, self.warn);
    }
}
