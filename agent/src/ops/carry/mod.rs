//! Makes a plain `git push` under `git fence run` carry the grant.
//!
//! Git's own setting for push options holds for every remote, so it would hand the proof to any of
//! them, and fail on those that take no options. Instead, the command's git is told to reach the
//! grant's remote through a remote helper, which is this program under another name. Git decides what
//! to push as it always does, and the helper sends that with the grant as it is at that moment.

mod helper;

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use anyhow::bail;
use fence_common::disk;
pub use helper::{HELPER, serve};
use helper::{TREE_VARIABLE, URL_VARIABLE};

use crate::git::settings;
use crate::session::Session;
use crate::session::config::Config;
use crate::session::holding::Held;
use crate::session::stored::create_private;

/// Leads `command`'s pushes to the grant's remote through the helper.
pub fn arrange(session: &Session, held: &Held, command: &mut Command) -> anyhow::Result<()> {
    let Some(name) = &held.remote else { return Ok(()) };
    let config = Config::read(&session.tree, Some(name))?;
    let fetch_url = config.all(&format!("remote.{name}.url")).next().unwrap_or_default();
    let (rule, url) = match config.get(&format!("remote.{name}.pushurl")) {
        None => ("pushInsteadOf", fetch_url.to_owned()),
        // Git has no rule for a push URL that leaves the same URL alone in a fetch.
        Some(url) if fetch_url.starts_with(&url) => {
            bail!("remote.{name}.pushurl repeats its url; unset it, or use `git fence push`")
        }
        Some(url) => ("insteadOf", url),
    };
    let link = session.store.path("bin").join(HELPER);
    link_to_this_program(&link)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        [disk::parent_of(&link).to_owned()].into_iter().chain(std::env::split_paths(&path));
    command.env("PATH", std::env::join_paths(folders)?);
    command.env(URL_VARIABLE, &url).env(TREE_VARIABLE, &session.tree.top);
    settings::add_the_detour(command, &format!("url.fence::{url}.{rule}"), &url);
    Ok(())
}

fn link_to_this_program(link: &Path) -> anyhow::Result<()> {
    let program = std::env::current_exe()?;
    if link.read_link().is_ok_and(|target| target == program) {
        return Ok(());
    }
    create_private(disk::parent_of(link))?;
    let _ = std::fs::remove_file(link);
    match std::os::unix::fs::symlink(program, link) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}
