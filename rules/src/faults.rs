//! Turning what a rule has found into a refusal.

use std::collections::HashSet;

use fence_common::advice::shell_word;
use fence_common::limits::FAULTS_SHOWN;
use fence_common::refusal::Facts;
use fence_common::text::{clipped, listed};
use fence_common::{Code, Refusal, Resource};
use gix::ObjectId;
use gix::bstr::BStr;

use crate::branches::Branch;
use crate::repo::{Changes, Repository};

const AUTHOR_BYTES: usize = 100;
const FILES_NAMED: usize = 5;

/// Closed: whatever keeps the rules from deciding is UNAVAILABLE, never a yes and never FENCED.
pub fn undecided(error: &anyhow::Error) -> Refusal {
    Refusal::unavailable(format!("{error:#}"))
}

/// The first fault, with a line for each of the others.
pub fn combine(faults: Vec<Refusal>) -> Result<(), Refusal> {
    let mut causes: HashSet<String> = HashSet::new();
    let mut distinct: Vec<Refusal> = Vec::new();
    for fault in faults {
        if causes.insert(fault.cause.clone()) {
            distinct.push(fault);
        }
    }
    let mut faults = distinct.into_iter();
    let Some(mut refusal) = faults.next() else { return Ok(()) };
    let shown = faults.by_ref().take(FAULTS_SHOWN - 1);
    refusal.details.extend(shown.map(|fault| format!("Also: {}.", fault.cause)));
    if faults.len() > 0 {
        refusal.details.push(format!("And {} more.", faults.len()));
    }
    Err(refusal)
}

pub(crate) fn behind(path: &BStr, cause: String, remedy: String) -> Refusal {
    let facts = Facts { resource: Some(Resource::from_ref(path)), ..Facts::default() };
    Refusal::new(Code::Behind, cause).with_facts(facts).with_remedy(remedy)
}

/// `commit 1a2b3c4d5e6f by "agent-b"`, for whoever made `path` what it is at `tip`.
pub(crate) fn blame(repository: &Repository, tip: ObjectId, path: &BStr) -> anyhow::Result<String> {
    let commit = repository.last_change(tip, path)?;
    let author = repository.objects()?.author(commit)?;
    Ok(format!("commit {} by {:?}", commit.to_hex_with_len(12), clipped(&author, AUTHOR_BYTES)))
}

pub(crate) fn file_names(changes: &Changes) -> String {
    listed(&changes.keys().map(ToString::to_string).collect::<Vec<String>>(), FILES_NAMED)
}

/// A branch as a clone names it, for a command in a remedy.
pub(crate) fn tracking(branch: &Branch) -> String {
    if branch.is_local() {
        return branch.tip.to_hex_with_len(12).to_string();
    }
    let name = Resource::from_ref(branch.short_name().as_bytes()).to_ref();
    shell_word(&[b"origin/", name.as_slice()].concat())
}
