//! Swapping one grant for another, so that the holder's other commands never take that for a
//! takeover, and a kill at any moment leaves no grant that cannot be released.
//!
//! An acquire locks the grant, saves its request, and only then sends it. Whoever gets the lock and
//! finds a request knows that its sender was killed, and asks again to learn what came of it.

use std::fs::File;
use std::time::{Duration, Instant};

use fence_common::{Code, Timestamp};

use super::config::Config;
use super::holding::{Held, Holding};
use super::{Session, locks};

const WIDENING_POLL: Duration = Duration::from_millis(5);

impl Session {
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

    /// Ends an acquire that cannot be completed. What was held before stays held, under the new token.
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
    pub fn save_new_token(&self, new: &Held, narrower: &Held) -> anyhow::Result<()> {
        let so_far = Held { resources: narrower.resources.clone(), ..new.clone() };
        self.store.update(|holding| holding.grant = Some(so_far))
    }
}
