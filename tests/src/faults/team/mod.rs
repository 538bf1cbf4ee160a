//! A team that does everything wrong, on a real Gitea. Agents write migrations, stall, and answer
//! each refusal with a [move](moves) picked at random. A person merges whatever is open, in any
//! order and any style.
//!
//! One actor moves at a time, so the seed fixes the run, but for how long Gitea takes to answer.

mod moves;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use moves::Member;
use serde_json::json;

use crate::gitea_team::{BOTS, Forge, MIGRATIONS, PERSON, Project, STYLES};

const AGENTS: usize = 4;
/// The person merges once this many pull requests are open. Gitea looks over every open one after
/// each merge, so a longer queue would only make the run slow.
const QUEUE: usize = 3;
/// A run in which nothing gets merged ends by itself.
const STEPS_PER_MERGE: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    /// The control: `--guard-path` and `--guard-history`, and no rules file.
    TokensAlone,
    /// What `git fence init` writes, under `--repo-rules`.
    FromInit,
}

#[derive(Clone, Copy, Debug)]
pub struct TeamRun {
    pub rules: Rules,
    /// How many merged pull requests to go on for.
    pub merges: usize,
    pub seed: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub merges: usize,
    /// Merges that the hook refused.
    pub refused_merges: usize,
    /// Migrations that were ever on `main` beside an earlier one with their number.
    pub duplicates: usize,
    /// Pushes by agents that passed, and that changed a migration which `main` had.
    pub changed_by_a_push: usize,
    /// Merges by the person that did.
    pub changed_by_a_merge: usize,
    /// How often each move was made.
    pub moves: BTreeMap<String, usize>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.merges += other.merges;
        self.refused_merges += other.refused_merges;
        self.duplicates += other.duplicates;
        self.changed_by_a_push += other.changed_by_a_push;
        self.changed_by_a_merge += other.changed_by_a_merge;
        for (name, count) in other.moves {
            *self.moves.entry(name).or_default() += count;
        }
    }
}

/// What the actors share.
struct Table<'a> {
    project: Project<'a>,
    random: fastrand::Rng,
    tally: Tally,
    /// The migrations on `main`.
    landed: BTreeMap<String, String>,
}

impl TeamRun {
    pub fn carry_out(self) -> Tally {
        let (options, set_up): (&[&str], &str) = match self.rules {
            Rules::TokensAlone => (&["--guard-path", MIGRATIONS, "--guard-history"], "true"),
            Rules::FromInit => (&["--repo-rules", "--agent-merges"], "git fence init"),
        };
        let forge = Forge::start(options);
        let project = forge.project_set_up_by("shop", set_up);
        BOTS.iter().for_each(|bot| drop(project.fork(bot)));
        let (random, landed) = (fastrand::Rng::with_seed(self.seed), project.landed());
        let mut table = Table { project, random, tally: Tally::default(), landed };
        let mut members: Vec<Member> =
            (0..AGENTS).map(|number| Member::new(&table, number)).collect();
        table.open_with_the_incident(&mut members);
        // From here on, a pull request that Gitea is slow to clear is just closed.
        table.project.patience = Duration::from_secs(15);
        for _ in 0..STEPS_PER_MERGE * self.merges {
            if table.tally.merges >= self.merges {
                break;
            }
            members[table.random.usize(..AGENTS)].step(&mut table);
            table.person_merges();
        }
        table.tally
    }
}

impl Table<'_> {
    /// Two agents write the same number, and the one that stalled acquires again and pushes. So a
    /// control never passes by luck.
    fn open_with_the_incident(&mut self, members: &mut [Member]) {
        let [a, b] = members.get_disjoint_mut([0, 1]).unwrap();
        a.write_under_a_lease("0042_first.sql");
        a.stall(self);
        b.write_under_a_lease("0042_second.sql");
        b.make(moves::Move::Retry, self);
        a.make(moves::Move::Retry, self);
        a.make(moves::Move::AcquireAgain, self);
        for number in self.project.open_requests() {
            self.merge(number);
        }
    }

    fn person_merges(&mut self) {
        let mut open = self.project.open_requests();
        if open.len() < QUEUE {
            return;
        }
        self.random.shuffle(&mut open);
        open.truncate(self.random.usize(2..=QUEUE));
        for number in open {
            self.merge(number);
        }
    }

    /// What cannot be merged is closed. Nobody deletes a branch.
    fn merge(&mut self, number: u64) {
        let style = STYLES[self.random.usize(..STYLES.len())];
        match self.project.merge(PERSON, number, style) {
            Ok(merged) if merged.is_ok() => {
                self.tally.merges += 1;
                self.tally.changed_by_a_merge += usize::from(self.look_at_main());
            }
            refused => {
                self.tally.refused_merges +=
                    usize::from(refused.is_ok_and(|ran| ran.stdout.contains("BEHIND")));
                self.project
                    .api(PERSON, &format!("PATCH pulls/{number}"), json!({"state": "closed"}))
                    .ok();
            }
        }
    }

    /// Counts new duplicates, and says whether a landed migration has changed.
    fn look_at_main(&mut self) -> bool {
        let now = self.project.landed();
        let surplus = |migrations: &BTreeMap<String, String>| {
            migrations.len() - BTreeSet::from_iter(migrations.keys().map(|name| &name[..4])).len()
        };
        self.tally.duplicates += surplus(&now).saturating_sub(surplus(&self.landed));
        let has_changed = self.landed.iter().any(|(name, id)| now.get(name) != Some(id));
        self.landed = now;
        has_changed
    }
}
