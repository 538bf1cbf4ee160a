//! What a shell command would do, as far as a real parser can tell without running it.

mod effects;
mod programs;
mod syntax;
mod wipes;

use std::path::{Path, PathBuf};

pub use effects::{Effects, GitCommand, Reach, Wipe, Write, WriteKind};
use fence_common::limits::{SHELL_BYTES, SHELL_DEPTH};
use programs::{
    COPIERS, ELSEWHERE, HARMLESS, Inner, KEEPERS, OVERWRITERS, READERS, REMOVERS, SHELLS,
    TEXT_TAKERS, is_cluster_with,
};
use syntax::{Family, STANDARD_INPUT, Script, children, program};
use tree_sitter::{Node, Parser};

use crate::git::settings::PARAMETERS;

/// Git's commands that change no file in the work tree.
const GIT_READERS: &[&str] =
    &["add", "blame", "branch", "diff", "fence", "fetch", "grep", "log", "show", "status"];
/// The commands of `git fence` that do.
const OUR_WRITERS: &[&str] = &["write", "run", "init", "setup", "check"];

pub fn effects(script: &str) -> Effects {
    let mut effects = Effects::default();
    let reach = if script.contains(PARAMETERS) { Reach::Scrubbed } else { Reach::Plain };
    let mut shell = Shell {
        effects: &mut effects,
        folder: PathBuf::new(),
        depth: 0,
        is_supervised: false,
        reach,
    };
    shell.script(script);
    effects
}

/// One process of the command, which notes its effects instead of having them.
struct Shell<'a> {
    effects: &'a mut Effects,
    /// Where `cd` has gone so far.
    folder: PathBuf,
    depth: usize,
    is_supervised: bool,
    reach: Reach,
}

impl Shell<'_> {
    fn child(&mut self) -> Shell<'_> {
        Shell {
            effects: self.effects,
            folder: self.folder.clone(),
            depth: self.depth + 1,
            is_supervised: self.is_supervised,
            reach: self.reach,
        }
    }

    /// Nothing is known of what runs.
    fn run_a_program(&mut self) {
        (self.effects.is_opaque, self.effects.runs_a_program) = (true, true);
    }

    fn path(&self, word: &str) -> PathBuf {
        let in_home = ["~/", "$HOME/"].iter().find_map(|start| word.strip_prefix(start));
        match in_home.and_then(|rest| Some(std::env::home_dir()?.join(rest))) {
            Some(path) => path,
            None => self.folder.join(word),
        }
    }

    fn write<'w>(&mut self, kind: WriteKind, words: impl IntoIterator<Item = &'w String>) {
        for word in words {
            let path = self.path(word);
            // A variable may stand for any place, and a pattern for any files.
            if word.contains(['$', '*', '?', '{', '[']) {
                self.effects.is_opaque = true;
            }
            if !word.starts_with('$') || word.starts_with("$HOME/") {
                self.effects.writes.push(Write { path, kind });
            }
        }
    }

    fn enter(&mut self, word: &str) {
        self.folder = self.path(word);
        self.effects.folders.push(self.folder.clone());
    }

    fn script(&mut self, text: &str) {
        let mut parser = Parser::new();
        if self.depth > SHELL_DEPTH
            || text.len() > SHELL_BYTES
            || parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_err()
        {
            return self.run_a_program();
        }
        let Some(tree) = parser.parse(text, None) else { return };
        let family = Family::of(tree.root_node());
        let script = Script::new(text, &family);
        let mut pending: Vec<Node<'_>> = vec![tree.root_node()];
        // Where each open subshell ends, and the folder to go back to then.
        let mut subshells: Vec<(usize, PathBuf)> = Vec::new();
        while let Some(node) = pending.pop() {
            while let Some((_, folder)) = subshells.pop_if(|(end, _)| *end <= node.start_byte()) {
                self.folder = folder;
            }
            let has = |kinds: &[&str]| {
                node.children(&mut node.walk()).any(|part| kinds.contains(&part.kind()))
            };
            self.effects.has_background_job |= has(&["&"]);
            match node.kind() {
                "subshell" | "command_substitution" => {
                    subshells.push((node.end_byte(), self.folder.clone()))
                }
                "command" => self.command(&script.words_of(node), script.input_of(node).as_deref()),
                "file_redirect" if has(&[">", "&>", ">|"]) => {
                    self.write(WriteKind::Replace, script.words_in(node, "destination").first())
                }
                "file_redirect" if has(&[">>", "&>>"]) => {
                    self.write(WriteKind::Keep, script.words_in(node, "destination").first())
                }
                _ => {}
            }
            pending.extend(children(node).into_iter().rev());
        }
    }

    fn command(&mut self, words: &[String], input: Option<&str>) {
        let Some((name, arguments)) = words.split_first() else { return };
        if self.depth > SHELL_DEPTH {
            return;
        }
        let name = program(name);
        let operands: Vec<&String> = arguments.iter().filter(|w| !w.starts_with('-')).collect();
        let has_option = |letter: char, long: &str| {
            arguments.iter().any(|word| word.starts_with(long) || is_cluster_with(word, letter))
        };
        match name {
            "cd" | "pushd" => match operands.first() {
                Some(folder) => self.enter(folder),
                None => self.folder = PathBuf::new(),
            },
            "popd" => self.folder = PathBuf::new(),
            "eval" => self.child().script(&arguments.join(" ")),
            "trap" => self.child().script(operands.first().map_or("", |script| script)),
            "git" => self.child().git(arguments),
            "git-fence" | "git-push" | "git-send-pack" => {
                self.child().git(&[&[name["git-".len()..].to_owned()], arguments].concat())
            }
            "sed" | "perl" if programs::edits_in_place(name, arguments) => {
                self.write(WriteKind::Replace, operands.into_iter().skip(1))
            }
            "tee" if has_option('a', "--append") => self.write(WriteKind::Keep, operands),
            "source" | "." => self.shell(arguments, input),
            _ if SHELLS.contains(&name) => self.shell(arguments, input),
            _ if REMOVERS.contains(&name) => {
                if has_option('r', "--recursive") || has_option('R', "--recursive") {
                    self.effects.wipes.push(wipes::of_folders(&self.folder, &operands));
                }
                self.write(WriteKind::Remove, operands)
            }
            _ if KEEPERS.contains(&name) => self.write(WriteKind::Keep, operands),
            _ if OVERWRITERS.contains(&name) => self.write(WriteKind::Replace, operands),
            "rsync" if has_option('n', "--dry-run") => {}
            _ if COPIERS.contains(&name) => {
                self.copy(&programs::target_last(name, arguments), name == "mv")
            }
            _ if READERS.contains(&name) => {
                // A script of sed writes a file with `w NAME`.
                self.effects.is_opaque |=
                    name == "sed" && operands.iter().any(|script| script.contains("w "));
                let paths: Vec<PathBuf> = operands.iter().map(|word| self.path(word)).collect();
                self.effects.reads.extend(paths);
            }
            _ if HARMLESS.contains(&name) => {}
            _ => self.child().other(name, arguments, input),
        }
    }

    fn copy(&mut self, operands: &[String], is_move: bool) {
        let Some((target, sources)) = operands.split_last() else { return };
        // The target may be a folder, in which the sources keep their names.
        let inside = sources.iter().filter_map(|source| Path::new(source).file_name()?.to_str());
        let inside: Vec<String> = inside.map(|name| format!("{target}/{name}")).collect();
        self.write(WriteKind::Replace, inside.iter().chain([target]));
        if is_move {
            self.write(WriteKind::Keep, sources);
        }
    }

    fn shell(&mut self, arguments: &[String], input: Option<&str>) {
        let is_operand = |word: &&String| !word.starts_with('-') && *word != "pipefail";
        let has = |letter: char| arguments.iter().position(|word| is_cluster_with(word, letter));
        let script = match (has('c'), arguments.iter().find(is_operand)) {
            (Some(at), _) => arguments[at..].iter().find(is_operand).map(String::as_str),
            (None, Some(file)) if file != STANDARD_INPUT && has('s').is_none() => None,
            (None, _) => input,
        };
        match script {
            Some(script) => self.child().script(script),
            None => self.run_a_program(),
        }
    }

    /// Any program may turn out to run another.
    fn other(&mut self, name: &str, arguments: &[String], input: Option<&str>) {
        self.run_a_program();
        self.reach = self.reach.max(programs::reach_of(name, arguments));
        self.effects.has_background_job |= matches!(name, "nohup" | "setsid" | "tmux" | "screen");
        let mut arguments = arguments.to_vec();
        match (name, arguments.as_slice()) {
            _ if TEXT_TAKERS.contains(&name) => return,
            ("env", [option, folder, ..]) if option == "-C" => self.enter(folder),
            ("timeout", _) => {
                self.effects.timeout = self.effects.timeout.max(programs::time_limit(&arguments))
            }
            ("xargs", _) => arguments.extend(input.and_then(shlex::split).unwrap_or_default()),
            _ => {}
        }
        if programs::is_interpreter(name) {
            let code = arguments.iter().map(String::as_str).chain(input);
            for strings in code.flat_map(programs::started_by) {
                self.script_or_command(&strings);
            }
            return;
        }
        let (reads, writes) = (self.effects.reads.len(), self.effects.writes.len());
        for inner in programs::inner(name, &arguments) {
            match inner {
                Inner::Command(words) => self.command(words, input),
                Inner::Script(script) => self.child().script(script),
            }
        }
        if ELSEWHERE.contains(&name) {
            self.effects.reads.truncate(reads);
            self.effects.writes.truncate(writes);
        }
    }

    /// For the many places that take either a script in one word, or a command in several.
    fn script_or_command(&mut self, words: &[String]) {
        match words.first() {
            Some(first) if first.contains(' ') => self.child().script(&words.join(" ")),
            _ => self.child().command(words, None),
        }
    }

    fn git(&mut self, arguments: &[String]) {
        let (mut settings, mut words) = (Vec::<String>::new(), arguments.iter());
        let subcommand = loop {
            let Some(word) = words.next() else { return };
            let (option, attached) = word.split_once('=').unzip();
            let mut value = || attached.or_else(|| words.next().map(String::as_str)).unwrap_or("");
            match option.unwrap_or(word) {
                "-C" | "--work-tree" => self.enter(value()),
                "--git-dir" => self.enter(value().trim_end_matches('/').trim_end_matches(".git")),
                "-c" => settings.push(value().to_owned()),
                "--namespace" | "--config-env" => _ = value(),
                option if option.starts_with('-') => {}
                _ => break word.as_str(),
            }
        };
        let rest = words.as_slice();
        let operands: Vec<&String> = rest.iter().filter(|word| !word.starts_with('-')).collect();
        let after = |marker: &str| {
            let at = rest.iter().position(|word| word == marker).map_or(rest.len(), |at| at + 1);
            let options = rest[at..].iter().take_while(|word| word.starts_with('-')).count();
            &rest[at + options..]
        };
        let writes_for_us = operands.iter().any(|word| OUR_WRITERS.contains(&word.as_str()));
        self.effects.is_opaque |= !GIT_READERS.contains(&subcommand)
            || (subcommand == "fence" && writes_for_us)
            || rest.iter().any(|word| word.starts_with("--output"));
        self.effects.git.push(GitCommand {
            folder: self.folder.clone(),
            settings,
            subcommand: subcommand.to_owned(),
            arguments: rest.to_vec(),
            is_supervised: self.is_supervised,
            reach: self.reach,
        });
        if self.reach != Reach::Elsewhere {
            self.effects.wipes.extend(wipes::of_git(&self.folder, subcommand, rest));
        }
        match subcommand {
            "rm" => self.write(WriteKind::Remove, operands),
            "restore" => {
                let is_a_source =
                    |word: &String| word.starts_with("--source") || is_cluster_with(word, 's');
                let from_head = rest.iter().any(|word| word == "HEAD" || word == "--source=HEAD");
                let undoes = from_head || !rest.iter().any(is_a_source);
                self.write(if undoes { WriteKind::Undo } else { WriteKind::Replace }, operands)
            }
            "mv" => self.copy(&programs::target_last("git", rest), true),
            "submodule" => self.script_or_command(after("foreach")),
            "bisect" => self.script_or_command(after("run")),
            "for-each-repo" => {
                let start = rest.iter().position(|word| !word.starts_with('-'));
                self.child().git(&rest[start.unwrap_or(rest.len())..]);
            }
            "rebase" => {
                for (index, word) in rest.iter().enumerate() {
                    let script = match word.as_str() {
                        "-x" | "-ix" | "--exec" => rest.get(index + 1).map(String::as_str),
                        _ => word.strip_prefix("--exec=").or(word.strip_prefix("-x")),
                    };
                    self.child().script(script.unwrap_or_default());
                }
            }
            "fence" if operands.iter().any(|word| *word == "run") => {
                self.is_supervised = true;
                self.command(after("--"), None);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_command_is_found_whatever_follows_it() {
        let pieces = [
            "git ",
            "sh -c ",
            "env ",
            "eval ",
            "cd ",
            "-- ",
            "'",
            "\"",
            "$(",
            ")",
            "`",
            "<<E\n",
            ">",
            "|",
            "&&",
            "\\",
            "é",
            "\0",
            "printf ",
            "node exec",
            "<(",
            "-C",
            "timeout ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let junk: String =
                (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            effects(&junk);
            let quoted = format!("git push -f; echo '{}'", junk.replace(['\'', '\0'], ""));
            let found: Vec<(String, Vec<String>)> = effects(&quoted)
                .git
                .into_iter()
                .map(|git| (git.subcommand, git.arguments))
                .collect();
            assert_eq!(found, [("push".to_owned(), vec!["-f".to_owned()])], "{quoted:?}");
        }
    }
}
