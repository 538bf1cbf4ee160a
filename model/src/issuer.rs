//! The issuer, as its protocol describes it. Its real stores are held to that by their own tests.

use crate::state::Name;

/// Each agent acquires once. One that acquires again is just another agent that has old work.
pub const AGENTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    Live,
    Lapsed,
    /// Superseded, or lost.
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grant {
    pub token: u8,
    pub covers: &'static [Name],
    pub standing: Standing,
}

impl Grant {
    pub fn overlaps(&self, names: &[Name]) -> bool {
        self.covers.iter().any(|name| names.contains(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Issuer {
    counter: u8,
    /// In the order in which they were acknowledged.
    pub grants: Vec<Grant>,
}

impl Issuer {
    pub fn is_held(&self, names: &[Name]) -> bool {
        self.grants.iter().any(|grant| grant.standing == Standing::Live && grant.overlaps(names))
    }

    pub fn grant(&mut self, covers: &'static [Name]) {
        for grant in &mut self.grants {
            if grant.standing == Standing::Lapsed && grant.overlaps(covers) {
                grant.standing = Standing::Over;
            }
        }
        self.counter += 1;
        self.grants.push(Grant { token: self.counter, covers, standing: Standing::Live });
    }

    /// The grant of `token`, if it may still write.
    pub fn current(&self, token: u8) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.token == token && grant.standing != Standing::Over)
    }

    /// What a crash does to a store that was not synced.
    pub fn lose_the_last_grant(&mut self) {
        if let Some(grant) = self.grants.last_mut() {
            (grant.standing, self.counter) = (Standing::Over, grant.token - 1);
        }
    }
}
