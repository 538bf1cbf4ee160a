//! The merges in the text of a command, for those that git would not bring to be judged.

use std::collections::HashMap;
use std::path::PathBuf;

use fence_common::git_version::GitVersion;
use fence_common::{Code, Holder, Resource};

use super::Hook;
use super::places::tree_of;
use super::plain_git::is_led;
use super::shell::{GitCommand, Reach};
use super::tool_use::Intent;
use crate::git::remote::THE_CLONE;
use crate::git::{WorkTree, branch_named};
use crate::ops::merge::Merges;
use crate::ops::report;
use crate::session::enrolment::Enrolment;
use crate::session::{Session, code_of};

/// The options of `git merge`, `pull` and `rebase` whose values are no commits.
const TAKE_A_VALUE: [&str; 10] = [
    "-m",
    "-F",
    "-s",
    "-X",
    "-x",
    "--message",
    "--file",
    "--strategy",
    "--strategy-option",
    "--into-name",
];

fn operands(git: &GitCommand) -> Vec<&str> {
    let words = || git.arguments.iter().map(String::as_str);
    let pairs = [""].into_iter().chain(words()).zip(words());
    pairs
        .filter(|(before, word)| !word.starts_with('-') && !TAKE_A_VALUE.contains(before))
        .map(|(_, word)| word)
        .collect()
}

/// The revisions that a command takes in, each with its branch unless that is the current one.
fn taken_in(git: &GitCommand) -> Vec<(String, Option<Resource>)> {
    let here = |revision: String| (revision, None);
    match (git.subcommand.as_str(), operands(git).as_slice()) {
        ("merge", revisions)
        | ("pull", [THE_CLONE, revisions @ ..])
        | ("rebase", revisions @ [_]) => {
            revisions.iter().map(|revision| here((*revision).to_owned())).collect()
        }
        ("rebase", [revision, branch]) => {
            vec![((*revision).to_owned(), Some(branch_named(branch)))]
        }
        ("pull", [remote, names @ ..]) => {
            names.iter().map(|name| here(format!("{remote}/{name}"))).collect()
        }
        ("fetch" | "push", [THE_CLONE, refspecs @ ..]) => {
            let moves = refspecs
                .iter()
                .filter_map(|refspec| refspec.trim_start_matches('+').split_once(':'));
            moves.map(|(source, target)| (source.to_owned(), Some(branch_named(target)))).collect()
        }
        _ => Vec::new(),
    }
}

/// What the command has done so far.
#[derive(Default)]
struct SoFar {
    /// By the clone's git folder.
    merges: HashMap<PathBuf, Merges>,
    /// By the top of a work tree, the branch that it has switched to.
    switched: HashMap<PathBuf, Resource>,
}

/// Why the command must not run.
pub fn objection(
    hook: &Hook<'_>,
    holder: &Holder,
    intent: &Intent,
) -> anyhow::Result<Option<String>> {
    let commands = &intent.effects.git;
    let Some(last) = commands.iter().rposition(|git| !taken_in(git).is_empty()) else {
        return Ok(None);
    };
    let mut so_far = SoFar::default();
    for git in commands[..=last].iter().filter(|git| git.reach != Reach::Elsewhere) {
        let Some(tree) = tree_of(&intent.cwd.join(&git.folder)) else { continue };
        let Some(enrolment) = Enrolment::of(&tree)? else { continue };
        let is_led = git.reach == Reach::Plain && is_led(hook, &enrolment);
        match so_far.add(&Session::in_tree(tree, holder.clone()), git, is_led) {
            Err(error) if matches!(code_of(&error), Some(Code::Fenced | Code::Behind)) => {
                let rest =
                    "\nNo part of this command was run. Run the merge as a command by itself.";
                return Ok(Some(report::describe(&error) + if last > 0 { rest } else { "" }));
            }
            other => other?,
        }
    }
    Ok(None)
}

impl SoFar {
    fn branch_in(&self, tree: &WorkTree) -> anyhow::Result<Option<Resource>> {
        self.switched
            .get(&tree.top)
            .map_or_else(|| tree.current_branch(), |name| Ok(Some(name.clone())))
    }

    fn add(&mut self, session: &Session, git: &GitCommand, is_led: bool) -> anyhow::Result<()> {
        let (tree, current) = (&session.tree, self.branch_in(&session.tree)?);
        let merges = self.merges.entry(tree.common_dir()).or_default();
        let has =
            |options: &[&str]| git.arguments.iter().any(|word| options.contains(&word.as_str()));
        merges.commits_first |= git.subcommand == "commit";
        if let ("checkout" | "switch", [name, start @ ..]) =
            (git.subcommand.as_str(), operands(git).as_slice())
        {
            let start = start.first().copied().or(current.as_ref().map(Resource::as_str));
            if let (true, Some(commit)) =
                (has(&["-b", "-B", "-c", "-C"]), merges.commit_of(tree, start.unwrap_or("HEAD"))?)
            {
                merges.expect(&branch_named(name), commit);
            }
            // Otherwise it names files.
            if !has(&["--"]) && merges.commit_of(tree, branch_named(name).as_str())?.is_some() {
                self.switched.insert(tree.top.clone(), branch_named(name));
            }
        }
        for (revision, target) in taken_in(git) {
            let (Some(into), Some(commit)) =
                (target.or(current.clone()), merges.commit_of(tree, &revision)?)
            else {
                continue;
            };
            let is_brought = is_led
                && match git.subcommand.as_str() {
                    "merge" | "pull" => {
                        tree.git_version()? >= Some(GitVersion::HAS_HOOKS_IN_SETTINGS)
                    }
                    name => name == "push",
                };
            if is_brought {
                merges.expect(&into, commit);
            } else {
                merges.judge(session, &into, (&revision, commit))?;
            }
        }
        Ok(())
    }
}
