//! Sound, for a trunk's past. The commits are given newest first.

use gix::ObjectId;

use super::judge::{Sound, Subject};
use super::merge::Landing;
use super::rule::{Paths, Rule};
use crate::branches::{Branch, Branches};
use crate::order::Findings;

/// Judges commits one by one, and follows each folder back to where it was before it was moved.
pub struct Replay<'a> {
    sound: Sound<'a>,
    rules: Vec<Rule>,
    /// The folders that were followed so far, and where each had been.
    pub moves: Vec<(String, String)>,
}

impl<'a> Replay<'a> {
    /// `branches` give the rules, and should have no branch but the trunk.
    pub fn new(branches: &'a Branches<'a>) -> Self {
        let sound = Sound { is_about_the_past: true, ..Sound::new(branches, &[]) };
        Self { rules: branches.rules().migrations.clone(), sound, moves: Vec::new() }
    }

    /// What moving `trunk` to `commit` would have met. `None` if that changes no migration.
    pub fn judge(
        &mut self,
        trunk: Branch,
        commit: ObjectId,
        is_agent: bool,
    ) -> anyhow::Result<Option<Findings>> {
        let (landing, rules) = (Landing::direct(trunk, commit), self.rules.clone());
        let cases = self.sound.cases(&rules, &landing, &|_| true, &|_| true)?;
        for outcome in cases.iter().map(|case| &case.outcome) {
            for place in &outcome.places {
                let is_covered =
                    self.rules.iter().any(|rule| rule.covers(place.was.as_str().into()));
                let (false, Ok(earlier)) = (is_covered, place.was.parse()) else { continue };
                let mut rule = outcome.rule.clone();
                match &mut rule.path {
                    Paths::Each(pattern) => *pattern = earlier,
                    Paths::Together(patterns) => {
                        self.rules.retain(|other| other != outcome.rule);
                        patterns.push(earlier);
                    }
                }
                self.rules.push(rule);
                self.moves.push((place.path.clone(), place.was.clone()));
            }
        }
        if cases.iter().all(|case| {
            case.outcome.changed.is_empty()
                && case.outcome.before.migrations.len() == case.outcome.after.migrations.len()
        }) {
            return Ok(None);
        }
        self.sound
            .verdict_of_a_check(&landing, &cases, Subject { is_agent, ..Subject::default() })
            .map(Some)
    }
}
