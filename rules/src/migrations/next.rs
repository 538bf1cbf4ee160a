//! What the next migration must be, in its tool's terms: a number, or a parent.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fence_common::Timestamp;
use fence_common::text::listed;
use gix::ObjectId;
use gix::bstr::ByteSlice;
use serde::Serialize;

use super::chain::Chain;
use super::judge::Sound;
use super::merge::Landing;
use super::outcome::with_all_others;
use super::rivals::Claim;
use super::rule::{Paths, Rule};
use super::sequence::{Check, Key, Migration, last_segment};
use super::source::{Place, bytes};
use super::tools::Tool;
use crate::branches::Branch;
use crate::migration::number_after;

/// What to write next in one folder.
#[derive(Debug, Serialize)]
pub struct Next {
    /// The folder's tool.
    pub tool: &'static Tool,
    /// The first free number, as a name starts with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<String>,
    /// The head. There are more if the migrations have forked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<String>,
}

impl Next {
    /// The same as a sentence.
    pub fn describe(&self, folder: &str) -> String {
        let relation = self.tool.spelling_of_a_parent.unwrap_or("be generated after");
        match (&self.number, self.parents.as_slice()) {
            (Some(number), _) => format!("The next free number in {folder} is {number}."),
            (None, [parent]) => format!("The next migration in {folder} must {relation} {parent}."),
            (None, heads) => {
                format!(
                    "With the trunk's migrations, {folder} has more than one head: {}.",
                    listed(heads, 5)
                )
            }
        }
    }
}

/// For each sequence and trunk, the versions that it has had and has no longer.
pub(super) type Withdrawn = HashMap<(Vec<Place>, ObjectId), Rc<HashSet<Key>>>;

/// The free numbers of one line of a sequence, lowest first. Each is given as its digits alone.
pub(super) struct FreeNumbers {
    tool: &'static Tool,
    highest: Rc<Migration>,
    digits: String,
    withdrawn: Rc<HashSet<Key>>,
    now: Timestamp,
}

impl FreeNumbers {
    /// As the name of the highest migration would start with it.
    pub fn spelt(&self, digits: &str) -> String {
        let start = self.highest.version.as_ref().map_or(0, |version| version.digits.start);
        format!("{}{digits}", &self.highest.name()[..start])
    }

    /// Goes on from a version that a database has applied, if that is higher and of the same kind.
    fn skip_to(&mut self, applied: &str) {
        let (digits, width) = (applied.trim_start_matches('0'), self.digits.len());
        let is_a_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let padded = format!("{digits:0>width$}");
        if is_a_number(digits)
            && is_a_number(&self.digits)
            && padded.len() <= width + 1
            && (padded.len(), &padded) > (width, &self.digits)
        {
            self.digits = padded;
        }
    }
}

impl Iterator for FreeNumbers {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let highest = self.highest.version.as_ref()?;
        loop {
            self.digits = number_after(self.digits.as_bytes(), self.now).to_string();
            let name = self.spelt(&self.digits) + &self.highest.name()[highest.digits.end..];
            let Some(version) = self.tool.version_in(&name) else {
                return Some(self.digits.clone());
            };
            // Where versions are text, nothing that looks like a number follows 9.
            if highest.check == Check::Rising && version.key <= highest.key {
                return None;
            } else if !self.withdrawn.contains(&version.key) {
                return Some(self.digits.clone());
            }
        }
    }
}

impl Sound<'_> {
    /// What work at `head` should write next in `folder`. `applied` are the versions in a database.
    pub fn next(
        &self,
        rule: &Rule,
        folder: &str,
        head: Option<ObjectId>,
        applied: &[String],
    ) -> anyhow::Result<Option<Next>> {
        let (branches, source) = (self.branches, &self.source);
        let Some(tip) = head.or(branches.trunks.first().map(|trunk| trunk.tip)) else {
            return Ok(None);
        };
        let alone = Branch { name: fence_common::Resource::from_ref(b"HEAD"), tip };
        let trunk = branches.fork(tip)?.trunks.first().cloned().unwrap_or(alone);
        let (landing, mut places) =
            (Landing::by_a_merge(branches, trunk, tip)?, vec![Place::at(folder)]);
        if let Paths::Together(_) = rule.path {
            places = with_all_others(source, rule, &landing, places)?;
        }
        let landed = source.landed(rule, &places, landing.trunk.tip)?;
        let merged = landing.result(source, rule, &places, &landed)?;
        let heads = Chain::of(&merged).heads().into_values().flatten().flat_map(|head| &head.node);
        let parents: Vec<String> = heads.map(|node| last_segment(&node.id.id).to_owned()).collect();
        if !parents.is_empty() {
            return Ok(Some(Next { tool: rule.tool, number: None, parents }));
        }
        let mut taken = [merged.migrations.as_slice(), &landed.migrations].concat();
        // Under Unique, a number is taken once any trunk has it.
        for trunk in branches.trunks.iter().filter(|_| !branches.rules().migrations.contains(rule))
        {
            taken.extend_from_slice(&source.landed(rule, &places, trunk.tip)?.migrations);
        }
        let line = taken.iter().map(|migration| migration.line.clone()).min().flatten();
        let free =
            self.free_numbers(rule, &places, &landing, (line.as_deref(), &taken), &|_| false)?;
        let Some(mut free) = free else { return Ok(None) };
        applied.iter().for_each(|version| free.skip_to(version));
        let number = free.next().map(|digits| free.spelt(&digits));
        Ok(number.map(|number| Next { tool: rule.tool, number: Some(number), parents }))
    }

    /// The numbers of `line` above those that are `taken`, and above what other open branches hold.
    pub(super) fn free_numbers(
        &self,
        rule: &Rule,
        places: &[Place],
        landing: &Landing,
        (line, taken): (Option<&str>, &[Rc<Migration>]),
        is_own: &dyn Fn(&Claim) -> bool,
    ) -> anyhow::Result<Option<FreeNumbers>> {
        let counts = |migration: &Migration| {
            let version =
                migration.version.as_ref().filter(|it| !it.is_undo && !it.digits.is_empty());
            version.is_some() && migration.line.as_deref() == line
        };
        let mut highest = taken.iter().filter(|it| counts(it)).max_by_key(|it| it.key()).cloned();
        let claims = self.claims(rule, places, landing.trunk.tip)?;
        for claim in claims.iter().rev().filter(|claim| counts(&claim.migration)) {
            if claim.migration.key() <= highest.as_ref().and_then(|highest| highest.key()) {
                break;
            } else if !is_own(claim) && self.stands(claim, landing, places)? {
                highest = Some(Rc::clone(&claim.migration));
            }
        }
        let Some(highest) = highest else { return Ok(None) };
        let digits =
            highest.version.as_ref().map_or("", |it| &highest.name()[it.digits.clone()]).to_owned();
        let withdrawn = self.withdrawn(rule, places, landing.trunk.tip)?;
        Ok(Some(FreeNumbers {
            tool: rule.tool,
            highest,
            digits,
            withdrawn,
            now: self.branches.now,
        }))
    }

    /// A migration that was reverted may have been applied first, so its number is not free.
    fn withdrawn(
        &self,
        rule: &Rule,
        places: &[Place],
        trunk: ObjectId,
    ) -> anyhow::Result<Rc<HashSet<Key>>> {
        let key = (places.to_vec(), trunk);
        if let Some(known) = self.withdrawn.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let mut versions: HashSet<Key> = HashSet::new();
        for place in places {
            for (older, newer) in
                self.source.repository.latest_changes(trunk, bytes(&place.was).as_bstr())?
            {
                let lost = self.source.beyond(rule, std::slice::from_ref(place), newer, older)?;
                versions.extend(lost.migrations.iter().filter_map(|it| it.key().cloned()));
            }
        }
        Ok(Rc::clone(self.withdrawn.borrow_mut().entry(key).or_insert(Rc::new(versions))))
    }
}
