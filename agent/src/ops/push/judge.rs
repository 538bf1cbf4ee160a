//! Gathers what only this work tree knows, has the rules judge a push by it, and words their verdict.

use anyhow::bail;
use fence_common::limits::SHOWN_ENTRIES;
use fence_common::refusal::Facts;
use fence_common::text::counted;
use fence_common::wire::{DISCARD_OPTION, REPLACES_OPTION};
use fence_common::{Code, Refusal, Resource};
use fence_rules::client::Outgoing;
use fence_rules::client::drops::{Fate, Pushing};
use fence_rules::repo::Update;
use fence_rules::{ObjectId, explain};

use super::sequence::Request;
use super::targets::{Force, Target};
use crate::git::journal::past_tips;
use crate::git::remote::Remote;
use crate::git::send::Move;
use crate::git::{short_id, short_name};
use crate::ops::report::note;
use crate::review::record::{Missed, ids};
use crate::review::{Review, diffs};

/// A push that may be sent.
#[derive(Default)]
pub struct Verdict {
    pub moves: Vec<Move>,
    /// The tips that it replaces or overrules, and the push options that tell the hook so.
    pub replaced: Vec<ObjectId>,
    pub options: Vec<String>,
    /// Whether it passes only since the remote's other refs keep someone else's work.
    pub rests_on_other_refs: bool,
    /// The commits that were made here, and that now hold the content of others'.
    pub borrowed: Vec<ObjectId>,
    pub warnings: Vec<Refusal>,
}

/// In the hook's order: the rules file, history, and then Sound, Unique and Serial. Reviewed comes
/// before those, since it shows what they only name.
pub fn judge(
    remote: &Remote<'_>,
    request: &Request<'_>,
    outgoing: &Outgoing<'_>,
    review: &mut Review<'_>,
) -> anyhow::Result<Verdict> {
    if request.explains {
        explain::compared(outgoing.branches, &Vec::from_iter(outgoing.updates))
            .iter()
            .for_each(|line| note(line));
    }
    outgoing.judge_rules_file()?;
    let option = format!("{DISCARD_OPTION}=");
    let given = request.options.iter().filter_map(|given| given.strip_prefix(&option));
    let discards = outgoing
        .tips_named(&Vec::from_iter(given.chain(request.discards.iter().map(String::as_str))));
    let options = discards.iter().map(|tip| format!("{option}{tip}")).collect();
    let mut verdict = Verdict { replaced: discards.clone(), options, ..Verdict::default() };
    for (target, update) in request.targets.iter().zip(outgoing.updates) {
        let replaced = outgoing.replaced_by(update)?;
        let is_willing = target.force == Force::Any
            || (target.force == Force::Listed && target.listed == update.old);
        verdict
            .moves
            .push(Move { update: update.clone(), is_leased: replaced.is_none() || is_willing });
        let Some(old) = replaced.filter(|old| is_willing && !discards.contains(old)) else {
            continue;
        };
        match fate(remote, target, update, old, outgoing, review)? {
            Fate::Passes { drops_commits: false, .. } => verdict.rests_on_other_refs = true,
            Fate::Passes { are_all_own, borrowed, .. } => {
                verdict.rests_on_other_refs |= !are_all_own;
                verdict.borrowed.extend(borrowed);
                verdict.replaced.push(old);
                verdict.options.push(format!("{REPLACES_OPTION}={old}"));
                // An older hook knows only the discard, which also lets landed migrations change.
                if !outgoing.may_alter_a_migration(update)? {
                    verdict.options.push(format!("{option}{old}"));
                }
            }
            _ if !request.discards.is_empty() => {
                bail!(Refusal::invalid(
                    "--discard",
                    format!("it is not the id of the tip of {}", target.name)
                ))
            }
            fate => bail!(refusal(remote, update, &fate, outgoing)?),
        }
    }
    review.on_push(outgoing)?;
    verdict.warnings = outgoing.judge_order(&discards)?;
    verdict.warnings.extend(outgoing.notices());
    Ok(verdict)
}

fn fate(
    remote: &Remote<'_>,
    target: &Target,
    update: &Update,
    old: ObjectId,
    outgoing: &Outgoing<'_>,
    review: &Review<'_>,
) -> anyhow::Result<Fate> {
    let Review { session, before, journal, record, .. } = review;
    if target.is_tag() && before.has_pushed_tag(&target.name, &old.to_string()) {
        return Ok(Fate::Passes { drops_commits: true, are_all_own: true, borrowed: Vec::new() });
    } else if target.is_tag() && target.object.is_some() {
        let problem =
            format!("the remote has {} at {} already", target.name, short_id(&old.to_string()));
        bail!(Refusal::invalid("tag", problem).with_remedy("Give yours another name."));
    }
    let pushing = Pushing {
        journal,
        had: &past_tips(
            &session.tree,
            target.local_branch.as_ref().map_or("HEAD", Resource::as_str),
        )?,
        fetched: &Vec::from_iter(remote.remembered()?.1.tips.into_values()),
        granted: before.last_granted(),
        borrowed: &Vec::from_iter(ids(&record.borrowed)),
        is_anothers: &|commit| review.is_anothers(commit),
    };
    outgoing.fate(update, old, &pushing)
}

fn refusal(
    remote: &Remote<'_>,
    update: &Update,
    fate: &Fate,
    outgoing: &Outgoing<'_>,
) -> anyhow::Result<Refusal> {
    let (name, pull) = (&update.name, remote.pull_command(&update.name));
    let facts = Facts { resource: Some(name.clone()), ..Facts::default() };
    if let Fate::Lacks(count) = fate {
        let (branch, commits) = (short_name(name.as_str()), counted(*count, "commit", "commits"));
        let cause = format!("{branch} on {} has {commits} that you lack", remote.name);
        return Ok(Refusal::new(Code::Behind, cause)
            .with_facts(facts)
            .with_remedy(format!("Run `{pull}`, and push again.")));
    }
    let which = if outgoing.branches.is_trunk(name) {
        "that others may have built on"
    } else {
        "that are not yours"
    };
    let remedy = match update.new {
        None => "Leave it there, or ask a person whether it may go.".to_owned(),
        Some(_) => format!(
            "Your grant is still good. To keep those commits, run `{pull}`. Then add a new commit instead, if \
             your change is still needed. Only a person may drop them."
        ),
    };
    let mut refusal =
        Refusal::new(Code::Fenced, format!("this push would drop commits from {name} {which}"));
    if let Fate::Loses(lost) = fate {
        let newest =
            lost.iter().rev().filter(|(_, files)| !files.is_empty()).take(2 * SHOWN_ENTRIES);
        let shown = newest
            .map(|(commit, files)| Missed::in_commit(outgoing.branches, name, *commit, files));
        refusal.details = diffs(remote.tree, &shown.collect::<anyhow::Result<Vec<Missed>>>()?);
    }
    Ok(refusal.with_facts(facts).with_remedy(remedy))
}
