//! Unique and Serial on random histories, against their tables worked out slowly on plain maps.

use std::collections::{BTreeMap, BTreeSet};

use gix::ObjectId;

use super::world::{Files, NOW, World, rules, seeds};
use crate::Pusher;

const IDLE_SECONDS: i64 = 14 * 24 * 3600;
const NUMBERS: &str = "db/";
const SERIAL: &str = "lock/";

/// What a file held before, and holds after.
type Changes = BTreeMap<String, (Option<String>, Option<String>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Passes,
    Warns,
    Refuses,
}

struct Oracle<'a> {
    world: &'a World,
    name: &'a str,
    old: Option<ObjectId>,
    new: ObjectId,
    pusher: Pusher,
}

fn number(file: &str) -> Option<&str> {
    Some(file.strip_prefix(NUMBERS)?.split_once('_')?.0)
}

fn most_with_one_number(files: &Files) -> usize {
    let count = |wanted: &str| files.keys().filter(|file| number(file) == Some(wanted)).count();
    files.keys().filter_map(|file| number(file)).map(count).max().unwrap_or(0)
}

fn diff(world: &World, before: ObjectId, after: ObjectId, path: &str) -> Changes {
    let (before, after) = (world.files(before), world.files(after));
    let names = before.keys().chain(after.keys()).filter(|name| name.starts_with(path));
    let all =
        names.map(|name| (name.clone(), (before.get(name).cloned(), after.get(name).cloned())));
    all.filter(|(_, (before, after))| before != after).collect()
}

fn own(world: &World, tip: Option<ObjectId>, path: &str) -> Changes {
    let Some(tip) = tip else { return Changes::new() };
    let bases = world.merge_bases(tip, &[world.main()]);
    let mut changes = diff(world, bases[0], tip, path);
    changes.retain(|file, (_, ours)| {
        bases
            .iter()
            .chain([&world.main()])
            .all(|other| world.files(*other).get(file) != ours.as_ref())
    });
    changes
}

fn unmerged(world: &World, tip: Option<ObjectId>, path: &str) -> Changes {
    let since = &world.ancestors(&[world.main()]) - &world.ancestors(tip.as_slice());
    let mut changes = own(world, tip, path);
    changes.retain(|file, (_, ours)| {
        let has_it = |commit: &ObjectId| world.files(*commit).get(file) == ours.as_ref();
        !since
            .iter()
            .any(|commit| has_it(commit) && !world.commits[commit].parents.iter().any(has_it))
    });
    changes
}

fn has_all(changes: &Changes, wanted: &Changes) -> bool {
    wanted
        .iter()
        .all(|(file, (_, after))| changes.get(file).is_some_and(|(_, theirs)| theirs == after))
}

impl Oracle<'_> {
    fn others(&self) -> Vec<ObjectId> {
        self.world
            .branches
            .iter()
            .filter(|(name, _)| *name != "main")
            .map(|(_, tip)| *tip)
            .collect()
    }

    fn is_recent(&self, tip: &ObjectId) -> bool {
        self.world.commits[tip].time >= NOW - IDLE_SECONDS
    }

    fn rivals(&self) -> Vec<ObjectId> {
        let others =
            self.world.branches.iter().filter(|(name, _)| *name != "main" && *name != self.name);
        others.map(|(_, tip)| *tip).filter(|tip| self.is_recent(tip)).collect()
    }

    fn objects(&self) -> Verdict {
        if self.pusher.needs_tokens() { Verdict::Refuses } else { Verdict::Warns }
    }

    fn unique(&self) -> (Verdict, &'static str) {
        let world = self.world;
        let (main, new) = (world.files(world.main()), world.files(self.new));
        let count = |files: &Files, file: &str| {
            files.keys().filter(|other| number(other) == number(file)).count()
        };
        let mut changes = diff(world, world.main(), self.new, NUMBERS);
        if self.name == "main" {
            if changes.keys().any(|file| count(new, file) > count(main, file).max(1)) {
                return (Verdict::Refuses, "twice on the trunk");
            }
        } else {
            let had = own(world, self.old, NUMBERS);
            changes = unmerged(world, Some(self.new), NUMBERS);
            changes.retain(|file, change| had.get(file) != Some(change));
        }
        let mut sources = world.merge_bases(self.new, &self.others());
        sources.extend(self.others().into_iter().filter(|tip| self.is_recent(tip)));
        sources.retain(|source| Some(*source) != self.old);
        let mut taken: BTreeSet<String> = new.keys().cloned().collect();
        taken.extend(main.keys().filter(|file| !changes.contains_key(*file)).cloned());
        for rival in self.rivals() {
            let added = unmerged(world, Some(rival), NUMBERS).into_iter();
            taken.extend(
                added
                    .filter(|(file, (_, after))| after.is_some() && !main.contains_key(file))
                    .map(|(file, _)| file),
            );
        }
        let mut worst = (Verdict::Passes, "unique");
        for (file, change) in &changes {
            let is_added = new.contains_key(file)
                && self.old.is_none_or(|old| !world.files(old).contains_key(file));
            let is_brought_in = sources
                .iter()
                .any(|source| own(world, Some(*source), NUMBERS).get(file) == Some(change));
            if is_brought_in && !(self.name == "main" && main.contains_key(file)) {
                continue;
            } else if main.contains_key(file) {
                if self.pusher.needs_tokens() {
                    worst = worst.max((Verdict::Refuses, "edits what has landed"));
                }
            } else if is_added
                && taken.iter().any(|other| other != file && number(other) == number(file))
            {
                worst = worst.max((self.objects(), "number taken"));
            }
        }
        worst
    }

    fn serial(&self) -> (Verdict, &'static str) {
        let (world, passes) = (self.world, (Verdict::Passes, "serial"));
        let is_same = |one: ObjectId, other: ObjectId| diff(world, one, other, SERIAL).is_empty();
        let mut ours = diff(world, world.main(), self.new, SERIAL);
        if self.name != "main" {
            let (before, after) =
                (own(world, self.old, SERIAL), own(world, Some(self.new), SERIAL));
            let starts = world.merge_bases(self.new, &self.others());
            let is_inherited = |(file, change): (&String, &_)| {
                starts
                    .iter()
                    .any(|start| own(world, Some(*start), SERIAL).get(file) == Some(change))
            };
            let had = unmerged(world, self.old, SERIAL);
            ours = unmerged(world, Some(self.new), SERIAL);
            if has_all(&before, &after) && has_all(&after, &before)
                || self.old.is_none() && after.iter().all(is_inherited)
                || has_all(&had, &ours)
            {
                return passes;
            } else if !world
                .merge_bases(self.new, &[world.main()])
                .iter()
                .any(|base| is_same(*base, world.main()))
            {
                return (self.objects(), "behind the trunk");
            } else if !had.is_empty() {
                return passes;
            }
        } else if ours.is_empty() {
            return passes;
        } else if self.pusher.is_forge_made {
            let is_exact = world.branches.values().any(|tip| is_same(*tip, self.new));
            return if is_exact { passes } else { (Verdict::Refuses, "combined") };
        }
        let is_up_to_date = |tip: &ObjectId| {
            world.merge_bases(*tip, &[world.main()]).iter().any(|base| is_same(*base, world.main()))
        };
        for rival in self.rivals().into_iter().filter(is_up_to_date) {
            let theirs = unmerged(world, Some(rival), SERIAL);
            let shared = own(world, world.merge_bases(self.new, &[rival]).first().copied(), SERIAL);
            let is_lacking = |(file, (_, after)): (&String, &(_, Option<String>))| {
                world.files(self.new).get(file) != after.as_ref()
                    && shared.get(file).is_none_or(|(_, had)| had != after)
            };
            if !has_all(&shared, &ours) && !has_all(&theirs, &ours) && theirs.iter().any(is_lacking)
            {
                return (self.objects(), "beside an open branch");
            }
        }
        passes
    }
}

/// `onto` with the changes of `from`. Where both changed a file, either side may win.
fn combined(world: &World, onto: ObjectId, from: ObjectId, random: &mut fastrand::Rng) -> Files {
    let mut files = world.files(onto).clone();
    for (file, (before, after)) in diff(world, world.merge_bases(from, &[onto])[0], from, "") {
        if files.get(&file) == before.as_ref() || random.bool() {
            match after {
                Some(content) => files.insert(file, content),
                None => files.remove(&file),
            };
        }
    }
    files
}

fn random_edit(world: &mut World, parent: ObjectId, random: &mut fastrand::Rng) -> ObjectId {
    let mut files = world.files(parent).clone();
    let highest =
        files.keys().filter_map(|file| number(file)?.parse::<u32>().ok()).max().unwrap_or(0);
    let existing = random.choice(files.keys()).cloned().unwrap_or("code".into());
    let name = random.char('a'..='c');
    match random.u8(..8) {
        0..3 => {
            files.insert(format!("{NUMBERS}{}_{name}", highest + random.u32(1..3)), "new".into())
        }
        3..5 => files.insert(format!("{SERIAL}{name}"), random.u16(..).to_string()),
        5 => files.insert(existing, random.u8(..3).to_string()),
        6 => files.remove(&existing),
        _ => files.insert("code".into(), random.u16(..).to_string()),
    };
    world.commit(&[parent], files)
}

/// A branch, and where to move it.
fn random_move(world: &mut World, random: &mut fastrand::Rng) -> (String, Option<ObjectId>) {
    let (name, main) = (format!("b{}", random.u8(..5)), world.main());
    let Some(tip) = world.branches.get(&name).copied() else {
        let other = *random.choice(world.branches.values()).unwrap();
        let start = if random.bool() { main } else { other };
        let clock = world.clock;
        world.clock -= if random.u8(..6) == 0 { 2 * IDLE_SECONDS } else { 0 };
        let tip = random_edit(world, start, random);
        world.clock = clock + 1;
        return (name, Some(tip));
    };
    let (on_main, on_branch) =
        (combined(world, main, tip, random), combined(world, tip, main, random));
    match random.u8(..12) {
        0..3 => (name, Some(random_edit(world, tip, random))),
        3 => (name, Some(world.commit(&[tip, main], on_branch))),
        4 => (name, Some(world.commit(&[main], on_main))),
        5..7 => (name, None),
        7..9 => ("main".into(), Some(world.commit(&[main, tip], on_main))),
        9..11 => ("main".into(), Some(world.commit(&[main], on_main))),
        _ => ("main".into(), Some(random_edit(world, main, random))),
    }
}

#[test]
fn unique_and_serial_agree_with_a_slow_and_plain_oracle() {
    let all_rules = [rules("guard-numbers = ['db']"), rules("guard-serial = ['l*']")];
    let mut met = BTreeSet::new();
    for seed in seeds(30) {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        // With an odd seed, some updates land whatever the verdict, as if before the hook was there.
        let is_enforced = seed % 2 == 0;
        for step in 0..80 {
            let (name, new) = random_move(&mut world, &mut random);
            let is_forge_made = name == "main" && random.bool();
            let pusher = Pusher { is_agent: false, is_exempt: random.u8(..4) == 0, is_forge_made };
            let Some(new) = new else {
                world.branches.remove(&name);
                continue;
            };
            let oracle = Oracle {
                world: &world,
                name: &name,
                old: world.branches.get(&name).copied(),
                new,
                pusher,
            };
            let expected = [oracle.unique(), oracle.serial()];
            for (rules, (verdict, why)) in all_rules.iter().zip(expected) {
                let found = world.push(rules, pusher, &[(&name, Some(new))], |push| {
                    push.judge_order(pusher).unwrap()
                });
                let actual = match (found.refusals.len(), found.warnings.len()) {
                    (0, 0) => Verdict::Passes,
                    (0, _) => Verdict::Warns,
                    _ => Verdict::Refuses,
                };
                assert_eq!(actual, verdict, "seed {seed}, step {step}, {name}: {why}\n{found:?}");
                met.insert((verdict, why));
            }
            if expected.iter().all(|(verdict, _)| *verdict != Verdict::Refuses)
                || (!is_enforced && random.bool())
            {
                world.set(&name, new);
            }
            assert!(
                !is_enforced || most_with_one_number(world.files(world.main())) <= 1,
                "seed {seed}"
            );
        }
    }
    assert!(met.len() == 11 || seeds(30).count() == 1, "some rows were never met: {met:?}");
}
