//! The path rule on random histories, against its definition worked out with git's own commands.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fence_tests::{Remote, Run};

const FILES: [&str; 6] = ["db/m/1", "db/m/2", "db/m/2/deep", "db/m", "db/m2", "other"];
const COMMITS: usize = 14;

/// Merges, criss-crosses and unrelated roots, with files that turn into folders and back.
fn random_history(random: &mut fastrand::Rng) -> String {
    let mut stream = String::new();
    for commit in 1..=COMMITS {
        writeln!(
            stream,
            "commit refs/c/{commit}\nmark :{commit}\ncommitter T <t@example.com> {} +0000\ndata 0",
            1_700_000_000 + commit
        )
        .unwrap();
        for keyword in ["from", "merge"].iter().take(if commit == 1 {
            0
        } else {
            [0, 1, 1, 1, 1, 2, 2, 2][random.usize(..8)]
        }) {
            writeln!(
                stream,
                "{keyword} :{}",
                random.usize(commit.saturating_sub(4).max(1)..commit)
            )
            .unwrap();
        }
        let file = FILES[random.usize(..FILES.len())];
        match random.u8(..4) {
            0 => writeln!(stream, "D {file}"),
            _ => writeln!(
                stream,
                "M {} inline {file}\ndata 1\n{}",
                ["644", "755"][random.usize(..2)],
                random.u8(..2)
            ),
        }
        .unwrap();
    }
    stream
}

#[test]
fn the_hook_agrees_with_git() {
    let mut verdicts = BTreeSet::new();
    for seed in std::env::var("FENCE_SEED")
        .map_or(0..4, |seed| seed.parse().map(|seed| seed..seed + 1).unwrap())
    {
        let (remote, mut random) =
            (Remote::fenced(&["--guard-path", "db/m"]), fastrand::Rng::with_seed(seed));
        remote
            .sandbox
            .shell("git -C shop.git fast-import --quiet")
            .feed(random_history(&mut random))
            .ok();
        let ids: Vec<String> =
            (1..=COMMITS).map(|commit| remote.tip(&format!("refs/c/{commit}")).unwrap()).collect();
        let trunk = &ids[random.usize(COMMITS / 2..COMMITS)];
        remote.git(&["update-ref", "refs/heads/main", trunk]).ok();
        let entries = |id: &str| -> BTreeMap<String, String> {
            let listed = remote.git(&["ls-tree", "-r", id, "--", "db/m"]).ok();
            listed
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .map(|(entry, name)| (name.into(), entry.into()))
                .collect()
        };
        // Each is a file, what it was at the newest merge base, and what it is now.
        let own_changes = |id: &String| -> Vec<(&str, [Option<String>; 2])> {
            let bases = remote.git(&["merge-base", "--all", id, trunk]).stdout;
            let newest_first = ids.iter().rev().filter(|id| bases.contains(*id));
            let mut theirs: Vec<_> = newest_first.map(|id| entries(id)).collect();
            theirs
                .extend(theirs.is_empty().then(BTreeMap::new).into_iter().chain([entries(trunk)]));
            let ours = entries(id);
            let differs =
                |name: &&str| theirs.iter().all(|other| other.get(*name) != ours.get(*name));
            FILES
                .into_iter()
                .filter(differs)
                .map(|name| (name, [&theirs[0], &ours].map(|side| side.get(name).cloned())))
                .collect()
        };
        let mut tips: Vec<_> = ids.iter().map(|id| (id.clone(), own_changes(id))).collect();
        tips.push(("0".repeat(40), Vec::new()));
        for _ in 0..40 {
            let ((old, before), (new, after)) =
                (&tips[random.usize(..=COMMITS)], &tips[random.usize(..COMMITS)]);
            let mut hook = remote.sandbox.command(remote.path.join("hooks/pre-receive"));
            let ran = hook.current_dir(&remote.path).feed(format!("{old} {new} refs/heads/x\n"));
            assert_eq!(
                ran.code,
                Some(if before == after { 0 } else { 6 }),
                "seed {seed}: {before:?} to {after:?}\n{ran}"
            );
            verdicts.insert(ran.code);
        }
    }
    assert_eq!(verdicts.len(), 2);
}
