//! The versions that other open branches hold.

use std::collections::HashMap;
use std::rc::Rc;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::judge::Sound;
use super::merge::{Landing, change_of};
use super::outcome::Outcome;
use super::rule::Rule;
use super::sequence::{Migration, Sequence};
use super::source::{Place, bytes};
use super::versions::slot;
use crate::branches::Branch;
use crate::repo::Entry;

/// A migration that a branch has, and that a trunk lacks.
#[derive(Clone)]
pub(super) struct Claim {
    pub branch: Branch,
    pub migration: Rc<Migration>,
}

/// All claims on one sequence of one trunk, in order of version. They are gathered once for a push.
pub(super) type Claims = HashMap<(&'static str, Vec<Place>, ObjectId), Rc<[Claim]>>;

/// One of the work's migrations, and the claim on its version.
pub(super) type Rivalry = (Rc<Migration>, Claim);

impl Sound<'_> {
    pub(super) fn claims(
        &self,
        rule: &Rule,
        places: &[Place],
        trunk: ObjectId,
    ) -> anyhow::Result<Rc<[Claim]>> {
        let key = (rule.tool.name, places.to_vec(), trunk);
        if let Some(known) = self.claims.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let landed = self.source.landed(rule, places, trunk)?;
        let rivals = self.branches.active_after(self.incoming)?.into_iter();
        // Most branches leave the folders as some commit of the trunk had them.
        let mut known: HashMap<Vec<Option<Entry>>, Sequence> = HashMap::new();
        let mut claims: Vec<Claim> = Vec::new();
        for branch in rivals.filter(|it| self.branches.may_be_a_rival(&it.name)) {
            let folders = places.iter().map(|place| self.source.entry(branch.tip, &place.was));
            let folders = folders.collect::<anyhow::Result<Vec<Option<Entry>>>>()?;
            if !known.contains_key(&folders) {
                known.insert(folders.clone(), self.source.beyond(rule, places, trunk, branch.tip)?);
            }
            let is_a_claim =
                |it: &&Rc<Migration>| slot(it).is_some() && landed.at(&it.path).is_none();
            let migrations = known[&folders].migrations.iter().filter(is_a_claim).cloned();
            claims.extend(migrations.map(|migration| Claim { branch: branch.clone(), migration }));
        }
        claims.sort_by(|one, other| slot(&one.migration).cmp(&slot(&other.migration)));
        Ok(Rc::clone(self.claims.borrow_mut().entry(key).or_insert(claims.into())))
    }

    /// Whether a claim is another's, is bound for the same trunk, and has not landed in some form.
    pub(super) fn stands(
        &self,
        claim: &Claim,
        landing: &Landing,
        places: &[Place],
    ) -> anyhow::Result<bool> {
        let (branches, tip) = (self.branches, claim.branch.tip);
        if !branches.fork(tip)?.trunks.iter().any(|trunk| trunk.name == landing.trunk.name)
            || branches.repository.contains(landing.tip, tip)?
        {
            return Ok(false);
        }
        for folder in places.iter().map(|place| bytes(&place.was)) {
            if change_of(&branches.unmerged_changes(Some(tip), folder.as_bstr())?, &claim.migration)
                .is_some()
            {
                return Ok(!branches.is_outdated(tip, folder.as_bstr())?);
            }
        }
        Ok(false)
    }

    /// The work's migrations that take a version which a branch other than `is_own` has for another.
    pub(super) fn rivalries(
        &self,
        landing: &Landing,
        outcome: &Outcome<'_>,
        is_own: &dyn Fn(&Claim) -> bool,
    ) -> anyhow::Result<Vec<Rivalry>> {
        let mut rivalries: Vec<Rivalry> = Vec::new();
        for ours in &outcome.own {
            let is_at_fault =
                outcome.faults.iter().flat_map(|it| &it.migrations).any(|it| Rc::ptr_eq(it, ours));
            let is_named = !ours.number().is_empty();
            let Some(wanted @ (_, _, false)) = slot(ours).filter(|_| is_named && !is_at_fault)
            else {
                continue;
            };
            let claims = self.claims(outcome.rule, &outcome.places, landing.trunk.tip)?;
            let start = claims.partition_point(|claim| slot(&claim.migration) < Some(wanted));
            let same =
                claims[start..].iter().take_while(|claim| slot(&claim.migration) == Some(wanted));
            for claim in
                same.filter(|claim| claim.migration.unit() != ours.unit() && !is_own(claim))
            {
                let local_work = self.branches.repository.local_work();
                if !local_work.came_later(&claim.branch.name, bytes(&ours.path).as_bstr())
                    && self.stands(claim, landing, &outcome.places)?
                {
                    rivalries.push((Rc::clone(ours), claim.clone()));
                    break;
                }
            }
        }
        Ok(rivalries)
    }
}
