//! What the issuer hears of a holder's writes. It hears of each attempt once: by
//! [`announce`](Session::announce), or by [`record_fenced`](Session::record_fenced) if FENCED came
//! before that.

use fence_common::client::Client;
use fence_common::wire::{Lease, PushFacts};
use fence_common::{Code, Refusal, Resource};

use super::holding::Held;
use super::{Session, check_of, code_of};

/// A write that a holder means to make.
#[derive(Clone, Default)]
pub struct Attempt {
    /// Empty for a command that may write anything.
    writes: Vec<Resource>,
    push: Option<PushFacts>,
}

impl Attempt {
    pub fn to_write(writes: &[Resource]) -> Self {
        Self { writes: writes.to_vec(), push: None }
    }

    pub fn to_push(refs: &[Resource], push: PushFacts) -> Self {
        Self { writes: refs.to_vec(), push: Some(push) }
    }

    fn check(&self, client: &Client, held: &Held) -> Result<Lease, Refusal> {
        let mut writes = self.writes.clone();
        if writes.is_empty() {
            writes = if held.paths().is_empty() { held.resources.clone() } else { held.paths() };
        }
        let check = check_of(held, &writes);
        match &self.push {
            Some(push) => client.check_push(&check, push),
            None => client.check(&check),
        }
    }

    fn refused_as(&self, code: Code) -> Self {
        let push = PushFacts { refused: Some(code), ..self.push.clone().unwrap_or_default() };
        Self::to_push(&self.writes, push)
    }
}

impl Session {
    /// Just before a write: puts it on the issuer's timeline, and resumes the grant if it has lapsed.
    pub fn announce(&self, held: &Held, attempt: &Attempt) -> anyhow::Result<()> {
        self.ask(held, |client, held| attempt.check(client, held))?;
        self.renew(held, None).map(drop).inspect_err(|error| self.record_fenced(error, attempt))
    }

    /// Tells the issuer that an announced write was refused after all, so that it is not shown as
    /// one. The refusal stands whatever the issuer answers.
    pub fn report_refused(&self, held: &Held, attempt: &Attempt, code: Code) {
        if let Ok(client) = self.client(held) {
            let _ = attempt.refused_as(code).check(&client, held);
        }
    }

    /// If `error` is FENCED, puts the write that it has stopped on the lost grant's incident. The
    /// issuer would not know of it: that FENCED came from memory, or from a request that named no write.
    pub fn record_fenced(&self, error: &anyhow::Error, attempt: &Attempt) {
        if code_of(error) == Some(Code::Fenced)
            && let Ok(holding) = self.store.read()
            && let Some(lost) = holding.fenced.and_then(|fenced| fenced.lost).or(holding.grant)
            && let Ok(client) = self.client(&lost)
            // The remote or a file may have fenced a grant that the issuer still counts as current.
            && attempt.check(&client, &lost).is_ok()
        {
            self.report_refused(&lost, attempt, Code::Fenced);
        }
    }

    /// As [`unfenced`](Self::unfenced), for one who is about to write.
    pub fn unfenced_for(&self, attempt: &Attempt) -> anyhow::Result<Option<Held>> {
        self.unfenced().inspect_err(|error| self.record_fenced(error, attempt))
    }
}
