//! One holder in one work tree, and the rule that every write of theirs goes through: after
//! FENCED, nothing is written until they acquire again, and nothing acquires for them.

pub mod config;
pub mod holding;
pub mod shown;
pub mod stored;
pub mod unreviewed;

use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use fence_common::client::Client;
use fence_common::limits::AGENT_DEADLINE;
use fence_common::text::listed;
use fence_common::wire::{self, Lease, PushFacts};
use fence_common::{Code, Holder, Refusal, Resource};
use holding::{Fenced, Held, Store};

use crate::git::WorkTree;

pub struct Session {
    pub tree: WorkTree,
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
    wire::Check { token, proof, floor: None, marked: None, writes: Some(writes.to_vec()) }
}

impl Session {
    pub fn open(folder: &Path, holder: &str) -> Result<Self, Refusal> {
        let holder: Holder =
            holder.parse().map_err(|problem| Refusal::invalid("holder", problem))?;
        let tree = WorkTree::around(folder)
            .ok_or_else(|| Refusal::invalid("folder", "this is not inside a git work tree"))?;
        Ok(Self { store: Store::of(&tree, &holder), tree, holder, deadline: AGENT_DEADLINE })
    }

    /// The grant, if there is one. It says nothing of whether that is still current.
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
        let held = self.grant()?;
        if !held.covers(resource) {
            let cause =
                format!("your grant of {} does not cover {resource}", listed(&held.resources, 3));
            let name = shlex::try_quote(resource.as_str())?;
            bail!(
                Refusal::new(Code::NoLease, cause).with_remedy(format!(
                    "Run `git fence acquire {name}`, and read what it prints."
                ))
            );
        }
        Ok(held)
    }

    pub fn client(&self, held: &Held) -> Result<Client, Refusal> {
        held.issuer.client(self.deadline)
    }

    pub fn renew(&self, held: &Held, ttl_ms: Option<u64>) -> anyhow::Result<Lease> {
        let request = wire::Renew { token: held.token, proof: held.proof.clone(), ttl_ms };
        self.client(held)?
            .renew(&request)
            .map(|grant| grant.lease)
            .map_err(|refusal| self.remember_if_overtaken(held, refusal))
    }

    /// Renews nothing.
    pub fn check(&self, held: &Held, writes: &[Resource]) -> anyhow::Result<Lease> {
        let answer = self.client(held)?.check(&check_of(held, writes));
        answer.map_err(|refusal| self.remember_if_overtaken(held, refusal))
    }

    /// As [`announce`](Self::announce), and the issuer also learns the push's commits.
    pub fn announce_push(
        &self,
        held: &Held,
        writes: &[Resource],
        push: &PushFacts,
    ) -> anyhow::Result<()> {
        let answer = self.client(held)?.check_push(&check_of(held, writes), push);
        answer.map_err(|refusal| self.remember_if_overtaken(held, refusal))?;
        self.renew(held, None).map(drop)
    }

    /// Just before a write: puts it on the issuer's timeline, and resumes the grant if it has lapsed.
    pub fn announce(&self, held: &Held, writes: &[Resource]) -> anyhow::Result<()> {
        self.check(held, writes)?;
        self.renew(held, None).map(drop)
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
        let lost =
            refusal.facts.resource.as_ref().or(held.resources.first()).map_or("", Resource::as_str);
        let name = shlex::try_quote(lost).unwrap_or_default();
        let remedy = format!(
            "To read the present state, run `git fence show {name}`. Your writes are refused \
             until you have made a new plan and acquired again."
        );
        let refusal = refusal.with_remedy(remedy);
        let mut is_ours = true;
        // If this fails, the issuer and the remote still refuse the stale grant.
        let _ = self.store.update(|holding| {
            // A parallel command may have swapped the grant for a wider one.
            is_ours = holding.grant.as_ref().is_some_and(|grant| grant.token == held.token);
            if is_ours && holding.fenced.is_none() {
                holding.fenced = Some(Fenced {
                    refusal: refusal.clone(),
                    resources: held.resources.clone(),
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
        }
        Ok(kept)
    }

    /// What a person or a model means by `name`: a branch, a path from here, or else a label.
    pub fn resource(&self, name: &str) -> Result<Resource, Refusal> {
        let path = Path::new(name);
        let is_path = path.is_absolute() || name.starts_with('.') || path.exists();
        if let Some(resource) = is_path.then(|| self.tree.resource_of(path)).flatten() {
            return Ok(resource);
        }
        let resource: Resource =
            name.parse().map_err(|problem| Refusal::invalid("resource", problem))?;
        if resource.is_ref() || self.tree.top.join(resource.as_str()).exists() {
            return Ok(resource);
        }
        let branch = format!("refs/heads/{resource}");
        let is_branch = self.tree.current_branch().as_ref() == Some(&branch) || {
            let on_a_remote = format!("refs/remotes/*/{resource}");
            let found =
                self.tree.lookup(&["for-each-ref", "--format=%(refname)", &branch, &on_a_remote]);
            found.is_some_and(|found| {
                found.lines().any(|line| line == branch || line.starts_with("refs/remotes/"))
            })
        };
        Ok(if is_branch { Resource::from_ref(branch.as_bytes()) } else { resource })
    }

    pub fn resources(&self, names: &[String]) -> Result<Vec<Resource>, Refusal> {
        names.iter().map(|name| self.resource(name)).collect()
    }
}
