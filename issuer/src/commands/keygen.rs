use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, bail};
use fence_common::limits::MARKS_LOCK_WAIT;
use fence_common::words::random_hex;
use fence_common::{Holder, Refusal, disk};

use super::output::print;
use crate::keys::{self, Entry, Role, ScopePattern};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The keys file. It is created if need be
    #[arg(long, value_name = "FILE")]
    keys: PathBuf,
    /// What the key may do
    #[arg(long)]
    role: Role,
    /// Whose key it is [default: the role and part of the hash]
    #[arg(long)]
    name: Option<Holder>,
    /// A scope that it is for, such as acme/shop or acme/* (repeatable)
    #[arg(long, value_name = "SCOPE", default_value = "*")]
    scope: Vec<ScopePattern>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let path = args.keys.canonicalize().unwrap_or_else(|_| args.keys.clone());
    let folder = File::open(disk::parent_of(&path))
        .with_context(|| format!("cannot open the folder of {}", path.display()))?;
    disk::lock(&folder, MARKS_LOCK_WAIT)?;
    let before = match path.exists() {
        true => disk::read_text(&path).map_err(anyhow::Error::msg)?,
        false => format!(
            "# Hashes of the issuer's keys. To withdraw a key, delete its table.\nversion = {}\n",
            keys::VERSION
        ),
    };
    let key = format!("{}{}{}", keys::PREFIX, random_hex()?, random_hex()?);
    let sha256 = keys::hash(&key);
    let default_name = || format!("{:?}-{}", args.role, &sha256[..8]).to_lowercase().parse();
    let name = args.name.clone().map_or_else(default_name, Ok)?;
    if keys::parse(&before, &path)?.iter().any(|entry| entry.name == name) {
        bail!(Refusal::invalid(
            "--name",
            format!("{} has a key named {name} already", path.display())
        ));
    }
    let entry =
        toml::to_string(&Entry { name, role: args.role, scopes: args.scope.clone(), sha256 })?;
    let after = format!("{}\n\n[[key]]\n{entry}", before.trim_end());
    keys::parse(&after, &path)?;
    // Replaced whole, so that a running issuer never reads half of it. Hashes are no secret.
    let (model, mode_mask) = match path.metadata() {
        Ok(old) => (old, 0o777),
        Err(_) => (folder.metadata()?, 0o644),
    };
    disk::replace_after(&path, after.as_bytes(), &model, mode_mask)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(print(&key)?)
}
