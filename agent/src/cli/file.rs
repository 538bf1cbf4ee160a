//! `read` and `write`, which pass a file's bytes through standard output and input.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use fence_common::disk;
use fence_common::limits::SHARED_FILE_BYTES;
use serde_json::json;

use crate::ops::files::{self, Version};
use crate::ops::report::Report;
use crate::session::Session;

#[derive(Debug, clap::Args)]
pub struct ReadArgs {
    path: PathBuf,
}

#[derive(Debug, clap::Args)]
pub struct WriteArgs {
    path: PathBuf,
    /// What `read` printed: the file's SHA-256, or `absent` to create it
    #[arg(long, value_name = "SHA256|absent")]
    expect: Version,
}

pub fn read(args: &ReadArgs, as_json: bool) -> anyhow::Result<Report> {
    let content = files::read(&args.path)?;
    let Version(sha256) = Version::of(content.as_deref());
    if as_json {
        return Ok(Report::new(
            json!({"sha256": sha256, "content": files::as_text(content)?}),
            Vec::new(),
        ));
    }
    std::io::stdout().write_all(&content.unwrap_or_default())?;
    writeln!(std::io::stderr(), "sha256: {sha256}")?;
    Ok(Report::default())
}

pub fn write(session: Option<&Session>, args: &WriteArgs) -> anyhow::Result<Report> {
    let content = disk::read_at_most(std::io::stdin().lock(), SHARED_FILE_BYTES)
        .context("cannot read standard input")?;
    let Version(sha256) = files::write(session, &args.path, &args.expect, &content)?;
    Ok(Report::new(json!({"sha256": sha256}), vec![format!("sha256: {sha256}")]))
}
