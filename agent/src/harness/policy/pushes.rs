//! Where does a shell command push, and does it force?

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fence_common::limits::{COMMITS_PER_CHECK, SHELL_DEPTH};
use fence_common::wire::{PushFacts, RefChange};

use super::shell::{self, GitCommand, Reach};
use crate::git::{WorkTree, short_name};
use crate::ops::push::targets::{self, Target};
use crate::session::config::Config;
use crate::session::writes::Attempt;

/// An alias cannot hide a built-in command, so for the usual ones git need not be asked.
const NOT_ALIASES: &str = "add am apply bisect blame branch cat-file check-ignore checkout \
    cherry-pick clean clone commit config describe diff fence fetch for-each-ref grep init log \
    ls-files ls-remote ls-tree merge merge-base mv pull rebase reflog remote reset restore \
    rev-list rev-parse revert rm shortlog show show-ref stash status submodule switch \
    symbolic-ref tag worktree";

#[derive(Debug, Default)]
pub struct Push {
    pub folder: PathBuf,
    pub is_forced: bool,
    /// The remote, if it is named, and then the refspecs.
    pub operands: Vec<String>,
    /// It presents a token, or `git fence run` gives it one.
    pub has_token: bool,
    pub reach: Reach,
    /// `--delete` or `--tags`.
    flag: Option<&'static str>,
    /// Another git command comes first, and may make what is to be sent.
    is_preceded: bool,
}

impl Push {
    /// What follows `git fence push`, for the same push.
    pub fn as_arguments(&self) -> Option<String> {
        shlex::try_join(self.operands.iter().map(String::as_str).chain(self.flag)).ok()
    }

    /// What it would send, as far as the clone can tell. This is only for the record of a refusal.
    pub fn as_an_attempt(&self, tree: &WorkTree) -> Attempt {
        let mut specs: Vec<&str> = self.operands.iter().skip(1).map(String::as_str).collect();
        if specs.is_empty() && self.flag.is_none() {
            specs.push("HEAD");
        }
        let prefix = if self.flag == Some("--delete") { ":" } else { "" };
        let read = |spec: &&str| targets::read_one(tree, &format!("{prefix}{spec}"), None).ok();
        let targets: Vec<Target> = specs.iter().take(COMMITS_PER_CHECK).filter_map(read).collect();
        let remote =
            self.operands.first().cloned().or_else(|| Config::read(tree, None).ok()?.push_remote);
        let change = |Target { name, object, .. }: &Target| {
            let tracking = remote.as_ref().and_then(|remote| {
                let tracking = format!("refs/remotes/{remote}/{}", short_name(name.as_str()));
                tree.commit_id(&tracking).ok()?
            });
            let [old, new] = [tracking, *object].map(|id| id.map(|id| id.to_string()));
            RefChange { name: name.clone(), old, new }
        };
        let commits = targets.iter().filter(|_| !self.is_preceded).map(change).collect();
        let refs = Vec::from_iter(targets.iter().map(|target| target.name.clone()));
        Attempt::to_push(&refs, PushFacts { commits, ..PushFacts::default() })
    }
}

/// By folder, the settings that can hide a push or force one, with their keys in lower case.
type Settings = HashMap<PathBuf, Vec<(String, String)>>;

/// A dry run is no push.
pub fn among(commands: &[GitCommand], cwd: &Path) -> Vec<Push> {
    let mut known = Settings::new();
    let pushes = commands.iter().enumerate().flat_map(|(place, git)| {
        let found = of_git(git, cwd, 0, &mut known);
        found.into_iter().map(move |push| Push { is_preceded: place > 0, ..push })
    });
    pushes.collect()
}

fn of_git(git: &GitCommand, cwd: &Path, depth: usize, known: &mut Settings) -> Vec<Push> {
    if depth > SHELL_DEPTH || NOT_ALIASES.split(' ').any(|name| name == git.subcommand) {
        return Vec::new();
    }
    let folder = cwd.join(&git.folder);
    let given = git.settings.iter().map(|text| entry(text, '='));
    let configured = known.entry(folder.clone()).or_insert_with(|| config_of(&folder));
    let config: Vec<(String, String)> = configured.iter().cloned().chain(given).collect();
    if git.subcommand == "subtree" && git.arguments.iter().any(|word| word == "push") {
        // What it sends is no branch of ours, so only a force matters.
        return read_push(git, folder, &config).into_iter().filter(|push| push.is_forced).collect();
    }
    if matches!(git.subcommand.as_str(), "push" | "send-pack") {
        return read_push(git, folder, &config).into_iter().collect();
    }
    let alias = format!("alias.{}", git.subcommand.to_lowercase());
    let Some((_, expansion)) = config.iter().rfind(|(key, _)| *key == alias) else {
        return Vec::new();
    };
    let start = expansion.strip_prefix('!').map_or(format!("git {expansion}"), str::to_owned);
    let rest = shlex::try_join(git.arguments.iter().map(String::as_str)).unwrap_or_default();
    let inherit = |inner: GitCommand| GitCommand {
        settings: [git.settings.clone(), inner.settings].concat(),
        is_supervised: git.is_supervised || inner.is_supervised,
        reach: git.reach.max(inner.reach),
        ..inner
    };
    let commands = shell::effects(&format!("{start} {rest}")).git.into_iter().map(inherit);
    commands.flat_map(|inner| of_git(&inner, &folder, depth + 1, known)).collect()
}

fn entry(text: &str, separator: char) -> (String, String) {
    let (key, value) = text.split_once(separator).unwrap_or((text, "true"));
    (key.to_lowercase(), value.to_owned())
}

fn config_of(folder: &Path) -> Vec<(String, String)> {
    let tree = WorkTree { top: folder.to_owned(), git_dir: folder.to_owned() };
    let listed = tree.lookup(&[
        "config",
        "--null",
        "--get-regexp",
        r"^(alias\.|remote\..*\.(mirror|push)$)",
    ]);
    // Where git cannot read its settings, the command cannot push either.
    let listed = listed.ok().flatten().unwrap_or_default();
    listed.split('\0').map(|text| entry(text, '\n')).collect()
}

fn read_push(git: &GitCommand, folder: PathBuf, config: &[(String, String)]) -> Option<Push> {
    let mut push =
        Push { folder, has_token: git.is_supervised, reach: git.reach, ..Push::default() };
    let redirects = |text: &String| {
        let (key, _) = entry(text, '=');
        key.starts_with("url.") || key.ends_with(".pushurl")
    };
    if git.subcommand == "send-pack" || git.settings.iter().any(redirects) {
        push.reach = push.reach.max(Reach::Scrubbed);
    }
    let (mut words, mut is_dry_run) = (git.arguments.iter(), false);
    let mut has_force_flag = false;
    while let Some(word) = words.next() {
        if word == "--" {
            push.operands.extend(words.by_ref().cloned());
        } else if let Some(long) = word.strip_prefix("--") {
            // Git takes any prefix of an option's name.
            let name = long.split('=').next().unwrap_or_default();
            let is = |full: &str, shortest: usize| name.len() >= shortest && full.starts_with(name);
            if name == "force" || name == "no-force" {
                has_force_flag = name == "force";
            } else if is("force-with-lease", 3) || is("mirror", 1) {
                push.is_forced = true;
            } else if is("dry-run", 2) || name == "help" {
                is_dry_run = true;
            } else if is("delete", 2) || name == "tags" {
                push.flag = Some(if name == "tags" { "--tags" } else { "--delete" });
            } else if is("no-dry-run", 5) {
                is_dry_run = false;
            } else if matches!(
                long,
                "push-option" | "repo" | "receive-pack" | "exec" | "recurse-submodules"
            ) {
                words.next();
            }
        } else if let Some(cluster) = word.strip_prefix('-') {
            // What follows an `o` is its value.
            let (flags, value) = cluster.split_once('o').unzip();
            has_force_flag |= flags.unwrap_or(cluster).contains('f');
            is_dry_run |= flags.unwrap_or(cluster).contains('n');
            push.flag = push.flag.or(flags.unwrap_or(cluster).contains('d').then_some("--delete"));
            if value == Some("") {
                words.next();
            }
        } else {
            push.operands.push(word.clone());
        }
    }
    let remote = push.operands.first().map_or("origin".into(), |name| name.to_lowercase());
    let forces = |(key, value): &(String, String)| match key
        .strip_prefix("remote.")
        .and_then(|key| key.rsplit_once('.'))
    {
        Some((name, "mirror")) => {
            name == remote && !matches!(value.as_str(), "false" | "no" | "off" | "0")
        }
        Some((name, "push")) => name == remote && value.starts_with('+'),
        _ => false,
    };
    push.is_forced |= push.operands.iter().any(|refspec| refspec.starts_with('+'));
    push.is_forced |= has_force_flag || config.iter().any(forces);
    push.has_token |= git.arguments.iter().any(|word| word.contains("fence="));
    if is_dry_run { None } else { Some(push) }
}
