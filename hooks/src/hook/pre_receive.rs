//! Judges a push whole, before git touches any ref.

use std::process::ExitCode;

use fence_common::limits::REFS_PER_PUSH;
use fence_common::text::listed;
use fence_common::wire::RECEIPT;
use fence_common::{Code, Refusal, Resource};
use fence_rules::order::Findings;
use fence_rules::repo::Update;
use fence_rules::tokens::{self, Claim, Write};
use fence_rules::{Examined, Pusher, combine};

use super::input::{self, Input};
use super::invocation::Invocation;
use super::options::{self, Options};
use super::output::{advise, explain, say};
use super::push::{Push, Record};
use super::{handoff, issuer, probe, repository};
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
            let _ = handoff::let_through(&push, &input.updates);
        }
        record.notices.iter().for_each(advise);
        let verdict = invocation.run_earlier_hook(Some(&raw))?;
        if verdict != ExitCode::SUCCESS {
            issuer::tell_of_late_refusal(&push, &record, Code::Denied);
        }
        return Ok(verdict);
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
    record.discards = [&options.discards[..], &options.replaced].concat();
    if is_held_to_tokens {
        record.claim = options.token.map(Claim::unchecked);
    }
    if record.claim.is_some() && input.updates.len() > REFS_PER_PUSH {
        let problem = format!("with a token, the limit is {REFS_PER_PUSH} refs");
        return Err(Refusal::invalid("push", problem).with_remedy("Push them in several parts."));
    }
    let repository = repository::open(&push.invocation.git_dir, input.hash)?;
    let request = fence_rules::Push {
        proposals,
        has_token: record.claim.is_some(),
        discards: &options.discards,
        ..push.for_rules(&repository, &input.updates)
    };
    let mut examined = match request.examine() {
        // No rule holds for this pusher. Only the log needed to know what the push writes.
        Err(_) if !is_held_to_tokens && !policy.repo_rules && !policy.rules.orders_work() => {
            push.log(exemption(pusher), record, None);
            return Ok(());
        }
        examined => examined?,
    };
    record.notices = examined.notices();
    let marks = push.read_marks(&mut examined.writes);
    record.writes.clone_from(&examined.writes);
    if options.explains {
        examined.explain().iter().for_each(explain);
    }
    let is_an_agents_merge = policy.agent_merges
        && pusher.is_agent
        && pusher.is_forge_made
        && examined.only_moves_work()?;
    if is_held_to_tokens && !is_an_agents_merge {
        marks?;
        return hold_to_tokens(push, &input.updates, &mut examined, &options, record);
    }
    let pusher = Pusher { is_agent: pusher.is_agent && !is_an_agents_merge, ..pusher };
    let Findings { refusals, warnings } = examined.judge_order(pusher)?;
    combine(refusals)?;
    if is_an_agents_merge {
        handoff::let_through(push, &input.updates)?;
    }
    warnings.iter().for_each(advise);
    let is_of_note = marks.is_err()
        || !(warnings.is_empty() && record.notices.is_empty())
        || examined.writes.iter().any(Write::is_guarded);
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
    updates: &[Update],
    examined: &mut Examined<'_>,
    options: &Options,
    record: &mut Record,
) -> Result<(), Refusal> {
    let Some(mut claim) = record.claim.clone() else {
        tokens::judge(&examined.writes, None)?;
        judge_order(push, examined)?.iter().for_each(advise);
        if !(options.discards.is_empty() && record.notices.is_empty()) {
            push.log(Outcome::Passed, record, None);
        }
        handoff::without_token(push, updates, examined);
        return Ok(());
    };
    push.invocation.require_lasting_marks(&push.policy)?;
    // This is worked out before the issuer is asked, so that its events can name the result.
    let order = judge_order(push, examined);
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
    let admitted = admit(push, updates, examined, &claim, options, order);
    if let Err(refusal) = &admitted
        && push.policy.issuer.is_some()
        && !push.policy.warn
        && told != Some(refusal.code)
    {
        let facts = record.facts(Some(refusal.code));
        issuer::tell_of_refusal(push, claim.token, options.proof.clone(), &examined.writes, &facts);
    }
    admitted?.iter().for_each(advise);
    push.log(Outcome::Passed, record, None);
    say(&receipt(&claim, &examined.writes, push.policy.warn));
    Ok(())
}

/// Sound, Unique and Serial. It gives their warnings.
fn judge_order(push: &Push<'_>, examined: &Examined<'_>) -> Result<Vec<Refusal>, Refusal> {
    let Findings { refusals, warnings } = examined.judge_order(push.pusher())?;
    combine(refusals).map(|()| warnings)
}

/// The rest of the judging, once the issuer has had its say. It hands the warnings on.
fn admit(
    push: &Push<'_>,
    updates: &[Update],
    examined: &mut Examined<'_>,
    claim: &Claim,
    options: &Options,
    order: Result<Vec<Refusal>, Refusal>,
) -> Result<Vec<Refusal>, Refusal> {
    if push.policy.issuer.is_some() {
        issuer::require_marks_in_reach(&examined.writes, claim)?;
    }
    tokens::judge(&examined.writes, Some(claim))?;
    handoff::recall_own_work(push, examined);
    examined.judge_history_replacing(claim, &options.replaced)?;
    let warnings = order?;
    handoff::with_token(push, updates, examined, claim)?;
    Ok(warnings)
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
