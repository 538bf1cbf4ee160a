//! Swapping one grant for another, so that the holder's other commands never take that for a
//! takeover, and a kill at any moment leaves no grant that cannot be released.
//!
//! An acquire locks the grant, saves its request, and only then sends it. Whoever gets the lock and
//! finds a request knows that its sender was killed, and asks again to learn what came of it.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::bail;
use fence_common::advice::{folded, segments};
use fence_common::client::Client;
use fence_common::limits::{SEGMENTS_PER_GRANT, TTL_DEFAULT_MS};
use fence_common::time::{millis, spoken};
use fence_common::wire::{Acquire, Grant};
use fence_common::{Code, Refusal, RequestId, Resource, Timestamp};

use super::config::Config;
use super::holding::{Asked, Held, Holding};
use super::{Session, commands, locks, orphans};

const WIDENING_POLL: Duration = Duration::from_millis(5);

/// In a holder's store while it waits for what it holds itself, in another work tree.
pub const WAITS_FOR_ITSELF: &str = "waits-for-itself";

/// There once it has pushed under its present grant.
pub const PUSHED: &str = "pushed";

const HELD_BY_OWN_NAME: &str = "That is your own name, in another work tree or another agent. \
    Do not write to it. Release it there, or wait.";
const HELD_BY_ANOTHER: &str =
    "Do not write to it. Do other work, or acquire again with a longer wait.";

/// What an acquire asks for, beyond what is held.
pub struct Wish {
    pub resources: Vec<Resource>,
    pub ttl_ms: Option<u64>,
    pub wait: Duration,
}

impl Session {
    /// Gets a grant that covers `wish` and all that is held. It is not the holder's until it is
    /// [kept](Self::keep_grant), and what it adds goes back if this command is killed before that.
    /// The grant must be locked. `note` is told if there is a wait.
    pub fn widen(
        &self,
        config: &Config,
        before: &Holding,
        Wish { mut resources, ttl_ms, wait }: Wish,
        note: fn(&str),
    ) -> anyhow::Result<Held> {
        let (issuer, scope, held) = (config.issuer()?, config.scope()?, before.unfenced_grant());
        if let (Some(_), Some(lost)) = (&before.fenced, &before.grant) {
            // The remote or a file may have fenced a grant that the issuer still counts as live.
            self.release(lost, None, false)?;
        }
        resources.extend(held.iter().flat_map(|held| held.resources.clone()));
        let resources = folded(resources);
        if segments(&resources) > SEGMENTS_PER_GRANT {
            let problem = format!("a grant holds at most {SEGMENTS_PER_GRANT} segments of names");
            bail!(Refusal::invalid("resources", problem).with_remedy(
                "Push the work in several parts, each with fewer folders or refs, and release after each."
            ));
        }
        // A laptop may gain a remote, and so another scope, or the team's issuer, in the middle of a turn.
        let (replaced, left) = match held {
            Some(old) if old.scope != scope || old.issuer.local != issuer.local => {
                (None, Some(old))
            }
            same => (same, None),
        };
        let request = Acquire {
            scope,
            resources,
            holder: self.holder.clone(),
            ttl_ms: ttl_ms.or(held.map(|held| held.ttl_ms)),
            wait_ms: None,
            request_id: Some(RequestId::random()?),
            replaces: replaced.map(Held::credentials),
        };
        let client = issuer.client(self.deadline)?;
        orphans::release(&self.tree, self.deadline);
        let lasts_ms = millis(wait.saturating_add(self.deadline));
        let lapses_by =
            Timestamp::now().plus_ms(lasts_ms).plus_ms(request.ttl_ms.unwrap_or(TTL_DEFAULT_MS));
        let asked = Asked { request: request.clone(), remote: config.remote.clone(), lapses_by };
        self.store.update(|holding| holding.asked = Some(asked))?;
        let grant = match self.request_grant(&client, request, wait, note) {
            Ok(grant) => grant,
            // The request stays saved, since it may have been granted.
            Err(refusal) if refusal.code == Code::Unavailable => bail!(refusal),
            Err(refusal) => {
                self.store.update(|holding| holding.asked = None)?;
                return Err(match held {
                    Some(held) => self.remember_if_overtaken(held, refusal),
                    None => refusal.into(),
                });
            }
        };
        let new = Held::of(grant, held, issuer, config.remote.clone());
        if let Some(narrower) = held {
            self.save_new_token(&new, narrower)?;
        }
        // If this fails, it lapses.
        let _ = left.map(|old| old.release_at_once(self.deadline));
        Ok(new)
    }

    fn request_grant(
        &self,
        client: &Client,
        mut request: Acquire,
        wait: Duration,
        note: fn(&str),
    ) -> Result<Grant, Refusal> {
        // The request id makes a second try safe, and finds a grant whose answer was lost.
        let mut answer = client.acquire(&request).or_else(|refusal| match refusal.code {
            Code::Unavailable => client.acquire(&request),
            _ => Err(refusal),
        });
        if let Err(refusal @ Refusal { code: Code::Held, .. }) = &answer
            && !wait.is_zero()
        {
            note(&format!("{}; waiting up to {}", refusal.cause, spoken(millis(wait))));
            request.wait_ms = Some(millis(wait));
            answer = client.acquire(&request);
        }
        self.store.take(WAITS_FOR_ITSELF);
        answer.map_err(|refusal| match refusal.code {
            Code::Held if refusal.facts.holder.as_ref() == Some(&self.holder) => {
                let _ = self.store.touch(WAITS_FOR_ITSELF);
                refusal.with_remedy(HELD_BY_OWN_NAME)
            }
            Code::Held => refusal.with_remedy(HELD_BY_ANOTHER),
            _ => refusal,
        })
    }

    /// Makes `new` the holder's grant, in place of `narrower`.
    pub fn keep_grant(&self, new: &Held, narrower: Option<&Held>) -> anyhow::Result<()> {
        self.store.update(|holding| {
            (holding.grant, holding.asked) = (Some(new.clone()), None);
            if narrower.is_none() {
                holding.left_by_runs.clear();
                self.store.take(PUSHED);
            }
        })?;
        orphans::keep_a_spare(self, new);
        // The command that acquires may be one with a long timeout.
        if commands::time_left_ms(&self.store).is_some_and(|ms| ms > new.ttl_ms) {
            self.renew(new, None)?;
        }
        Ok(())
    }

    /// The grant that `held` was widened to. It waits for a widening that is under way.
    pub(super) fn successor_of(&self, held: &Held) -> anyhow::Result<Option<Held>> {
        let started = Instant::now();
        loop {
            let holding = self.store.read()?;
            if !holding.is_being_widened(held) || started.elapsed() > self.deadline {
                return Ok(holding.grant.filter(|grant| grant.widened_from.contains(&held.token)));
            }
            match locks::grant(&self.store, Duration::ZERO) {
                Ok(_lock) => self.undo_killed_acquire()?,
                Err(_) => std::thread::sleep(WIDENING_POLL),
            }
        }
    }

    /// Keeps this holder's other commands from acquiring, pushing or releasing, until the file is
    /// dropped.
    pub fn lock_grant(&self, wait: Duration) -> anyhow::Result<File> {
        let lock = locks::grant(&self.store, wait)?;
        self.undo_killed_acquire()?;
        Ok(lock)
    }

    /// Finds the grant of an acquire that was killed. Its holder was never shown what is there, so
    /// what it added goes back. The grant must be locked.
    fn undo_killed_acquire(&self) -> anyhow::Result<()> {
        let Holding { asked: Some(asked), grant, .. } = self.store.read()? else { return Ok(()) };
        let narrower = if asked.request.replaces.is_some() { grant } else { None };
        let issuer = match &narrower {
            Some(held) => held.issuer.clone(),
            None if Timestamp::now() > asked.lapses_by => {
                return self.store.update(|holding| holding.asked = None);
            }
            None => Config::read(&self.tree, None)?.issuer()?,
        };
        match issuer.client(self.deadline)?.acquire(&asked.request) {
            Ok(grant) => {
                let mut new = Held::of(grant, narrower.as_ref(), issuer, asked.remote);
                // It may have been killed after it had saved the new token.
                let token = new.token;
                new.widened_from.retain(|earlier| *earlier != token);
                self.give_back_added(&new, narrower.as_ref())
            }
            Err(refusal) if refusal.code == Code::Unavailable => Err(refusal.into()),
            Err(_) => self.store.update(|holding| holding.asked = None),
        }
    }

    /// Ends an acquire that is not to be kept. What was held before stays held, under the new token.
    pub fn give_back_added(&self, new: &Held, narrower: Option<&Held>) -> anyhow::Result<()> {
        let added = narrower.map(|narrower| new.added_to(narrower));
        if let Some(narrower) = narrower {
            self.save_new_token(new, narrower)?;
        }
        if added.as_ref().is_none_or(|added| !added.is_empty()) {
            self.release(new, added, false)?;
        }
        self.store.update(|holding| holding.asked = None)
    }

    /// The first half of a widening: other commands get the new token, and may use it only for what
    /// was held before.
    fn save_new_token(&self, new: &Held, narrower: &Held) -> anyhow::Result<()> {
        let so_far = Held { resources: narrower.resources.clone(), ..new.clone() };
        orphans::keep_a_spare(self, &so_far);
        self.store.update(|holding| holding.grant = Some(so_far))
    }
}
