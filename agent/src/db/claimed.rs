//! Ties a database's mark to the holder's grant, and turns a lost race into FENCED.

use std::time::{Duration, Instant};

use anyhow::bail;
use fence_common::{Code, Refusal, Resource, Timestamp, Token};

use super::database::{Database, Fence};
use super::drivers::connect;
use super::plan::Step;
use super::renumbering::Move;
use super::url::Url;
use crate::session::holding::Held;
use crate::session::writes::Attempt;
use crate::session::{Session, code_of};

const RENEW_EVERY: Duration = Duration::from_secs(1);

/// A database, and the grant under which it is being changed.
pub struct Claimed<'a> {
    session: &'a Session,
    pub database: Box<dyn Database>,
    pub held: Held,
    pub resource: Resource,
    renewed_at: Instant,
}

impl<'a> Claimed<'a> {
    pub fn begin(session: &'a Session, url: &Url) -> anyhow::Result<Self> {
        session.grant()?;
        let mut database = connect(url)?;
        let Some(Fence { resource, .. }) = database.fence()? else {
            bail!(
                Refusal::invalid("database", "it has no fence")
                    .with_remedy("Run `git fence db install` once.")
            );
        };
        Ok(Self {
            session,
            database,
            held: session.grant_covering(&resource)?,
            resource,
            renewed_at: Instant::now(),
        })
    }

    fn attempt(&self) -> Attempt {
        Attempt::to_write(std::slice::from_ref(&self.resource))
    }

    /// Takes back the write that the claim announced, and stores a FENCED.
    pub fn refuse(&self, mut refusal: Refusal) -> anyhow::Error {
        refusal.facts.resource = Some(self.resource.clone());
        self.session.report_refused(&self.held, &self.attempt(), refusal.code);
        self.session.remember_if_fenced(&self.held, refusal)
    }

    pub fn claim(&mut self) -> anyhow::Result<()> {
        self.session.announce(&self.held, &self.attempt())?;
        if self.database.claim(&self.held, &self.session.holder)? {
            return Ok(());
        }
        let token = self.held.token;
        let (mark, holder, at) = self.database.fence()?.and_then(|fence| fence.mark).unwrap_or((
            token,
            None,
            Timestamp::now(),
        ));
        // A higher token on this resource would have superseded ours, if this issuer had given it.
        match self.session.check(&self.held, &[]) {
            Ok(_) => bail!(counter_is_behind(mark, token)),
            Err(error) if code_of(&error) == Some(Code::Fenced) => {
                self.session.record_fenced(&error, &self.attempt());
                Err(error)
            }
            Err(_) => Err(self.refuse(Refusal::overtaken(
                &self.resource,
                token,
                mark,
                holder.as_ref(),
                at,
            ))),
        }
    }

    /// FENCED if the grant was lost while a tool ran. Anything else is the tool's own failure.
    pub fn explain_failure(&mut self) -> anyhow::Result<()> {
        match self.database.fence().ok().flatten().and_then(|fence| fence.mark) {
            Some((mark, holder, at)) if !self.held.token.passes(mark) => Err(self.refuse(
                Refusal::overtaken(&self.resource, self.held.token, mark, holder.as_ref(), at),
            )),
            _ => Ok(()),
        }
    }

    pub fn renumber(&mut self, moves: &[Move]) -> anyhow::Result<()> {
        self.database.renumber(moves, self.held.token).or_else(|error| {
            self.explain_failure()?;
            Err(error)
        })
    }

    pub fn carry_out(&mut self, steps: &[Step]) -> anyhow::Result<()> {
        if self.renewed_at.elapsed() >= RENEW_EVERY {
            self.renewed_at = Instant::now();
            // The database is the fence from here on, so an issuer that is away stops nothing.
            if let Err(error) = self.session.renew(&self.held, None)
                && code_of(&error) == Some(Code::Fenced)
            {
                self.session.record_fenced(&error, &self.attempt());
                return Err(error);
            }
        }
        self.database.carry_out(steps, self.held.token, &self.session.holder).or_else(|error| {
            self.explain_failure()?;
            Err(error)
        })
    }
}

fn counter_is_behind(mark: Token, token: Token) -> Refusal {
    let cause = format!(
        "the database's mark is {mark}, yet the issuer says that your token {token} is current: \
         its counter has been lost or restored, or another issuer or scope uses this database"
    );
    Refusal::unavailable(cause).with_remedy(format!(
        "An admin must run `fence-issuer recover --floor {mark}` on the issuer's store. Then \
         acquire again."
    ))
}
