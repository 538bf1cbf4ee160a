use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use fence_common::limits::SHARED_FILE_BYTES;
use fence_common::{Refusal, disk};
use serde_json::json;

use crate::files::{self, Version};
use crate::report::Report;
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

pub fn as_text(content: Option<Vec<u8>>) -> Result<Option<String>, Refusal> {
    let text = content.map(String::from_utf8).transpose();
    text.map_err(|_| {
        Refusal::invalid(
            "path",
            "the file is not UTF-8 text; plain `git fence read` prints any file",
        )
    })
}

pub fn read(args: &ReadArgs, as_json: bool) -> anyhow::Result<Report> {
    let content = files::read(&args.path)?;
    let Version(sha256) = Version::of(content.as_deref());
    if as_json {
        return Ok(Report::new(
            json!({"sha256": sha256, "content": as_text(content)?}),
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
