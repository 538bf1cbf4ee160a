//! The real tool is the judge. Two branches each add migrations, and one is merged. Sound must refuse
//! the other's merge exactly if the tool then fails or skips one, on a database that had the trunk's.
//!
//! `FENCE_SEED` and `FENCE_PAIRS` give other pairs, and more.

use fence_tests::agent::review_id;
use fence_tests::migration_tool::{Database, Databases, MigrationTool};
use fence_tests::{Clone, Ran, Remote, Run};

use crate::agent::scene::advised;

/// How a tool's users name their migrations.
#[derive(Clone, Copy, PartialEq)]
enum Versions {
    Counters,
    Times,
}

struct Trial<'a> {
    tool: MigrationTool,
    versions: Versions,
    clone: Clone,
    /// It has what `main` has.
    deployed: Database<'a>,
    random: fastrand::Rng,
    tables: usize,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl Trial<'_> {
    fn sh(&self, script: &str) -> Ran {
        self.tool.shell(&self.clone, &self.deployed, script).run()
    }

    /// Commits one or two migrations, with versions a little above `floor`.
    fn add(&mut self, mut floor: u32) {
        for _ in 0..self.random.usize(1..=2) {
            floor += self.random.u32(1..=2);
            self.tables += 1;
            let version = match self.versions {
                Versions::Counters => format!("{floor:04}"),
                Versions::Times => format!("20260105{:02}{:02}00", floor / 60, floor % 60),
            };
            let table = format!("t_{}{}", self.random.lowercase(), self.tables);
            self.sh(&format!("add {table} {version}; git add --all; git commit -qm {table}")).ok();
        }
    }

    /// Merges `b` into the checkout of `main`. Git stops only at Drizzle's journal and snapshots, and that
    /// is resolved as people do: by the trunk's side, by keeping both entries, or by also renumbering.
    fn merge(&mut self) -> bool {
        if self.sh("git checkout -q main; git merge -q --no-ff -m Merge b").is_ok() {
            return true;
        }
        let way = self.random.u8(..3);
        self.sh(&format!("python3 -c '{RESOLVE}' {way}; git add --all; git commit -qm Merge")).ok();
        false
    }

    /// Gives Sound's verdict on one pair, once the tool has agreed with it.
    fn pair(&mut self) -> bool {
        let floor = 12;
        let mut branches = ["a", "b"];
        self.random.shuffle(&mut branches);
        // The second is sometimes built on the first, as that of a careful team is.
        let is_stacked = self.random.u8(..4) == 0;
        for (branch, start) in
            if is_stacked { [("a", "main"), ("b", "a")] } else { branches.map(|it| (it, "main")) }
        {
            self.sh(&format!("git checkout -qB {branch} {start}")).ok();
            self.add(floor + 4 * u32::from(start == "a"));
        }
        self.sh("git checkout -q main; git merge -q --no-ff -m Merge a; git push -q origin main")
            .ok();
        self.tool.migrate(&self.clone, &self.deployed).unwrap();

        let checked = self.sh("git fence check b");
        let is_gits_own = self.merge();
        let by_the_tool = self.tool.migrate(&self.clone, &self.deployed.copy());
        let pushed = self.sh("git push -q origin main");
        let story =
            format!("{by_the_tool:?}\n{pushed}\n{checked}\n{}", self.sh("git log --stat -8"));
        assert_eq!(pushed.is_ok(), by_the_tool.is_ok(), "{story}");
        assert_eq!(checked.is_ok(), by_the_tool.is_ok() && is_gits_own, "{story}");
        if !pushed.is_ok() {
            pushed.refused("BEHIND");
            self.sh("git reset -q --hard origin/main; git checkout -q b").ok();
            self.fix();
            assert!(self.merge(), "{story}");
            self.sh("git push -q origin main").ok();
        }
        self.tool.migrate(&self.clone, &self.deployed).unwrap();
        pushed.is_ok()
    }

    fn fix(&self) {
        let mut fixed = self.sh("git fence check --fix");
        if let Some(id) = review_id(&fixed) {
            fixed = self.sh(&format!("git fence reviewed {id}; git fence check --fix"));
        }
        if !fixed.is_ok() {
            fixed.says("Only its generator can move it");
            self.sh(&advised(&fixed).join("\n").replace("npx ", "")).ok();
        }
        self.sh("git add --all; git commit -qm Fix").ok();
    }
}

const RESOLVE: &str = r#"
import json, subprocess, sys
def show(name): return subprocess.check_output(["git", "show", name], text=True)
def prefix(entry): return entry["tag"].split("_")[0]
way, path = int(sys.argv[1]), "drizzle/meta/_journal.json"
journal, theirs = json.loads(show("HEAD:" + path)), json.loads(show("b:" + path))
subprocess.check_call(["git", "checkout", "-q", "HEAD" if way != 1 else "b", "--", "drizzle/meta"])
new = [entry for entry in theirs["entries"] if entry not in journal["entries"]] if way else []
for entry in reversed(new if way == 2 else []):
    number = len(journal["entries"]) + new.index(entry)
    tag = "%04d%s" % (number, entry["tag"][4:])
    subprocess.check_call(["git", "mv", "drizzle/%s.sql" % entry["tag"], "drizzle/%s.sql" % tag])
    subprocess.call(["git", "rm", "-qf", "--ignore-unmatch", "drizzle/meta/%s_snapshot.json" % prefix(entry)] if int(prefix(entry)) >= len(journal["entries"]) else ["true"])
    open("drizzle/meta/%04d_snapshot.json" % number, "w").write(show("b:drizzle/meta/%s_snapshot.json" % prefix(entry)))
    entry.update(tag=tag, idx=number)
journal["entries"] += new
json.dump(journal, open(path, "w"), indent=2)
"#;

/// `can_clash` says whether two branches can ever break the tool.
fn agrees_with(script: &'static str, name: &str, versions: Versions, can_clash: bool) {
    let remote = Remote::fenced(&["--repo-rules", "--exempt-user", "*"]);
    let databases = Databases::start(&remote.sandbox);
    let (tool, random) =
        (MigrationTool(script), fastrand::Rng::with_seed(setting("FENCE_SEED", 1)));
    let mut trial = Trial {
        tool,
        versions,
        clone: remote.clone_as("work"),
        deployed: databases.empty(),
        random,
        tables: 0,
    };
    trial.sh("set_up").ok();
    trial.add(0);
    trial.sh("git fence init; git add --all; git commit -qm Rules; git push -q").ok();
    assert!(remote.sandbox.read("work/.git-fence.toml").contains(&format!("tool = \"{name}\"")));

    // A fix gives a time the present one, so each pair starts from the same trunk.
    let start = trial.clone.git(&["rev-parse", "HEAD"]);
    let (mut passed, mut refused) = (0, 0);
    while passed + refused < setting("FENCE_PAIRS", 3) || passed == 0 || (can_clash && refused == 0)
    {
        assert!(
            passed + refused < 30 + setting("FENCE_PAIRS", 3),
            "{passed} passed, and {refused} were refused"
        );
        *if trial.pair() { &mut passed } else { &mut refused } += 1;
        remote.git(&["update-ref", "refs/heads/main", &start]).ok();
        trial.sh("git fetch -q; git reset -q --hard origin/main").ok();
        trial.deployed = databases.empty();
    }
    println!("{script}: {passed} passed, and {refused} were refused");
    assert_eq!(refused > 0, can_clash);
}

macro_rules! tools {
    ($($(#[$attribute:meta])* $test:ident: $script:literal, $name:literal, $versions:ident, $can_clash:literal;)*) => {
        $(#[test]
        $(#[$attribute])*
        fn $test() {
            agrees_with($script, $name, Versions::$versions, $can_clash);
        })*
    };
}

tools! {
    django: "django", "django", Counters, true;
    alembic: "alembic", "alembic", Counters, true;
    dbmate: "dbmate", "dbmate", Times, true;
    knex: "knex", "knex", Times, false;
    #[ignore = "slow to set up: tests/run --all runs it"] drizzle_with_a_journal: "drizzle", "drizzle", Counters, true;
    #[ignore = "slow to set up: tests/run --all runs it"] drizzle_with_folders: "drizzle-1", "drizzle", Times, false;
    #[ignore = "slow to set up: tests/run --all runs it"] kysely: "kysely", "kysely", Counters, true;
    #[ignore = "slow to set up: tests/run --all runs it"] laravel: "laravel", "laravel", Times, false;
    #[ignore = "slow to set up: tests/run --all runs it"] postgrator: "postgrator", "postgrator", Counters, true;
    #[ignore = "slow to set up: tests/run --all runs it"] prisma: "prisma", "prisma", Times, false;
    #[ignore = "slow to set up: tests/run --all runs it"] rails: "rails", "rails", Times, true;
    #[ignore = "slow to set up: tests/run --all runs it"] supabase: "supabase", "supabase", Times, true;
    #[ignore = "slow to set up: tests/run --all runs it"] typeorm: "typeorm", "typeorm", Times, false;
}
