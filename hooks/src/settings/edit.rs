//! The installer's options, and how they change a settings file without disturbing an admin's
//! edits. Nothing is loosened by leaving an option out, so an upgrade needs none.

use std::path::{Path, PathBuf};

use anyhow::Context;
use fence_common::Scope;
use fence_common::client::IssuerUrl;
use fence_rules::patterns::{Age, NameGlob, PathPattern, RefGlob};
use toml_edit::{Array, DocumentMut, Item, Value};

use super::MarksMode;

pub const NEW_FILE: &str = "\
# git-fence settings. The hook reads this file on every push, so edit a copy and put it in place
# with `fence-hook check-settings COPY --apply`.
#
# The keys are the installer's options without their dashes. To override them for some
# repositories, add a table at the end:
#
#   [[repository]]
#   match = \"acme/*\"
#   guard-path = [\"db/migrations\"]

version = 1
";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct Options {
    /// Check each token and its proof with this issuer
    #[arg(long, value_name = "URL")]
    pub issuer: Option<IssuerUrl>,
    /// A file with the hook's key for the issuer
    #[arg(long, value_name = "FILE")]
    pub issuer_key_file: Option<PathBuf>,
    /// Trust these PEM certificates for the issuer, in place of the system's
    #[arg(long, value_name = "FILE")]
    pub issuer_ca_file: Option<PathBuf>,
    /// The scope of a bare repository [default: its folder name]
    #[arg(long, value_name = "NAME")]
    pub scope: Option<Scope>,
    /// Demand a token for these refs even before they have a mark (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub guard_ref: Vec<RefGlob>,
    /// Demand a token for changes to this path, on every branch (repeatable)
    #[arg(long, value_name = "PATH")]
    pub guard_path: Vec<PathPattern>,
    /// Keep two migrations with one number out of this folder (repeatable)
    #[arg(long, value_name = "PATH")]
    pub guard_numbers: Vec<PathPattern>,
    /// Demand a token for this path, and that changes to it form one line (repeatable)
    #[arg(long, value_name = "PATH")]
    pub guard_serial: Vec<PathPattern>,
    /// How long after its last commit a branch stops counting as open [default: 14d]
    #[arg(long, value_name = "AGE")]
    pub idle_after: Option<Age>,
    /// Also apply the rules in .git-fence.toml on each repository's default branch
    #[arg(long)]
    pub repo_rules: bool,
    /// Treat these branches like the default branch (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub trunk: Vec<RefGlob>,
    /// Refuse to drop other people's commits unless the push names the tip that it replaces
    #[arg(long)]
    pub guard_history: bool,
    /// Where marks are kept [default: file]
    #[arg(long)]
    pub marks: Option<MarksMode>,
    /// Accounts that are never exempt, not even in the web interface (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub agent_user: Vec<NameGlob>,
    /// Let those accounts merge, update and delete merged branches through the forge
    #[arg(long)]
    pub agent_merges: bool,
    /// Accounts that the fence lets through (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub exempt_user: Vec<NameGlob>,
    /// Log what would be refused, and refuse nothing
    #[arg(long)]
    pub warn: bool,
    /// End an earlier --warn
    #[arg(long, conflicts_with = "warn")]
    pub enforce: bool,
}

impl Options {
    /// Single values replace what `text` says. Lists add to it.
    pub fn applied_to(&self, text: &str) -> anyhow::Result<String> {
        let mut file: DocumentMut = text.parse()?;
        let marks = self.marks.map(|mode| if mode == MarksMode::None { "none" } else { "file" });
        set(&mut file, "issuer", self.issuer.as_ref().map(ToString::to_string));
        set(&mut file, "issuer-key-file", absolute(self.issuer_key_file.as_deref())?);
        set(&mut file, "issuer-ca-file", absolute(self.issuer_ca_file.as_deref())?);
        set(&mut file, "scope", self.scope.as_ref().map(Scope::as_str));
        set(&mut file, "marks", marks);
        set(&mut file, "guard-history", self.guard_history.then_some(true));
        set(&mut file, "idle-after", self.idle_after.map(|age| age.to_string()));
        set(&mut file, "repo-rules", self.repo_rules.then_some(true));
        set(&mut file, "agent-merges", self.agent_merges.then_some(true));
        set(&mut file, "warn", (self.warn || self.enforce).then_some(self.warn));
        add(&mut file, "guard-ref", &self.guard_ref)?;
        add(&mut file, "guard-path", &self.guard_path)?;
        add(&mut file, "guard-numbers", &self.guard_numbers)?;
        add(&mut file, "guard-serial", &self.guard_serial)?;
        add(&mut file, "trunk", &self.trunk)?;
        add(&mut file, "agent-user", &self.agent_user)?;
        add(&mut file, "exempt-user", &self.exempt_user)?;
        Ok(file.to_string())
    }
}

fn absolute(path: Option<&Path>) -> anyhow::Result<Option<String>> {
    let Some(path) = path else { return Ok(None) };
    let text = std::path::absolute(path)?.into_os_string().into_string().ok();
    text.map(Some).with_context(|| format!("{} is not UTF-8", path.display()))
}

fn set(file: &mut DocumentMut, key: &str, value: Option<impl Into<Value>>) {
    let Some(mut value) = value.map(Into::into) else { return };
    if let Some(old) = file.get(key).and_then(Item::as_value) {
        *value.decor_mut() = old.decor().clone();
    }
    file[key] = Item::Value(value);
}

fn add(file: &mut DocumentMut, key: &str, entries: &[impl ToString]) -> anyhow::Result<()> {
    for entry in entries.iter().map(ToString::to_string) {
        let item = file.entry(key).or_insert(Item::Value(Array::new().into()));
        let list = item.as_array_mut().with_context(|| format!("`{key}` must be a list"))?;
        if !list.iter().any(|present| present.as_str() == Some(&entry)) {
            list.push(entry);
        }
    }
    Ok(())
}
