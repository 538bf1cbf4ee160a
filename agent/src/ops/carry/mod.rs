//! Makes a plain `git push` carry the grant: under `git fence run`, and in the shell of a laptop's [agent].
//!
//! Git's own setting for push options holds for every remote, so it would hand the proof to any of
//! them, and fail on those that take no options. Instead, the command's git is told to reach the
//! grant's remote through a remote helper, which is this program under another name. Git decides what
//! to push as it always does, and the helper takes that [the one way](super::push).

pub mod agent;
mod helper;

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use anyhow::bail;
use fence_common::disk;
pub use helper::{FOR_AN_AGENT, HELPER, serve};
use helper::{REMOTE_VARIABLE, TREE_VARIABLE, URL_VARIABLE};

use crate::git::{WorkTree, settings};
use crate::session::Session;
use crate::session::config::Config;
use crate::session::holding::Held;
use crate::session::stored::create_private;

/// Stands for the address of LFS, which the detour's rule would rewrite if that were spelt out.
const LFS_ALIAS: &str = "fence-lfs:";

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
    let public = without_a_password(&url);
    command
        .env(REMOTE_VARIABLE, name)
        .env(URL_VARIABLE, &public)
        .env(TREE_VARIABLE, &session.tree.top);
    let (lfs_key, lfs_url) = lfs_address(&session.tree, &config, name, &public);
    let (detour, alias) =
        (format!("url.fence::{public}.{rule}"), format!("url.{lfs_url}.insteadOf"));
    settings::add_the_detour(
        command,
        &[(&detour, &url), (&lfs_key, LFS_ALIAS), (&alias, LFS_ALIAS)],
    );
    Ok(())
}

/// Git prints the URL that it hands to a helper as it is.
fn without_a_password(url: &str) -> String {
    match url.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => {
            let host = rest.split('/').next().unwrap_or_default().rfind('@').map_or(0, |at| at + 1);
            format!("{scheme}://{}", &rest[host..])
        }
        _ => url.to_owned(),
    }
}

/// The setting that decides where LFS uploads for the remote `name`, and where that is.
fn lfs_address(tree: &WorkTree, config: &Config, name: &str, url: &str) -> (String, String) {
    if let Some(address) = config.get("lfs.pushurl").or(config.get("lfs.url")) {
        return ("lfs.pushurl".to_owned(), address);
    }
    let key = format!("remote.{name}.lfspushurl");
    let repository = url.trim_end_matches('/');
    let usual = if url.starts_with("http://") || url.starts_with("https://") {
        format!("{}.git/info/lfs", repository.trim_end_matches(".git"))
    } else if url.contains(':') {
        url.to_owned()
    } else {
        format!("file://{}", tree.top.join(url).display())
    };
    let set = config.get(&key).or(config.get(&format!("remote.{name}.lfsurl")));
    (key, set.filter(|address| address != LFS_ALIAS).unwrap_or(usual))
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
