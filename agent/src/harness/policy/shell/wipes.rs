//! The commands of git that take uncommitted work away.

use std::path::Path;

use super::effects::Wipe;
use super::programs::is_cluster_with;

pub fn of_git(folder: &Path, subcommand: &str, arguments: &[String]) -> Option<Wipe> {
    let mut parts = arguments.splitn(2, |word| word == "--");
    let (options, after) = (parts.next().unwrap_or_default(), parts.next());
    let has = |letter: char, long: &str| {
        options.iter().any(|word| word == long || is_cluster_with(word, letter))
    };
    let previous = [""].into_iter().chain(options.iter().map(String::as_str));
    let is_an_operand = |(previous, word): &(&str, &String)| {
        !word.starts_with('-')
            && !["-m", "--message", "-e", "--exclude", "-s", "--source"].contains(previous)
    };
    let operands: Vec<String> =
        previous.zip(options).filter(is_an_operand).map(|(_, word)| word.clone()).collect();
    let paths = |operands: &[String]| after.unwrap_or(operands).to_vec();
    let (pathspecs, tracked, untracked) = match (subcommand, operands.first().map(String::as_str)) {
        ("reset", _) if has('\0', "--hard") => (Vec::new(), true, false),
        ("switch", _) if has('f', "--force") || has('\0', "--discard-changes") => {
            (Vec::new(), true, false)
        }
        ("checkout", _) if has('f', "--force") && after.is_none() => (Vec::new(), true, false),
        // A word that names a branch matches no file.
        ("checkout", _) if !has('b', "-B") && !paths(&operands).is_empty() => {
            (paths(&operands), true, false)
        }
        ("restore", _) if has('W', "--worktree") || !has('S', "--staged") => {
            (paths(&operands), true, false)
        }
        ("clean", _) if !(has('n', "--dry-run") || has('X', "")) => (
            Some(paths(&operands)).filter(|paths| !paths.is_empty()).unwrap_or(vec![".".into()]),
            false,
            true,
        ),
        ("stash", None | Some("push" | "save")) => {
            let named = if operands.first().is_some_and(|word| word == "push") {
                &operands[1..]
            } else {
                &[]
            };
            (paths(named), true, has('u', "--include-untracked") || has('a', "--all"))
        }
        ("worktree", Some("remove")) if has('f', "--force") => {
            (operands[1..].to_vec(), false, false)
        }
        _ => return None,
    };
    let forces = options.iter().filter(|word| is_cluster_with(word, 'f') || *word == "--force");
    let is_forced_twice = forces.map(|word| word.matches('f').count()).sum::<usize>() > 1;
    let takes_work_trees = subcommand == "worktree" || (subcommand == "clean" && is_forced_twice);
    Some(Wipe { folder: folder.to_owned(), pathspecs, tracked, untracked, takes_work_trees })
}

/// For `rm -r`. What it does in its own work tree is a write.
pub fn of_folders(folder: &Path, operands: &[&String]) -> Wipe {
    let pathspecs = operands.iter().map(|word| (*word).clone()).collect();
    Wipe {
        folder: folder.to_owned(),
        pathspecs,
        tracked: false,
        untracked: false,
        takes_work_trees: true,
    }
}
