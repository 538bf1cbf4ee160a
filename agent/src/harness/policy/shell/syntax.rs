//! The words of a command and the text that it is fed, read from a parsed script.

use std::collections::HashMap;

use fence_common::limits::SHELL_DEPTH;
use tree_sitter::Node;

/// Stands for `<(…)`, whose text is then taken as the command's input.
pub const STANDARD_INPUT: &str = "/dev/stdin";

/// The name of a program, without its folder.
pub fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Each node's parent, and the sibling before it. The parser would search from the root for them, and a
/// chain of commands is as deep as it is long.
pub struct Family<'a>(HashMap<usize, (Node<'a>, Option<Node<'a>>)>);

impl<'a> Family<'a> {
    pub fn of(root: Node<'a>) -> Self {
        let (mut family, mut pending) = (HashMap::new(), vec![root]);
        while let Some(parent) = pending.pop() {
            let mut previous: Option<Node<'a>> = None;
            for child in children(parent) {
                family.insert(child.id(), (parent, previous.replace(child)));
                pending.push(child);
            }
        }
        Self(family)
    }

    fn parent(&self, node: Node<'_>) -> Option<Node<'a>> {
        self.0.get(&node.id()).map(|(parent, _)| *parent)
    }

    fn previous(&self, node: Node<'_>) -> Option<Node<'a>> {
        self.0.get(&node.id())?.1
    }

    /// Those of the statement that `command` ends, which may be a list or a pipeline.
    fn redirections_of(&self, command: Node<'_>) -> Vec<Node<'a>> {
        let is_ended_by_it = |parent: &Node<'_>| {
            matches!(parent.kind(), "list" | "pipeline" | "negated_command")
                && parent.end_byte() == command.end_byte()
        };
        let mut parents = std::iter::successors(self.parent(command), |node| self.parent(*node))
            .take(SHELL_DEPTH);
        let statement = parents.find(|parent| !is_ended_by_it(parent));
        statement
            .filter(|statement| statement.kind() == "redirected_statement")
            .map(children)
            .unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub struct Script<'a> {
    text: &'a str,
    family: &'a Family<'a>,
    /// How many substitutions or stages of a pipeline have been followed to get here.
    depth: usize,
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str, family: &'a Family<'a>) -> Self {
        Self { text, family, depth: 0 }
    }

    fn text_of(self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn word_of(self, node: Node<'_>) -> String {
        if node.kind() == "process_substitution" {
            return STANDARD_INPUT.to_owned();
        }
        let unquoted = match children(node).as_slice() {
            [only] if node.kind() == "string" => *only,
            _ => node,
        };
        if unquoted.kind() == "command_substitution"
            && let Some(output) = self.output_of(unquoted)
        {
            return output;
        }
        let mut text = self.text_of(node);
        if text.starts_with("$'") || text.starts_with("$\"") {
            text = &text[1..];
        }
        match shlex::split(text).as_deref() {
            Some([word]) => word.clone(),
            _ => text.to_owned(),
        }
    }

    pub fn words_in(self, node: Node<'_>, field: &str) -> Vec<String> {
        node.children_by_field_name(field, &mut node.walk()).map(|at| self.word_of(at)).collect()
    }

    pub fn words_of(self, command: Node<'_>) -> Vec<String> {
        let mut words = ["name", "argument"].map(|field| self.words_in(command, field)).concat();
        // The grammar hangs the words that follow a redirection on that redirection.
        for redirect in self.family.redirections_of(command) {
            words.extend(self.words_in(redirect, "destination").into_iter().skip(1));
        }
        words
    }

    /// The text that `command` is fed, if the script spells it out.
    pub fn input_of(self, command: Node<'_>) -> Option<String> {
        for part in children(command).into_iter().chain(self.family.redirections_of(command)) {
            match part.kind() {
                "heredoc_redirect" => return self.here_document(part),
                "herestring_redirect" => return Some(self.word_of(*children(part).last()?)),
                "process_substitution" => return self.output_of(part),
                _ => {}
            }
        }
        let pipeline = self.family.parent(command).filter(|parent| parent.kind() == "pipeline")?;
        match self.family.previous(command) {
            Some(earlier) => self.output_of(earlier),
            // The grammar puts the rest of `cat <<END | sh` inside the redirection.
            None => self.here_document(self.family.parent(pipeline)?),
        }
    }

    fn here_document(self, redirect: Node<'_>) -> Option<String> {
        let body = children(redirect).into_iter().find(|part| part.kind() == "heredoc_body")?;
        Some(self.text_of(body).to_owned())
    }

    /// What a statement prints, if the script spells it out.
    fn output_of(self, node: Node<'_>) -> Option<String> {
        if self.depth > SHELL_DEPTH {
            return None;
        }
        let deeper = Self { depth: self.depth + 1, ..self };
        match node.kind() {
            "command" => {}
            "redirected_statement" => return deeper.output_of(node.child_by_field_name("body")?),
            _ => return deeper.output_of(*children(node).last()?),
        }
        let words = deeper.words_of(node);
        let (name, arguments) = words.split_first()?;
        let text = match program(name) {
            "echo" => {
                let is_option = |word: &&String| matches!(word.as_str(), "-n" | "-e" | "-ne");
                arguments.iter().skip_while(is_option).cloned().collect::<Vec<String>>().join(" ")
            }
            "printf" => {
                let (format, values) = arguments.split_first()?;
                match format.split_once("%s") {
                    Some((start, end)) if !end.contains("%s") => {
                        values.iter().map(|value| format!("{start}{value}{end}")).collect()
                    }
                    _ => values.iter().fold(format.clone(), |text, v| text.replacen("%s", v, 1)),
                }
            }
            "cat" | "tee" => return deeper.input_of(node),
            _ => return None,
        };
        Some(text.replace("\\n", "\n"))
    }
}
