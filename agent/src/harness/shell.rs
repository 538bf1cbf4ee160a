//! What a shell command would do, as far as a real parser can tell without running it.

use std::path::{Path, PathBuf};

use fence_common::limits::{SHELL_BYTES, SHELL_DEPTH};
use tree_sitter::{Node, Parser};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// Programs that run the command which follows their own options.
const WRAPPERS: [&str; 13] = [
    "env", "command", "exec", "sudo", "doas", "nohup", "time", "timeout", "nice", "xargs",
    "stdbuf", "setsid", "flock",
];
const READERS: [&str; 9] = ["cat", "sed", "head", "tail", "nl", "less", "bat", "grep", "rg"];
const WRITERS: [&str; 8] = ["rm", "mv", "tee", "touch", "truncate", "chmod", "mkdir", "rmdir"];
/// These write only their last argument.
const COPIERS: [&str; 4] = ["cp", "ln", "install", "rsync"];

#[derive(Debug, Default)]
pub struct Effects {
    /// The arguments of each `git` command.
    pub git: Vec<Vec<String>>,
    pub reads: Vec<PathBuf>,
    pub writes: Vec<PathBuf>,
    /// Where `cd` has gone so far.
    folder: PathBuf,
}

pub fn effects(script: &str) -> Effects {
    let mut effects = Effects::default();
    effects.add_script(script, 0);
    effects
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn word_of(node: Node<'_>, script: &str) -> String {
    let text = script.get(node.byte_range()).unwrap_or_default();
    let text = text.strip_prefix('$').filter(|rest| rest.starts_with(['\'', '"'])).unwrap_or(text);
    shlex::split(text)
        .filter(|words| words.len() == 1)
        .and_then(|mut words| words.pop())
        .unwrap_or_else(|| text.to_owned())
}

fn words_in(node: Node<'_>, field: &str, script: &str) -> Vec<String> {
    node.children_by_field_name(field, &mut node.walk())
        .map(|child| word_of(child, script))
        .collect()
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Those of the statement that `command` ends, which may be a list or a pipeline.
fn redirections_of(command: Node<'_>) -> Vec<Node<'_>> {
    let is_ended_by_it = |parent: &Node<'_>| {
        matches!(parent.kind(), "list" | "pipeline" | "negated_command")
            && parent.end_byte() == command.end_byte()
    };
    let mut parents = std::iter::successors(command.parent(), Node::parent).take(SHELL_DEPTH);
    let statement = parents.find(|parent| !is_ended_by_it(parent));
    statement
        .filter(|statement| statement.kind() == "redirected_statement")
        .map(children)
        .unwrap_or_default()
}

impl Effects {
    fn add_script(&mut self, script: &str, depth: usize) {
        let mut parser = Parser::new();
        if depth > SHELL_DEPTH
            || script.len() > SHELL_BYTES
            || parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_err()
        {
            return;
        }
        let Some(tree) = parser.parse(script, None) else { return };
        let mut pending: Vec<Node<'_>> = vec![tree.root_node()];
        // Where each open subshell ends, and the folder to go back to then.
        let mut subshells: Vec<(usize, PathBuf)> = vec![(script.len(), self.folder.clone())];
        while let Some(node) = pending.pop() {
            while let Some((_, folder)) = subshells.pop_if(|(end, _)| *end <= node.start_byte()) {
                self.folder = folder;
            }
            match node.kind() {
                "subshell" | "command_substitution" => {
                    subshells.push((node.end_byte(), self.folder.clone()))
                }
                "command" => self.add_node(node, script, depth),
                "file_redirect"
                    if node
                        .children(&mut node.walk())
                        .any(|part| matches!(part.kind(), ">" | ">>" | "&>" | "&>>" | ">|")) =>
                {
                    self.writes.extend(
                        words_in(node, "destination", script)
                            .first()
                            .map(|name| self.folder.join(name)),
                    );
                }
                _ => {}
            }
            pending.extend(children(node).into_iter().rev());
        }
        if depth > 0
            && let Some((_, folder)) = subshells.into_iter().next()
        {
            self.folder = folder;
        }
    }

    fn add_node(&mut self, command: Node<'_>, script: &str, depth: usize) {
        let mut words = ["name", "argument"].map(|field| words_in(command, field, script)).concat();
        // The grammar hangs the words that follow a redirection on that redirection.
        for redirect in redirections_of(command) {
            words.extend(words_in(redirect, "destination", script).into_iter().skip(1));
            let is_shell = words.first().is_some_and(|name| SHELLS.contains(&program(name)));
            let body = children(redirect).into_iter().find(|child| child.kind() == "heredoc_body");
            if is_shell && let Some(body) = body {
                self.add_script(script.get(body.byte_range()).unwrap_or_default(), depth + 1);
            }
        }
        self.add_command(&words, depth);
    }

    fn add_command(&mut self, words: &[String], depth: usize) {
        if depth > SHELL_DEPTH {
            return;
        }
        let Some((name, arguments)) = words.split_first() else { return };
        let name = program(name);
        let operands = arguments.iter().filter(|word| !word.starts_with('-'));
        let paths: Vec<PathBuf> = operands.map(|word| self.folder.join(Path::new(word))).collect();
        match name {
            "cd" => self.folder = paths.into_iter().next().unwrap_or_default(),
            "eval" => self.add_script(&arguments.join(" "), depth + 1),
            "git" | "git-fence" => {
                let subcommand = if name == "git" {
                    arguments.first().map(String::as_str)
                } else {
                    Some("fence")
                };
                match (subcommand, arguments.iter().position(|word| word == "--")) {
                    (Some("rm" | "mv" | "restore"), _) => {
                        self.writes.extend(paths.into_iter().skip(1))
                    }
                    (Some("fence"), Some(dashes)) => {
                        self.add_command(&arguments[dashes + 1..], depth + 1)
                    }
                    _ => {}
                }
                self.git.extend((name == "git").then(|| arguments.to_vec()));
            }
            "git-push" | "git-send-pack" => {
                self.git.push([&[name["git-".len()..].to_owned()], arguments].concat())
            }
            "sed" | "perl"
                if arguments
                    .iter()
                    .any(|word| word.starts_with("--in-place") || is_cluster_with(word, 'i')) =>
            {
                self.writes.extend(paths)
            }
            name if SHELLS.contains(&name) => {
                let mut after = arguments.iter().skip_while(|word| !is_cluster_with(word, 'c'));
                if let Some(script) = after.find(|word| !word.starts_with('-')) {
                    self.add_script(script, depth + 1);
                }
            }
            // Each has options of its own, so look for the first word that names a program we know.
            name if WRAPPERS.contains(&name) => {
                let is_known = |word: &String| {
                    let name = program(word);
                    name.starts_with("git")
                        || [&SHELLS[..], &READERS, &WRITERS, &COPIERS]
                            .iter()
                            .any(|names| names.contains(&name))
                };
                match arguments.iter().position(is_known) {
                    Some(start) if arguments[start].contains(' ') => {
                        self.add_script(&arguments[start], depth + 1)
                    }
                    Some(start) => self.add_command(&arguments[start..], depth + 1),
                    None => {}
                }
            }
            name if WRITERS.contains(&name) => self.writes.extend(paths),
            name if COPIERS.contains(&name) => self.writes.extend(paths.last().cloned()),
            name if READERS.contains(&name) => self.reads.extend(paths),
            _ => {}
        }
    }
}

fn is_cluster_with(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_command_is_found_whatever_follows_it() {
        let pieces = [
            "git ", "sh -c ", "env ", "eval ", "cd ", "-- ", "'", "\"", "$(", ")", "`", "<<E\n",
            ">", "|", "&&", "\\", "é", "\0",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let junk: String =
                (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            effects(&junk);
            let quoted = format!("git push -f; echo '{}'", junk.replace(['\'', '\0'], ""));
            assert_eq!(effects(&quoted).git, [["push", "-f"]], "{quoted:?}");
        }
    }
}
