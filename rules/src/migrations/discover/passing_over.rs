//! Which folders look like migrations, and are never run against the project's own database.

use super::Sample;
use crate::migrations::tools::Tool;

/// A reason, and the words in a folder's name that give it.
type Reasons = [(&'static str, &'static str)];

const TESTS: (&str, &str) = ("for tests", "test tests testing testdata testapp e2e dummy");
const NOT_DEPLOYED: &Reasons = &[
    TESTS,
    ("for tests", "fixture fixtures"),
    ("someone else's code", "node_modules vendor third_party site-packages"),
    ("a sample", "examples samples"),
];
const NOT_RUN: &Reasons = &[
    ("seeds", "seed seeds seeders"),
    ("an archive", "archive archives archived old backup deprecated versioned"),
];
/// Beside these, such a word keeps its meaning. Beside any other, as in `backup-service`, it is part of a name.
const PLAIN_WORDS: &str =
    "migration migrations db sql schema scripts data docs app apps project integration unit";

fn named_for(segment: &str, reasons: &Reasons) -> Option<&'static str> {
    let name = segment.to_lowercase();
    let is_in = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let words =
        || name.split(['-', '_', '.']).filter(|word| !word.is_empty() && !is_in(PLAIN_WORDS, word));
    let is_named = |list: &str| {
        is_in(list, &name) || (words().next().is_some() && words().all(|it| is_in(list, it)))
    };
    reasons.iter().find(|(_, list)| is_named(list)).map(|(reason, _)| *reason)
}

/// Why what is at `path` is not the project's own deployed code, if it is not.
pub fn why_not_deployed(path: &str) -> Option<&'static str> {
    path.split('/').find_map(|segment| named_for(segment, NOT_DEPLOYED))
}

pub(super) fn reason_for(sample: &Sample<'_>, tool: &Tool) -> Option<&'static str> {
    let reason = |(depth, segment): (usize, &str)| match tool.joins_folders && depth == 1 {
        // An app may be called `archive` or `vendor`.
        true => named_for(segment, &[TESTS]),
        false => named_for(segment, NOT_DEPLOYED).or_else(|| named_for(segment, NOT_RUN)),
    };
    let repeats = || {
        (tool == Tool::numbered() && sample.repeats_its_numbers()).then_some("its numbers repeat")
    };
    sample.path.rsplit('/').enumerate().find_map(reason).or_else(repeats)
}
