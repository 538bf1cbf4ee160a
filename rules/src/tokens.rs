//! The fence proper: given what a push writes and what it presents, is it refused?

use fence_common::marks::{History, Mark};
use fence_common::refusal::Facts;
use fence_common::{Code, Holder, Refusal, Resource, Timestamp, Token};
use serde::{Deserialize, Serialize};

use crate::faults::combine;
use crate::repo::split_namespace;

/// A ref or a guarded path that a push changes.
#[derive(Clone, Debug)]
pub struct Write {
    /// The full name of the ref, or the path.
    pub resource: Resource,
    /// Whether the rules guard it even without a mark.
    pub guarded_by_rule: bool,
    /// Whether it is guarded because an agent's account would drop commits from it.
    pub drops_commits: bool,
    /// The highest token that has been accepted for it.
    pub mark: Option<Mark>,
    /// What its mark should remember once it lands.
    pub history: History,
}

impl Write {
    /// A write whose mark has not been read yet.
    pub fn new(resource: Resource, guarded_by_rule: bool) -> Self {
        Self {
            resource,
            guarded_by_rule,
            drops_commits: false,
            mark: None,
            history: History::default(),
        }
    }

    /// Whether it takes no write without a token.
    pub fn is_guarded(&self) -> bool {
        self.guarded_by_rule || self.drops_commits || self.mark.is_some()
    }
}

/// What a push presented, and what the issuer said of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// The token in the push's options.
    pub token: Token,
    /// Whom the issuer granted it to.
    pub holder: Option<Holder>,
    /// The grant's resources. With no issuer, the token is taken at its word for everything.
    pub granted: Option<Vec<Resource>>,
}

impl Claim {
    /// A token that no issuer has been asked about.
    pub fn unchecked(token: Token) -> Self {
        Self { token, holder: None, granted: None }
    }

    /// A ref in a namespace may be granted under the name that its clients see.
    pub fn covers(&self, resource: &Resource) -> bool {
        let Some(granted) = &self.granted else { return true };
        let (_, short) = split_namespace(resource);
        granted.iter().any(|held| held.covers(resource) || held.covers(&short))
    }
}

/// Judges a push whole. A stale token outranks a missing grant, since it is final.
pub fn judge(writes: &[Write], claim: Option<&Claim>) -> Result<(), Refusal> {
    let mut faults: Vec<Refusal> = writes.iter().filter_map(|write| fault(write, claim)).collect();
    faults.sort_by_key(|fault| fault.code != Code::Fenced);
    combine(faults)
}

fn fault(write: &Write, claim: Option<&Claim>) -> Option<Refusal> {
    let resource = &write.resource;
    // NO-LEASE never shows the mark: its reader would try that number.
    let no_lease = |cause: String| {
        let facts = Facts { resource: Some(resource.clone()), ..Facts::default() };
        write.is_guarded().then(|| Refusal::new(Code::NoLease, cause).with_facts(facts))
    };
    let against = if write.drops_commits { " against an agent's dropping its commits" } else { "" };
    match (claim, &write.mark) {
        (None, _) => {
            no_lease(format!("{resource} is guarded{against}, and this push carries no token"))
        }
        (Some(claim), _) if !claim.covers(resource) => no_lease(format!(
            "{resource} is guarded{against}, and the grant of token {} does not cover it",
            claim.token
        )),
        (Some(claim), Some(mark)) if !claim.token.passes(mark.token) => Some(Refusal::overtaken(
            resource,
            claim.token,
            mark.token,
            mark.holder.as_ref(),
            mark.at,
        )),
        (Some(_), _) => None,
    }
}

/// The marks that must be durable for `writes`, which have passed [`judge`], to land. That includes
/// those that are unchanged: one whose writer died in a failed write may be only in the page cache.
pub fn raised(writes: &[Write], claim: &Claim, now: Timestamp) -> Vec<Mark> {
    let raise = |write: &Write| {
        let mut mark = match &write.mark {
            Some(mark) if mark.token == claim.token => mark.clone(),
            _ => Mark {
                holder: claim.holder.clone(),
                ..Mark::new(write.resource.clone(), claim.token, now)
            },
        };
        mark.history = write.history.clone();
        mark
    };
    writes.iter().filter(|write| claim.covers(&write.resource)).map(raise).collect()
}
