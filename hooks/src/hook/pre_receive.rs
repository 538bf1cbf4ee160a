//! Judges a push whole, before git touches any ref.

use std::process::ExitCode;

use fence_common::limits::{CHECK_DEADLINE, REFS_PER_PUSH, RESOURCE_BYTES, WRITES_PER_CHECK};
use fence_common::marks::Error;
use fence_common::text::listed;
use fence_common::wire::{Check, Lease, Marked, RECEIPT};
use fence_common::{Code, Proof, Refusal, Resource, Scope, Token};

use super::input::{self, Input};
use super::note::{self, Notes, Summary};
use super::process::ProcessKey;
use super::push::Push;
use super::survey::Survey;
use super::{Invocation, chain, landing, options, probe, say, undecided};
use crate::decisions::Outcome;
use crate::install::site::is_runnable_stub;
use crate::repo::split_namespace;
use crate::rules::history::Pusher;
use crate::rules::tokens::{self, Claim, Write};

/// How much of a check's body the names of its writes may take.
const WRITES_BYTES: usize = 16 * 1024;

pub fn run(invocation: &Invocation<'_>) -> Result<ExitCode, Refusal> {
    let raw = input::read()?;
    let mut input = input::parse(&raw)?;
    probe::answer(invocation, &input)?;
    input.updates.retain(|update| invocation.stub.forge.can_guard(&update.name));
    if !input.updates.is_empty()
        && let Some(push) = Push::begin(invocation)?
    {
        decide(&push, input)?;
    }
    chain::run(invocation, Some(&raw))
}

fn decide(push: &Push<'_>, input: Input) -> Result<(), Refusal> {
    let mut survey = Survey::new(push, input.hash);
    if let Some(outcome) = push.exemption() {
        // Only the log needs the survey, so nothing that goes wrong in it stops this push.
        if survey.take(input).is_err() || survey.writes.iter().any(Write::is_guarded) {
            push.log(outcome, &survey.writes, None, None);
        }
        return Ok(());
    }
    let mut claim: Option<Claim> = None;
    match judge(push, input, &mut survey, &mut claim) {
        Ok(()) => {
            if let Some(claim) = &claim {
                push.log(Outcome::Passed, &survey.writes, Some(claim), None);
                say(&receipt(claim, &survey.writes, push.rules.warn));
            }
        }
        Err(refusal) => {
            push.refuse(refusal, &survey.writes, claim.as_ref())?;
            let _ = leave_note(push, &survey, Summary { warned: true, ..Summary::default() });
        }
    }
    Ok(())
}

/// Fills in `claim` as it learns more, so that a refusal can be logged with it.
fn judge(
    push: &Push<'_>,
    input: Input,
    survey: &mut Survey<'_>,
    claim: &mut Option<Claim>,
) -> Result<(), Refusal> {
    let options = options::from_environment();
    *claim = options.as_ref().ok().and_then(|options| options.token).map(Claim::unchecked);
    if claim.is_some() && input.updates.len() > REFS_PER_PUSH {
        let problem = format!("with a token, the limit is {REFS_PER_PUSH} refs");
        return Err(Refusal::invalid("push", problem).with_remedy("Push them in several parts."));
    }
    let surveyed = survey.take(input);
    let options = options?;
    surveyed?;
    let Some(claim) = claim else {
        tokens::judge(&survey.writes, None)?;
        // Contained: this push lands even on a full disk. Without a note it counts as tokenless.
        if survey.has_many_refs() || !survey.ref_notes().is_empty() {
            let _ = leave_note(push, survey, Summary::default());
        }
        return Ok(());
    };
    if push.rules.issuer.is_some() {
        let lease =
            ask_issuer(push, claim.token, options.proof, &survey.writes).or_else(|refusal| {
                // A mark is enough to say FENCED, whatever became of the question to the issuer.
                tokens::judge(&survey.writes, Some(claim))?;
                Err(refusal)
            })?;
        *claim = claim_in(&push.scope()?, lease)?;
    }
    tokens::judge(&survey.writes, Some(claim))?;
    if push.rules.guard_history {
        survey.judge_history(claim, &Pusher { token: claim.token, discards: &options.discards })?;
    }
    if !push.keeps_marks() {
        Ok(())
    } else if push.invocation.stub.forge.lands_late() {
        require_transaction_hook(push)?;
        leave_note(push, survey, Summary { claim: Some(claim.clone()), ..Summary::default() })
    } else {
        landing::raise(push, &mut survey.writes, claim, None)
    }
}

fn ask_issuer(
    push: &Push<'_>,
    token: Token,
    proof: Option<Proof>,
    writes: &[Write],
) -> Result<Lease, Refusal> {
    let (Some(proof), Some(client)) = (proof, push.rules.client(CHECK_DEADLINE)?) else {
        return Err(Refusal::new(Code::NoLease, format!("token {token} came without its proof"))
            .with_remedy(
                "Push with both of your grant's push_options: -o fence=… -o fence-proof=…",
            ));
    };
    let scope = push.scope()?;
    let fits = |resource: &&Resource| resource.as_str().len() <= RESOURCE_BYTES;
    let highest =
        writes.iter().filter_map(|write| write.mark.as_ref()).max_by_key(|mark| mark.token);
    let marked = highest.map(|mark| &mark.resource).filter(fits);
    let mut bytes: usize = 0;
    let names = writes.iter().map(|write| &write.resource).filter(fits).take(WRITES_PER_CHECK);
    let names = names.take_while(|name| {
        bytes += name.as_str().len();
        bytes <= WRITES_BYTES
    });
    let check = Check {
        token,
        proof,
        floor: highest.map(|mark| mark.token.get()),
        marked: marked
            .map(|name| Marked { scope: scope.clone(), resource: split_namespace(name).1 }),
        writes: Some(names.cloned().collect()),
    };
    client.check(&check).map_err(|refusal| match refusal.code {
        Code::Fenced | Code::Unavailable => refusal,
        // Anything else is about the hook's own request or key, and no fault of the pusher's.
        _ => {
            Refusal::unavailable(format!("the issuer would not answer the hook: {}", refusal.cause))
                .with_remedy("An admin should run `fence-hook doctor`.")
        }
    })
}

/// Refused even if nothing is guarded yet: the pusher believes that this push is protected.
fn claim_in(scope: &Scope, lease: Lease) -> Result<Claim, Refusal> {
    let Lease { token, scope: granted_in, holder, resources, .. } = lease;
    if granted_in != *scope {
        let cause = format!(
            "token {token} was granted in the scope {granted_in}, and this repository is {scope}"
        );
        return Err(Refusal::new(Code::NoLease, cause)
            .with_remedy(format!("Acquire a grant in the scope {scope}, and push with that.")));
    }
    Ok(Claim { token, holder: Some(holder), granted: Some(resources) })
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

fn leave_note(push: &Push<'_>, survey: &Survey<'_>, summary: Summary) -> Result<(), Refusal> {
    if !push.keeps_marks() || !push.invocation.stub.forge.lands_late() {
        return Ok(());
    }
    let process = ProcessKey::nearest_receive_pack().ok_or_else(|| {
        Refusal::unavailable("the hook cannot find its git receive-pack in /proc")
            .with_remedy("An admin must mount /proc where hooks run.")
    })?;
    note::sweep(push.state());
    let summary = Summary {
        many_refs: survey.has_many_refs(),
        paths: push.rules.guard_path.clone(),
        ..summary
    };
    let notes = Notes::of(push.state(), process);
    Ok(notes.write(summary, &survey.ref_notes()).map_err(Error::io("write in", notes.folder()))?)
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
