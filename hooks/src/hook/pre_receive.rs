//! Judges a push whole, before git touches any ref.

use std::process::ExitCode;

use fence_common::limits::REFS_PER_PUSH;
use fence_common::marks::Error;
use fence_common::text::listed;
use fence_common::wire::RECEIPT;
use fence_common::{Code, Refusal, Resource, Timestamp};
use fence_rules::order::Findings;
use fence_rules::repo::Update;
use fence_rules::tokens::{self, Claim, Write};
use fence_rules::{Examined, Pusher, combine, undecided};

use super::input::{self, Input};
use super::invocation::Invocation;
use super::note::{self, Notes, RefNote, Summary};
use super::options::{self, Options};
use super::output::{say, warn};
use super::process::ProcessKey;
use super::push::{Push, Record};
use super::{issuer, landing, probe, repository};
use crate::slots::stub::is_runnable_stub;
use crate::state::decisions::Outcome;

pub fn run(invocation: &Invocation<'_>) -> Result<ExitCode, Refusal> {
    let raw = input::read()?;
    let mut input = input::parse(&raw)?;
    probe::answer(invocation, &input)?;
    let forge = invocation.stub.forge;
    let proposals: Vec<Update> =
        input.updates.extract_if(.., |update| forge.is_proposal(&update.name)).collect();
    input.updates.retain(|update| forge.can_guard(&update.name));
    input::add_namespace(&mut input.updates);
    if !(input.updates.is_empty() && proposals.is_empty())
        && let Some(push) = Push::begin(invocation)?
    {
        let updates = input.updates.iter().chain(&proposals).cloned().collect();
        let mut record = Record { updates, ..Record::default() };
        if let Err(refusal) = decide(&push, &input, &proposals, &mut record) {
            push.refuse(refusal, &record)?;
            let _ = leave_note(&push, Summary { is_let_through: true, ..Summary::default() }, &[]);
        }
    }
    invocation.run_earlier_hook(Some(&raw))
}

/// Fills in `record` as it learns more, so that a refusal can be logged with it.
fn decide(
    push: &Push<'_>,
    input: &Input,
    proposals: &[Update],
    record: &mut Record,
) -> Result<(), Refusal> {
    let (policy, pusher) = (&push.policy, push.pusher());
    let is_held_to_tokens = pusher.needs_tokens() && !input.updates.is_empty();
    let options = match options::from_environment() {
        Err(refusal) if is_held_to_tokens => return Err(refusal),
        options => options.unwrap_or_default(),
    };
    record.discards.clone_from(&options.discards);
    if is_held_to_tokens {
        record.claim = options.token.map(Claim::unchecked);
    }
    if record.claim.is_some() && input.updates.len() > REFS_PER_PUSH {
        let problem = format!("with a token, the limit is {REFS_PER_PUSH} refs");
        return Err(Refusal::invalid("push", problem).with_remedy("Push them in several parts."));
    }
    let repository = repository::open(&push.invocation.git_dir, input.hash)?;
    let request = fence_rules::Push {
        repository: &repository,
        rules: &policy.rules,
        reads_rules_file: policy.repo_rules,
        updates: &input.updates,
        proposals,
        pusher,
        has_token: record.claim.is_some(),
        discards: &options.discards,
        requests_folder: push.invocation.stub.forge.requests_folder(),
        now: Timestamp::now(),
    };
    let mut examined = match request.examine() {
        // No rule holds for this pusher. Only the log needed to know what the push writes.
        Err(_) if !is_held_to_tokens && !policy.repo_rules && !policy.rules.orders_work() => {
            push.log(exemption(pusher), record, None);
            return Ok(());
        }
        examined => examined?,
    };
    let marks = push.read_marks(&mut examined.writes);
    record.writes.clone_from(&examined.writes);
    let is_an_agents_merge = policy.agent_merges
        && pusher.is_agent
        && pusher.is_forge_made
        && examined.only_moves_work()?;
    if is_held_to_tokens && !is_an_agents_merge {
        marks?;
        return hold_to_tokens(push, &mut examined, &options, record);
    }
    let pusher = Pusher { is_agent: pusher.is_agent && !is_an_agents_merge, ..pusher };
    let Findings { refusals, warnings } = examined.judge_order(pusher)?;
    combine(refusals)?;
    if is_an_agents_merge {
        leave_note(push, Summary { is_let_through: true, ..Summary::default() }, &[])?;
    }
    warnings.iter().for_each(warn);
    let is_of_note =
        marks.is_err() || !warnings.is_empty() || examined.writes.iter().any(Write::is_guarded);
    if is_of_note {
        push.log(exemption(pusher), record, warnings.first());
    }
    Ok(())
}

fn exemption(pusher: Pusher) -> Outcome {
    if pusher.is_forge_made { Outcome::Forge } else { Outcome::Exempt }
}

/// A stale token outranks a missing one, and both outrank work that is behind.
fn hold_to_tokens(
    push: &Push<'_>,
    examined: &mut Examined<'_>,
    options: &Options,
    record: &mut Record,
) -> Result<(), Refusal> {
    let Some(mut claim) = record.claim.clone() else {
        tokens::judge(&examined.writes, None)?;
        combine(examined.judge_order(push.pusher())?.refusals)?;
        if !options.discards.is_empty() {
            push.log(Outcome::Passed, record, None);
        }
        // Contained: this push lands even on a full disk. Without a note it counts as tokenless.
        let (summary, refs) = note::describe(examined, None);
        if summary.many_refs || !refs.is_empty() {
            let _ = leave_note(push, summary, &refs);
        }
        return Ok(());
    };
    // This is worked out before the issuer is asked, so that its events can name the result.
    let order = examined.judge_order(push.pusher()).and_then(|findings| combine(findings.refusals));
    let is_behind =
        !push.policy.warn && order.as_ref().is_err_and(|refusal| refusal.code == Code::Behind);
    let told = is_behind.then_some(Code::Behind);
    if push.policy.issuer.is_some() {
        let facts = record.facts(told);
        match issuer::claim(push, claim.token, options.proof.clone(), &examined.writes, &facts) {
            Ok(checked) => claim = checked,
            Err(refusal) => {
                // A mark is enough to say FENCED, whatever became of the question to the issuer.
                tokens::judge(&examined.writes, Some(&claim))?;
                return Err(refusal);
            }
        }
        record.claim = Some(claim.clone());
    }
    let admitted = admit(push, examined, &claim, order);
    if let Err(refusal) = &admitted
        && push.policy.issuer.is_some()
        && !push.policy.warn
        && told != Some(refusal.code)
    {
        let facts = record.facts(Some(refusal.code));
        issuer::tell_of_refusal(push, claim.token, options.proof.clone(), &examined.writes, &facts);
    }
    admitted?;
    push.log(Outcome::Passed, record, None);
    say(&receipt(&claim, &examined.writes, push.policy.warn));
    Ok(())
}

/// The rest of the judging, once the issuer has had its say.
fn admit(
    push: &Push<'_>,
    examined: &mut Examined<'_>,
    claim: &Claim,
    order: Result<(), Refusal>,
) -> Result<(), Refusal> {
    if push.policy.issuer.is_some() {
        issuer::require_marks_in_reach(&examined.writes, claim)?;
    }
    tokens::judge(&examined.writes, Some(claim))?;
    examined.judge_history(claim)?;
    order?;
    if push.keeps_marks() && push.invocation.stub.forge.lands_late() {
        require_transaction_hook(push)?;
        let (summary, refs) = note::describe(examined, Some(claim.clone()));
        leave_note(push, summary, &refs)?;
    } else if push.keeps_marks() {
        landing::raise(push, &mut examined.writes, claim, None)?;
    }
    Ok(())
}

/// Without the second hook no mark would ever rise, and nobody would notice.
fn require_transaction_hook(push: &Push<'_>) -> Result<(), Refusal> {
    let Invocation { stub, stub_path, git_dir, .. } = push.invocation;
    let path =
        stub.forge.transaction_hook(stub_path, git_dir).map_err(|error| undecided(&error))?;
    if is_runnable_stub(&path) {
        return Ok(());
    }
    Err(Refusal::unavailable(format!("the fence's hook at {} would not run", path.display()))
        .with_remedy("An admin must run the installer again."))
}

fn leave_note(
    push: &Push<'_>,
    summary: Summary,
    refs: &[(Resource, RefNote)],
) -> Result<(), Refusal> {
    if !push.keeps_marks() || !push.invocation.stub.forge.lands_late() {
        return Ok(());
    }
    let process = ProcessKey::nearest_receive_pack().ok_or_else(|| {
        Refusal::unavailable("the hook cannot find its git receive-pack in /proc")
            .with_remedy("An admin must mount /proc where hooks run.")
    })?;
    note::sweep(push.state());
    let notes = Notes::of(push.state(), process);
    Ok(notes.write(summary, refs).map_err(Error::io("write in", notes.folder()))?)
}

/// Tells the pusher that a fence is there, which a silent server cannot.
fn receipt(claim: &Claim, writes: &[Write], only_warns: bool) -> String {
    let covered = writes.iter().map(|write| &write.resource).filter(|name| claim.covers(name));
    let covered: Vec<&Resource> = covered.collect();
    let mode = match claim.granted {
        _ if only_warns => "warn only",
        Some(_) => "connected",
        None => "standalone",
    };
    let what = match covered.as_slice() {
        [] => "covers nothing in this push".to_owned(),
        names => format!("passes for {}", listed(names, 3)),
    };
    format!("{RECEIPT}{mode}): token {} {what}.", claim.token)
}
