//! The hook's one question to the issuer, and its word to it if the push is then refused.

use fence_common::limits::{CHECK_DEADLINE, RESOURCE_BYTES, WRITES_PER_CHECK};
use fence_common::wire::{Check, Lease, Marked, PushFacts, Refused};
use fence_common::{Code, Proof, Refusal, Resource, Scope, Timestamp, Token};
use fence_rules::repo::split_namespace;
use fence_rules::tokens::{Claim, Write};

use super::push::{Push, Record};

/// How much of a check's body the names of its writes may take.
const WRITES_BYTES: usize = 16 * 1024;

/// What the issuer says of `token`: who holds it, and what it covers.
pub fn claim(
    push: &Push<'_>,
    token: Token,
    proof: Option<Proof>,
    writes: &[Write],
    facts: &PushFacts,
) -> Result<Claim, Refusal> {
    let lease = ask(push, token, proof.clone(), writes, facts)?;
    claim_in(&push.scope()?, lease).inspect_err(|refusal| {
        if !push.policy.warn {
            let facts = PushFacts { refused: Some(refusal.code), ..facts.clone() };
            tell_of_refusal(push, token, proof, writes, &facts);
        }
    })
}

/// The issuer has found the grant current, and would otherwise show the push as a write. The
/// refusal stands whatever it answers.
pub fn tell_of_refusal(
    push: &Push<'_>,
    token: Token,
    proof: Option<Proof>,
    writes: &[Write],
    facts: &PushFacts,
) {
    let _ = ask(push, token, proof, writes, facts);
}

/// The same, for a refusal after pre-receive has passed the push, when the proof is gone.
pub fn tell_of_late_refusal(push: &Push<'_>, record: &Record, code: Code) {
    if let Some(claim) = &record.claim
        && !push.policy.warn
        && let Ok(Some(client)) = push.policy.client(CHECK_DEADLINE)
    {
        let (writes, facts) = (names_of(&record.writes), record.facts(Some(code)));
        let _ = client.report_refused(&Refused { token: claim.token, writes, push: facts });
    }
}

/// An issuer does not count up to a wild mark, so no new grant would help, as FENCED would suggest.
pub fn require_marks_in_reach(writes: &[Write], claim: &Claim) -> Result<(), Refusal> {
    let now = Timestamp::now();
    let mut marks = writes.iter().filter_map(|write| write.mark.as_ref());
    let Some(mark) =
        marks.find(|mark| !claim.token.passes(mark.token) && mark.token.is_out_of_reach(now))
    else {
        return Ok(());
    };
    let cause = format!(
        "{} has the mark {}, which is higher than the issuer will count",
        mark.resource, mark.token
    );
    Err(Refusal::unavailable(cause).with_remedy(format!(
        "An admin must lower it on the server: `fence-hook reset {} --to 1`.",
        shlex::try_quote(mark.resource.as_str()).unwrap_or_default()
    )))
}

fn fits(resource: &&Resource) -> bool {
    resource.as_str().len() <= RESOURCE_BYTES
}

/// As many as a request has room for.
fn names_of(writes: &[Write]) -> Vec<Resource> {
    let mut bytes: usize = 0;
    let names = writes.iter().map(|write| &write.resource).filter(fits).take(WRITES_PER_CHECK);
    let names = names.take_while(|name| {
        bytes += name.as_str().len();
        bytes <= WRITES_BYTES
    });
    names.cloned().collect()
}

fn ask(
    push: &Push<'_>,
    token: Token,
    proof: Option<Proof>,
    writes: &[Write],
    facts: &PushFacts,
) -> Result<Lease, Refusal> {
    let (Some(proof), Some(client)) = (proof, push.policy.client(CHECK_DEADLINE)?) else {
        return Err(Refusal::new(Code::NoLease, format!("token {token} came without its proof"))
            .with_remedy(
                "Type `git fence push` in place of `git push`. Without `git fence`, push with both \
                 of your grant's push_options: -o fence=… -o fence-proof=…",
            ));
    };
    let scope = push.scope()?;
    let highest =
        writes.iter().filter_map(|write| write.mark.as_ref()).max_by_key(|mark| mark.token);
    let marked = highest.map(|mark| &mark.resource).filter(fits);
    let check = Check {
        token,
        proof,
        floor: highest.map(|mark| mark.token.get()),
        marked: marked
            .map(|name| Marked { scope: scope.clone(), resource: split_namespace(name).1 }),
        writes: Some(names_of(writes)),
    };
    client.check_push(&check, facts).map_err(|refusal| match refusal.code {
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
        return Err(Refusal::new(Code::NoLease, cause).with_remedy(format!(
            "Run `git fence release` and `git config fence.scope {}`, then acquire again.",
            shlex::try_quote(scope.as_str()).unwrap_or_default()
        )));
    }
    Ok(Claim { token, holder: Some(holder), granted: Some(resources) })
}
