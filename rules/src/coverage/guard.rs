//! One path of one rule, and what that rule needs to find there.

use gix::objs::tree::EntryKind;

use super::has_a_digit;
use crate::migration::Migration;
use crate::migrations::Rule;
use crate::patterns::PathPattern;
use crate::repo::Entry;
use crate::rules::Rules;

#[derive(Clone, Copy)]
pub(super) struct Guard<'a> {
    pub pattern: &'a PathPattern,
    pub kind: Kind<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind<'a> {
    Path,
    Serial,
    Numbers,
    Migrations(&'a Rule),
}

pub(super) fn leads_elsewhere(entry: Entry) -> bool {
    matches!(entry.kind, EntryKind::Link | EntryKind::Commit)
}

impl<'a> Guard<'a> {
    pub fn all(rules: &'a Rules) -> Vec<Self> {
        let sound = rules.migrations.iter().map(|rule| (rule.patterns(), Kind::Migrations(rule)));
        let others = [
            (rules.guard_numbers.as_slice(), Kind::Numbers),
            (rules.guard_serial.as_slice(), Kind::Serial),
            (rules.guard_path.as_slice(), Kind::Path),
        ];
        let each = |(patterns, kind): (&'a [PathPattern], Kind<'a>)| {
            patterns.iter().map(move |pattern| Self { pattern, kind })
        };
        sound.chain(others).flat_map(each).collect()
    }

    /// As the rules file spells it.
    pub fn key(self) -> &'static str {
        match self.kind {
            Kind::Path => "guard-path",
            Kind::Serial => "guard-serial",
            Kind::Numbers => "guard-numbers",
            Kind::Migrations(_) => "[[migrations]]",
        }
    }

    /// What a match is, and what to do, if the rule can make nothing of it.
    pub fn flaw_in(self, entry: Entry) -> Option<(&'static str, &'static str)> {
        match (entry.kind, self.kind) {
            (EntryKind::Link, _) => {
                Some(("a link", "No rule follows one. Name the path that it leads to."))
            }
            (EntryKind::Tree, _) | (_, Kind::Path | Kind::Serial) => None,
            (EntryKind::Commit, _) => {
                Some(("a submodule", "Put the rule in that repository's own file."))
            }
            _ => Some(("files", "Name the folder that holds them.")),
        }
    }

    /// Whether a name directly in a match seems to have a number, which the rule does not read.
    pub fn passes_over(self, name: &str) -> bool {
        match self.kind {
            Kind::Path | Kind::Serial => false,
            Kind::Migrations(rule) => has_a_digit(name.as_bytes()) && !rule.tool.may_read(name),
            Kind::Numbers => {
                // Flyway's undo and baseline scripts repeat a number on purpose.
                let repeats = name.starts_with(['U', 'B']) && name.contains("__");
                // Like ADR-8 or m0001, and unlike utf8.
                let rest = name.trim_start_matches(char::is_alphabetic);
                let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
                let is_numbered = rest
                    .strip_prefix(['-', '_', ' '])
                    .map_or(digits(rest) > 2, |rest| digits(rest) > 0);
                is_numbered && !repeats && Migration::named(name.into()).is_none()
            }
        }
    }
}
