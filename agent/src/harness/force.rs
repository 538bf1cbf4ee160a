//! Does a shell command push, and does it force?

use std::path::Path;

use fence_common::limits::SHELL_DEPTH;

use super::shell::{self, Effects};
use crate::git::WorkTree;

/// An alias cannot hide a built-in command, so for the usual ones git need not be asked.
const NOT_ALIASES: [&str; 24] = [
    "add",
    "blame",
    "branch",
    "checkout",
    "commit",
    "config",
    "diff",
    "fence",
    "fetch",
    "grep",
    "log",
    "ls-files",
    "merge",
    "mv",
    "pull",
    "rebase",
    "reset",
    "restore",
    "rev-parse",
    "rm",
    "show",
    "stash",
    "status",
    "switch",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pushes {
    No,
    Plain,
    Forced,
}

pub fn pushes(effects: &Effects, cwd: &Path) -> Pushes {
    within(effects, cwd, 0)
}

fn within(effects: &Effects, cwd: &Path, depth: usize) -> Pushes {
    effects.git.iter().map(|arguments| of_git(arguments, cwd, depth)).max().unwrap_or(Pushes::No)
}

fn of_git(arguments: &[String], cwd: &Path, depth: usize) -> Pushes {
    if depth > SHELL_DEPTH {
        return Pushes::No;
    }
    let (mut cwd, mut given, mut words) =
        (cwd.to_owned(), Vec::<(String, String)>::new(), arguments.iter());
    let subcommand = loop {
        match words.next().map(String::as_str) {
            None => return Pushes::No,
            Some("-C") => cwd.extend(words.next()),
            Some("-c") => {
                let entry =
                    words.next().map(|entry| entry.split_once('=').unwrap_or((entry, "true")));
                given.extend(entry.map(|(key, value)| (key.to_lowercase(), value.to_owned())));
            }
            Some("--git-dir" | "--work-tree" | "--namespace" | "--config-env") => _ = words.next(),
            Some(option) if option.starts_with('-') => {}
            Some(subcommand) => break subcommand,
        }
    };
    if NOT_ALIASES.contains(&subcommand) {
        return Pushes::No;
    }
    let rest = words.as_slice();
    let tree = WorkTree { top: cwd.clone(), git_dir: cwd.clone() };
    let listed = tree
        .lookup(&["config", "--null", "--get-regexp", r"^(alias\.|remote\..*\.(mirror|push)$)"])
        .unwrap_or_default();
    let configured =
        listed.split('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
    let config: Vec<(&str, &str)> =
        configured.chain(given.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect();
    if matches!(subcommand, "push" | "send-pack") {
        return if forces(rest, &config) { Pushes::Forced } else { Pushes::Plain };
    }
    let alias = config.iter().rev().find(|(key, _)| {
        key.strip_prefix("alias.").is_some_and(|name| name.eq_ignore_ascii_case(subcommand))
    });
    let Some((_, expansion)) = alias else { return Pushes::No };
    match expansion.strip_prefix('!') {
        Some(script) => {
            let rest = shlex::try_join(rest.iter().map(String::as_str)).unwrap_or_default();
            within(&shell::effects(&format!("{script} {rest}")), &cwd, depth + 1)
        }
        None => {
            let options =
                given.iter().flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]);
            let expanded: Vec<String> = options
                .chain(shlex::split(expansion).unwrap_or_default())
                .chain(rest.iter().cloned())
                .collect();
            of_git(&expanded, &cwd, depth + 1)
        }
    }
}

fn forces(arguments: &[String], config: &[(&str, &str)]) -> bool {
    let (mut words, mut operands) = (arguments.iter().map(String::as_str), Vec::<&str>::new());
    while let Some(word) = words.next() {
        if word == "--" {
            operands.extend(words.by_ref());
        } else if let Some(long) = word.strip_prefix("--") {
            // Git takes any prefix of an option's name.
            let name = long.split('=').next().unwrap_or_default();
            if (name.len() >= 3 && "force-with-lease".starts_with(name))
                || "mirror".starts_with(name)
            {
                return true;
            } else if matches!(
                long,
                "push-option" | "repo" | "receive-pack" | "exec" | "recurse-submodules"
            ) {
                words.next();
            }
        } else if let Some(cluster) = word.strip_prefix('-') {
            // What follows an `o` is its value.
            let (flags, value) = cluster
                .split_once('o')
                .map_or((cluster, None), |(flags, value)| (flags, Some(value)));
            if flags.contains('f') {
                return true;
            } else if value == Some("") {
                words.next();
            }
        } else {
            operands.push(word);
        }
    }
    let remote = operands.first().unwrap_or(&"origin");
    let forces_by_config = |(key, value): &(&str, &str)| match key
        .strip_prefix("remote.")
        .and_then(|key| key.rsplit_once('.'))
    {
        Some((name, "mirror")) => {
            name.eq_ignore_ascii_case(remote) && !matches!(*value, "false" | "no" | "off" | "0")
        }
        Some((name, "push")) => name.eq_ignore_ascii_case(remote) && value.starts_with('+'),
        _ => false,
    };
    operands.iter().any(|refspec| refspec.starts_with('+')) || config.iter().any(forces_by_config)
}
