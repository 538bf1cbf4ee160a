//! The honest team on one laptop: three agents in work trees, with plain git and no server. They generate
//! in and out of turn, leave work uncommitted, end their turns, and land in any order.

use super::referee::Referee;
use super::{STEPS_PER_MERGE, TOOLS, Tally};
use crate::laptop::advice::{follow, review_id};
use crate::laptop::{Laptop, Session};
use crate::migration_tool::Databases;
use crate::{Clone, Run};

#[derive(Clone, Copy, Debug)]
pub struct LaptopRun {
    /// Without `git fence up`, it is the control.
    pub is_up: bool,
    /// With none, work is merged into the local `main`.
    pub has_a_remote: bool,
    pub merges: usize,
    pub seed: u64,
}

struct Worker<'a> {
    session: Session<'a>,
    tree: Clone,
    has_work: bool,
}

struct Table<'a> {
    laptop: &'a Laptop,
    referee: Referee<'a>,
    random: fastrand::Rng,
    tally: Tally,
    count: usize,
}

impl LaptopRun {
    pub fn carry_out(self) -> Tally {
        let laptop = Laptop::new(
            self.has_a_remote,
            "put README; git config receive.denyCurrentBranch updateInstead",
        );
        let (sandbox, databases) = (&laptop.sandbox, Databases::start(&laptop.sandbox));
        let (at, scratch) = (
            |name: &str| Clone { sandbox: sandbox.clone(), path: sandbox.path(name) },
            databases.empty(),
        );
        for (tool, _) in TOOLS {
            tool.run(&at("shop"), &scratch, &format!("set_up; add t_{} 0001", tool.0));
        }
        let (push, up) = (
            if self.has_a_remote { "git push -q" } else { ":" },
            if self.is_up { "git fence up" } else { ":" },
        );
        laptop.person(&format!("git add --all; git commit -qm Tools; {push}; {up}")).ok();
        let own =
            Clone::of(sandbox, if self.has_a_remote { "shop.git" } else { "shop" }, "referee");
        let mut workers = ["a", "b", "c"].map(|name| {
            laptop.person(&format!("git worktree add -q ../{name}")).ok();
            Worker { session: laptop.session(name, name), tree: at(name), has_work: false }
        });
        let (referee, random) =
            (Referee::new(own, &databases, scratch), fastrand::Rng::with_seed(self.seed));
        let mut table =
            Table { laptop: &laptop, referee, random, tally: Tally::default(), count: 0 };
        // Two add a Django migration to one app at once, so that the control never passes by luck.
        workers[..2].iter_mut().for_each(|worker| table.generate(worker, true));
        workers[..2].iter_mut().for_each(|worker| table.land(worker));
        for _ in 0..STEPS_PER_MERGE * self.merges {
            if table.tally.merges >= self.merges {
                break;
            }
            let worker = &mut workers[table.random.usize(..3)];
            if worker.has_work {
                table.land(worker)
            } else {
                table.generate(worker, false)
            }
            if table.random.u8(..3) > 0 {
                worker.session.end_turn();
            }
        }
        table.tally
    }
}

/// Nobody stalls, so nobody may be FENCED.
fn unfenced(told: String) -> String {
    assert!(!told.contains("FENCED"), "{told}");
    told
}

impl Table<'_> {
    fn generate(&mut self, worker: &mut Worker<'_>, is_the_opening: bool) {
        let catch_up = if self.laptop.remote.is_some() {
            "git fetch -q && git reset -q --hard origin/main"
        } else {
            "git reset -q --hard main"
        };
        worker.session.shell(catch_up).ok();
        let (tool, _) = TOOLS[if is_the_opening { 0 } else { self.random.usize(..TOOLS.len()) }];
        let number = match tool.0 {
            "django" => if is_the_opening { 2 } else { self.random.u8(1..=3) }.to_string(),
            _ => "$(printf %04d $(expr $(ls sql/migrations | tail -1 | cut -c1-4) + 1))".to_owned(),
        };
        self.count += 1;
        let commit = if self.random.bool() { "git add --all; git commit -qm Work" } else { "" };
        let script = format!("add t_w{} {number}; {commit}", self.count);
        let mut generator = tool.shell(&worker.tree, &self.referee.scratch, &script);
        let told = worker.session.program(&mut generator).ok();
        self.tally.count(if told.contains("HELD") { "generate out of turn" } else { "generate" });
        unfenced(told);
        worker.has_work = true;
    }

    /// If the refusal names another work tree, what that has is merged first, committed or not.
    fn is_harmless(&self, worker: &Worker<'_>, told: &str) -> bool {
        let rival = told.split_once("which work tree ").map(|(_, rest)| &rest[..1]);
        if let Some(rival) = rival {
            let publish = "export GIT_INDEX_FILE=~/index; git read-tree HEAD; git add --all
                git push -qf origin $(git commit-tree -p HEAD -m Rival $(git write-tree)):refs/heads/rival";
            self.laptop.shell(rival, publish).run().ok();
        }
        let is_harmless = self.referee.is_harmless(&worker.tree, rival.map(|_| "rival"));
        if rival.is_some() {
            self.laptop.person("git push -q origin :rival").ok();
        }
        is_harmless
    }

    /// One try, and then whatever it is advised to do.
    fn land(&mut self, worker: &mut Worker<'_>) {
        let session = &worker.session;
        unfenced(
            session.shell("git add --all; git diff --cached --quiet || git commit -qm Work").ok(),
        );
        let landed = session.shell(&session.landing());
        let told = unfenced(landed.to_string());
        if landed.is_ok() {
            (self.tally.operations, self.tally.merges) =
                (self.tally.operations + 1, self.tally.merges + 1);
            self.tally.breaks.extend(self.referee.after_a_merge().err());
            worker.has_work = false;
        } else if told.contains("HELD") {
            self.tally.count("wait for a turn");
        } else {
            self.tally.operations += 1;
            if review_id(&told).is_none() {
                self.tally.refused += 1;
                self.tally.needless.extend(self.is_harmless(worker, &told).then(|| told.clone()));
            }
            let followed = follow(&told, &mut |command| session.shell(command).to_string());
            let followed =
                unfenced(followed.unwrap_or_else(|| panic!("there is no advice in:\n{told}")));
            self.tally.diffs += usize::from(review_id(&(told + &followed)).is_some());
        }
        assert_eq!(
            self.laptop.shell("shop", "git status --short --untracked-files=no").run().ok(),
            ""
        );
    }
}
