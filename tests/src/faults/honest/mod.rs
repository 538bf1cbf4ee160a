//! An honest team on a real Gitea, with real Django, Alembic and Postgrator. Agents and a person branch,
//! generate, stack, squash, revert, format, press "Update branch" and merge, in any order. Each follows
//! every refusal's advice to the letter.
//!
//! The [referee](referee) runs the tools after each merge, and tries each refused operation without the
//! fence. One actor moves at a time, so the seed fixes the run, but for how long Gitea takes to answer.

pub mod laptop;
mod member;
mod referee;

use std::collections::BTreeMap;
use std::time::Duration;

use member::Member;
use referee::Referee;
use serde_json::json;

use crate::gitea_team::{BOTS, Forge, PERSON, Project, STYLES};
use crate::migration_tool::{Databases, MigrationTool};

/// Each tool, and what its folders match.
const TOOLS: [(MigrationTool, &str); 3] = [
    (MigrationTool("django"), "*/migrations/0*.py"),
    (MigrationTool("alembic"), "alembic/versions/*"),
    (MigrationTool("postgrator"), "sql/migrations/*"),
];
/// What `git fence init` wrote for these folders under version 1.
const VERSION_1: &str = r#"version = 1
guard-history = true
guard-path = ["billing/migrations", "shop/migrations", "sql/migrations"]
guard-numbers = ["billing/migrations", "shop/migrations", "sql/migrations"]
guard-serial = ["alembic/versions"]
"#;
/// A run in which nothing gets merged ends by itself.
const STEPS_PER_MERGE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    /// The control.
    Version1,
    FromInit,
}

#[derive(Clone, Copy, Debug)]
pub struct HonestRun {
    pub rules: Rules,
    pub merges: usize,
    pub seed: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub merges: usize,
    /// Pushes, and presses of a button.
    pub operations: usize,
    /// Those that were refused for more than a diff to read.
    pub refused: usize,
    /// How often an agent had to read a diff.
    pub diffs: usize,
    /// Each refusal whose operation, without the fence, broke no tool and edited no landed file.
    pub needless: Vec<String>,
    /// How a tool failed, after each merge that broke `main`.
    pub breaks: Vec<String>,
    /// How often each thing was done.
    pub moves: BTreeMap<&'static str, usize>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.merges += other.merges;
        self.operations += other.operations;
        self.refused += other.refused;
        self.diffs += other.diffs;
        self.needless.extend(other.needless);
        self.breaks.extend(other.breaks);
        other
            .moves
            .into_iter()
            .for_each(|(name, count)| *self.moves.entry(name).or_default() += count);
    }

    fn count(&mut self, name: &'static str) {
        *self.moves.entry(name).or_default() += 1;
    }
}

/// What the actors share.
struct Table<'a> {
    project: Project<'a>,
    referee: Referee<'a>,
    random: fastrand::Rng,
    tally: Tally,
    /// Makes branches and tables differ.
    count: usize,
}

impl HonestRun {
    pub fn carry_out(self) -> Tally {
        let forge = Forge::start(&["--repo-rules", "--agent-merges"]);
        let databases = Databases::start(&forge.gitea.sandbox);
        let mut project = forge.project_set_up_by("shop", "rm -r db; echo Shop >README");
        project.patience = Duration::from_secs(30);
        let (person, scratch) = (&project.person, databases.empty());
        for (tool, _) in TOOLS {
            tool.run(person, &scratch, &format!("set_up; add t_{} 0001", tool.0));
        }
        match self.rules {
            Rules::Version1 => {
                _ = person.sandbox.write(person.path.join(".git-fence.toml"), VERSION_1)
            }
            Rules::FromInit => _ = person.git(&["fence", "init"]),
        }
        person.sh("git add --all; git commit -qm Rules; git push -q origin main");
        let referee = Referee::new(
            forge.gitea.clone_as(PERSON, &format!("{PERSON}/shop"), "referee"),
            &databases,
            scratch,
        );
        let mut members: Vec<Member> = [BOTS[0], BOTS[1], BOTS[0], PERSON]
            .iter()
            .zip(0..)
            .map(|(account, n)| Member::new(&project, account, n))
            .collect();
        let (random, tally) = (fastrand::Rng::with_seed(self.seed), Tally::default());
        let mut table = Table { project, referee, random, tally, count: 0 };
        table.open_with_a_fork(&mut members);
        for _ in 0..STEPS_PER_MERGE * self.merges {
            if table.tally.merges >= self.merges {
                break;
            }
            let open: Vec<String> = members.iter().filter_map(Member::branch).collect();
            let chosen = table.random.usize(..members.len());
            table.step(&mut members[chosen], &open);
        }
        table.tally
    }
}

impl Table<'_> {
    /// Two agents add a Django migration to one app at once, so that a control never passes by luck.
    fn open_with_a_fork(&mut self, members: &mut [Member]) {
        members[..2]
            .iter_mut()
            .for_each(|member| member.generate(self, TOOLS[0].0, "main", Some("0002")));
        for member in &mut members[..2] {
            self.merge(member);
        }
    }

    fn step(&mut self, member: &mut Member, open: &[String]) {
        match (member.request(), self.random.u8(..5)) {
            (None, _) => member.begin(self, open),
            (Some(number), 0) => {
                self.tally.count("update branch");
                self.tally.operations += 1;
                let updated = self.project.api(
                    member.account,
                    &format!("POST pulls/{number}/update"),
                    json!({}),
                );
                // A branch that is up to date, or that conflicts, has no such button.
                if updated.stdout.contains("BEHIND") || updated.stdout.contains("NO-LEASE") {
                    member.was_refused(self, &updated);
                }
            }
            (Some(_), _) => self.merge(member),
        }
    }

    /// What is refused goes back to its author. What conflicts is given up.
    fn merge(&mut self, member: &mut Member) {
        let Some(number) = member.request() else { return };
        let style = STYLES[self.random.usize(..STYLES.len())];
        match self.project.merge(PERSON, number, style) {
            Ok(merged) if merged.is_ok() => {
                self.tally.count(style);
                (self.tally.operations, self.tally.merges) =
                    (self.tally.operations + 1, self.tally.merges + 1);
                self.tally.breaks.extend(self.referee.after_a_merge().err());
                member.finish(self);
            }
            Ok(refused) if refused.stdout.contains("BEHIND") => {
                self.tally.operations += 1;
                member.mend(self, &refused);
            }
            _ => member.give_up(self, "given up for a conflict"),
        }
    }
}
