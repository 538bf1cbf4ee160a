//! One holder in one work tree, and the rule that every write of theirs goes through: after
//! FENCED, what was lost is not written until they acquire again, and nothing acquires it for them.

pub mod commands;
pub mod config;
pub mod enrolment;
pub mod holding;
pub mod home;
pub mod lent;
pub mod local_issuer;
pub mod locks;
pub mod names;
pub mod orphans;
pub mod presence;
pub mod stored;
pub mod swap;
pub mod writes;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use fence_common::client::Client;
use fence_common::limits::{AGENT_DEADLINE, WRITES_PER_CHECK};
use fence_common::text::listed;
use fence_common::wire::{self, EventKind, Lease};
use fence_common::{Code, Holder, Refusal, Resource, Token};
use holding::{Fenced, Held, Store};

use crate::git::WorkTree;

/// The pages of the issuer's events in which a takeover is looked for.
const EVENT_PAGES: usize = 20;
/// Names the token that is being released. Whoever then finds that grant ended was not fenced.
const RELEASING: &str = "releasing";

pub struct Session {
    pub tree: WorkTree,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub holder: Holder,
    pub store: Store,
    pub deadline: Duration,
}

/// `None` if the error is not a refusal.
pub fn code_of(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

fn check_of(held: &Held, writes: &[Resource]) -> wire::Check {
    let (token, proof) = (held.token, held.proof.clone());
    let writes = Some(writes.iter().take(WRITES_PER_CHECK).cloned().collect());
    wire::Check { token, proof, floor: None, marked: None, writes }
}

impl Session {
    pub fn open(folder: &Path, holder: &str) -> Result<Self, Refusal> {
        let holder: Holder =
            holder.parse().map_err(|problem| Refusal::invalid("holder", problem))?;
        let tree = WorkTree::around(folder)
            .ok_or_else(|| Refusal::invalid("folder", "this is not inside a git work tree"))?;
        Ok(Self { folder: folder.to_owned(), ..Self::in_tree(tree, holder) })
    }

    pub fn in_tree(tree: WorkTree, holder: Holder) -> Self {
        let (store, folder) = (Store::of(&tree, &holder), tree.top.clone());
        Self { tree, folder, holder, store, deadline: AGENT_DEADLINE }
    }

    /// The grant, if there is one. It says nothing of whether that is still current. A write asks
    /// [`unfenced_for`](Self::unfenced_for).
    pub fn unfenced(&self) -> anyhow::Result<Option<Held>> {
        let holding = self.store.read()?;
        if let Some(fenced) = holding.fenced {
            bail!(fenced.refusal);
        }
        Ok(holding.grant)
    }

    pub fn grant(&self) -> anyhow::Result<Held> {
        Ok(self.unfenced()?.ok_or_else(|| {
            Refusal::new(
                Code::NoLease,
                format!("\"{}\" holds no grant in this work tree", self.holder),
            )
            .with_remedy(
                "Run `git fence acquire` with what you mean to change, and read what it prints.",
            )
        })?)
    }

    pub fn grant_covering(&self, resource: &Resource) -> anyhow::Result<Held> {
        match self.unfenced()? {
            Some(held) if held.covers(resource) => Ok(held),
            held => bail!(self.no_lease(held.as_ref(), std::slice::from_ref(resource))),
        }
    }

    pub fn no_lease(&self, held: Option<&Held>, lacking: &[Resource]) -> Refusal {
        let cause = match held {
            Some(held) => {
                format!(
                    "your grant of {} does not cover {}",
                    listed(&held.resources, 3),
                    listed(lacking, 3)
                )
            }
            None => format!("\"{}\" holds no grant in this work tree", self.holder),
        };
        let remedy =
            format!("Run `git fence acquire {}`, and read what it prints.", self.spelling(lacking));
        Refusal::new(Code::NoLease, cause).with_remedy(remedy)
    }

    /// Whether `writes` meet what was taken from the holder. A label may stand for anything.
    pub fn is_fenced_from(&self, fenced: &Fenced, writes: &[Resource]) -> bool {
        let Some(taken) = self.taken_over(fenced) else { return true };
        taken.iter().any(|lost| {
            !(lost.is_ref() || self.is_in_the_tree(lost))
                || writes.iter().any(|write| write.overlaps(lost))
        })
    }

    /// The parts of the lost grant that later grants have had. `None` if the issuer cannot tell, or it
    /// was lost in another way.
    fn taken_over(&self, fenced: &Fenced) -> Option<Vec<Resource>> {
        let facts = &fenced.refusal.facts;
        let (token, _) = facts.token.zip(facts.winning_token).filter(|_| fenced.may_be_harmless)?;
        let config = config::Config::read(&self.tree, None).ok()?;
        let (client, scope) =
            (config.issuer().ok()?.client(self.deadline).ok()?, config.scope().ok()?);
        let (mut later, mut before) = (Vec::from_iter(facts.resource.clone()), Token::MAX.get());
        for _ in 0..EVENT_PAGES {
            let page = client.events_before(Some(&scope), before).ok()?;
            for grant in page.events.into_iter().filter(|event| event.kind == EventKind::Grant) {
                if grant.token <= Some(token) {
                    later.retain(|taken| fenced.resources.iter().any(|held| held.overlaps(taken)));
                    return Some(later);
                } else if grant.holder.as_ref() != Some(&self.holder)
                    || grant.token == facts.winning_token
                {
                    later.extend(grant.more_resources.is_none().then_some(grant.resources)?);
                }
            }
            before = page.next?;
        }
        None
    }

    pub fn client(&self, held: &Held) -> Result<Client, Refusal> {
        held.issuer.client(self.deadline)
    }

    /// The lease gets `ttl_ms`, or its usual length. It is longer while a command needs that.
    pub fn renew(&self, held: &Held, ttl_ms: Option<u64>) -> anyhow::Result<Lease> {
        let usual = ttl_ms.unwrap_or(held.ttl_ms);
        let ttl_ms = Some(commands::time_left_ms(&self.store).map_or(usual, |ms| ms.max(usual)));
        self.ask(held, |client, held| {
            let request = wire::Renew { token: held.token, proof: held.proof.clone(), ttl_ms };
            client.renew(&request).map(|grant| grant.lease)
        })
    }

    /// Renews nothing.
    pub fn check(&self, held: &Held, writes: &[Resource]) -> anyhow::Result<Lease> {
        self.ask(held, |client, held| client.check(&check_of(held, writes)))
    }

    /// Asks the issuer about a grant. If another command of this holder has swapped that for a
    /// wider one meanwhile, it asks again about the wider one.
    fn ask(
        &self,
        held: &Held,
        request: impl Fn(&Client, &Held) -> Result<Lease, Refusal>,
    ) -> anyhow::Result<Lease> {
        let mut held = held.clone();
        loop {
            let refusal = match request(&self.client(&held)?, &held) {
                Err(refusal) if refusal.code == Code::Fenced => refusal,
                answer => return Ok(answer?),
            };
            match self.successor_of(&held)? {
                Some(wider) => held = wider,
                None => return Err(self.remember_if_overtaken(&held, refusal)),
            }
        }
    }

    /// Stores a FENCED, so that every later write meets it too. Any other refusal is handed back as
    /// it is.
    pub fn remember_if_fenced(&self, held: &Held, refusal: Refusal) -> anyhow::Error {
        self.remember(held, refusal, false)
    }

    /// The same, for a refusal by the issuer or the remote. A fetch shows what those stand for.
    pub fn remember_if_overtaken(&self, held: &Held, refusal: Refusal) -> anyhow::Error {
        self.remember(held, refusal, true)
    }

    fn remember(&self, held: &Held, refusal: Refusal, may_be_harmless: bool) -> anyhow::Error {
        if refusal.code != Code::Fenced {
            return refusal.into();
        }
        let lost = refusal.facts.resource.as_ref().or(held.resources.first());
        let name = self.spelling(&Vec::from_iter(lost.cloned()));
        let remedy = format!(
            "To read the present state, run `git fence show {name}`. Your writes are refused \
             until you have made a new plan and acquired again."
        );
        let refusal = refusal.with_remedy(remedy);
        let is_anothers = refusal.facts.holder.as_ref().is_some_and(|name| *name != self.holder);
        let was_released = refusal.facts.winning_token.is_none()
            && std::fs::read_to_string(self.store.path(RELEASING))
                .is_ok_and(|token| token == held.token.to_string());
        let mut is_ours = true;
        // If this fails, the issuer and the remote still refuse the stale grant.
        let _ = self.store.update(|holding| {
            if was_released {
                holding.grant.take_if(|grant| grant.token == held.token);
            }
            // A parallel command may have released the grant, or swapped it for a wider one.
            is_ours = holding.grant.as_ref().is_some_and(|grant| grant.token == held.token)
                && (is_anothers || !holding.is_being_widened(held));
            if is_ours && holding.fenced.is_none() {
                holding.fenced = Some(Fenced {
                    refusal: refusal.clone(),
                    resources: held.resources.clone(),
                    lost: Some(held.clone()),
                    is_told: false,
                    may_be_harmless,
                });
            }
        });
        if is_ours {
            refusal.into()
        } else {
            Refusal::unavailable("another command changed this holder's grant meanwhile").into()
        }
    }

    /// Gives up `only` those resources, or all. A grant that is already lost counts as released.
    pub fn release(
        &self,
        held: &Held,
        only: Option<Vec<Resource>>,
        resumable: bool,
    ) -> anyhow::Result<Vec<Resource>> {
        let is_whole = only.is_none() && !resumable;
        let request = wire::Release {
            token: held.token,
            proof: held.proof.clone(),
            resources: only,
            resumable: Some(resumable),
        };
        if !resumable {
            self.store.jot(RELEASING, &held.token.to_string())?;
        }
        let kept = match self.client(held)?.release(&request) {
            Ok(lease) if lease.state.is_current() => lease.resources,
            Err(refusal) if refusal.code != Code::Fenced => bail!(refusal),
            // The next write must still be told that the grant was lost.
            _ if resumable => return Ok(Vec::new()),
            // Releasing must not hide a takeover: what the holder knows is still out of date.
            Ok(lease) if lease.state == wire::State::Superseded => match self.check(held, &[]) {
                Err(error) if !is_whole => return Err(error),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        if !resumable {
            self.store.update(|holding| {
                if let Some(grant) = holding.grant.take_if(|grant| grant.token == held.token) {
                    holding.grant =
                        (!kept.is_empty()).then(|| Held { resources: kept.clone(), ..grant });
                }
            })?;
            self.store.take(RELEASING);
            if self.store.read()?.grant.is_none() {
                orphans::drop_the_spare(self);
            }
        }
        Ok(kept)
    }
}
