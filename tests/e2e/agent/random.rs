//! Seeded random work by three work trees, their sessions and a person, judged in both directions by
//! an oracle that reads the remote with plain git.
//!
//! Every edit appends a line that no other has, and that names its writer. So the lines in a history are
//! its content, and everyone's edits to one file conflict. `FENCE_SEED` and `FENCE_STEPS` make other runs.

use std::collections::{BTreeMap, BTreeSet};

use fence_tests::Ran;
use fence_tests::agent::review_id;

use super::scene::Scene;

const TREES: [&str; 3] = ["a", "linked", "b"];
const BRANCHES: [&str; 3] = ["x", "y", "main"];
const FILES: [&str; 4] = ["a.lock", "a.lock", "list", "notes"];

type Lines = BTreeSet<String>;

fn lines_in(text: &str) -> Lines {
    let words = text.split_whitespace().map(|word| word.trim_start_matches(['+', '-']));
    words.filter(|word| word.starts_with("line:")).map(str::to_owned).collect()
}

/// Asks git about the remote's objects and the agents', which it borrows.
struct Oracle<'a>(&'a Scene);

impl Oracle<'_> {
    fn git(&self, words: &str) -> String {
        let script = format!(
            "GIT_ALTERNATE_OBJECT_DIRECTORIES=$HOME/a/.git/objects:$HOME/b/.git/objects git {words} || true"
        );
        self.0.play("shop.git", "oracle", &script).ok()
    }

    fn at(&self, commit: &str, path: &str) -> Lines {
        lines_in(&self.git(&format!("grep -h line: {commit} -- {path}")))
    }

    fn in_history(&self, commits: &str, path: &str) -> Lines {
        lines_in(&self.git(&format!("log -m -p --full-history --format= {commits} -- {path}")))
    }

    /// The lines that a history has had, and has taken out again.
    fn removed(&self, commit: &str, path: &str) -> Lines {
        &self.in_history(commit, path) - &self.at(commit, path)
    }

    /// Whether `tree` may move a branch from `old` to `new` beyond all doubt.
    fn is_harmless(
        &self,
        tree: &str,
        is_trunk: bool,
        version: u8,
        (old, new): (&str, &str),
    ) -> bool {
        let dropped = format!("{old} --not {new} {}", if is_trunk { "" } else { "main" });
        let committers = self.git(&format!("log --format=%cn {dropped}"));
        let is_all_own = committers.lines().all(|name| name == tree)
            && lines_in(&self.git(&format!("log -p -U0 --format= {dropped}")))
                .iter()
                .all(|line| is_by(line, tree));
        if is_trunk {
            // A session may be another agent in the same work tree, so a rewind is never beyond doubt.
            return committers.is_empty()
                || (version == 1 && is_all_own && self.at(old, ".").is_subset(&self.at(new, ".")));
        }
        is_all_own
            || (self.in_history(old, ".").is_subset(&self.at(new, "."))
                && self.removed(old, ".").is_empty())
    }
}

fn is_by(line: &str, writer: &str) -> bool {
    line.split(':').nth(1) == Some(writer)
}

struct World {
    scene: Scene,
    version: u8,
    random: fastrand::Rng,
    edits: usize,
    sessions: BTreeMap<&'static str, usize>,
    /// For each work tree, the lines that it had before it when it wrote, or was shown in a diff.
    seen: BTreeMap<&'static str, Lines>,
    /// The work trees whose grant is paused, and whether anyone has asked for anything since.
    paused: BTreeMap<&'static str, bool>,
    tally: BTreeMap<&'static str, usize>,
}

impl World {
    fn new(version: u8, has_a_hook: bool, seed: u64) -> Self {
        let rules = format!("version = {version}\nguard-history = true\nguard-path = [\"a.lock\"]");
        let scene = Scene::new(&rules, has_a_hook);
        scene
            .person("put notes start; git push -q origin main main:refs/heads/x main:refs/heads/y");
        scene.a("git fetch -q; git worktree add -q --detach ../linked").ok();
        let (sessions, seen, paused, tally) = Default::default();
        let world = Self {
            scene,
            version,
            random: fastrand::Rng::with_seed(seed),
            edits: 0,
            sessions,
            seen,
            paused,
            tally,
        };
        for tree in TREES {
            world.run(tree, &format!("on {tree}-x x")).ok();
        }
        world
    }

    fn run(&self, tree: &str, script: &str) -> Ran {
        let holder = format!("{tree}-{}", self.sessions.get(tree).unwrap_or(&0));
        let ran = self.scene.play(
            tree,
            &holder,
            &format!("export GIT_AUTHOR_NAME={tree} GIT_COMMITTER_NAME={tree}; {script}"),
        );
        println!(
            "{holder}: {script}\n{}",
            ran.to_string().lines().take(12).collect::<Vec<_>>().join("\n")
        );
        ran
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn edit(&mut self, writer: &str) -> String {
        self.edits += 1;
        let edits = self.edits;
        format!("put {} line:{writer}:{edits}", self.pick(&FILES))
    }

    fn step(&mut self) {
        let (tree, other) = (self.pick(&TREES), self.pick(&BRANCHES));
        let local = self.run(tree, "git branch --show-current").ok();
        let branch = local.split_once('-').unwrap().1;
        let side = self.pick(&["-X ours", "-X theirs", ""]);
        let attempt = |kind: &str, words: &str| {
            format!(
                "git fetch -q; git {kind} -q {side} {words} >/dev/null 2>&1 || git {kind} --abort"
            )
        };
        let script = match self.random.usize(..20) {
            0..=5 => self.edit(tree),
            6 => self.edit(tree) + "; git reset -q --soft HEAD~; git commit -q --amend --no-edit",
            7 => "git reset -q --soft $(git merge-base HEAD origin/main); git commit -qm Squashed || true".to_owned(),
            8 => "git grep -q line: HEAD~ && git reset -q --hard HEAD~ || true".to_owned(),
            9 => attempt("rebase", "origin/main"),
            10 => attempt("rebase", &format!("origin/{branch}")),
            11 => attempt("merge", &format!("origin/{other}")),
            12 => attempt("merge", &format!("origin/{branch}")),
            13 | 14 => format!("on {tree}-{other} {other}"),
            15 => {
                self.run(tree, "git fence release").ok();
                self.paused.remove(tree);
                *self.sessions.entry(tree).or_default() += 1;
                return;
            }
            16 => {
                self.acquire(tree, branch);
                self.run(tree, "git fence release --resumable").ok();
                self.paused.insert(tree, false);
                return;
            }
            17 => return self.as_the_person(other, &format!("git merge -q --no-edit origin/{} >/dev/null || git merge --abort", if other == "main" { "x" } else { "main" })),
            _ => {
                let edit = self.edit("person");
                return self.as_the_person(other, &edit);
            }
        };
        if script.starts_with("put") {
            let before = lines_in(&self.run(tree, "cat a.lock").ok());
            self.seen.entry(tree).or_default().extend(before);
        }
        self.run(tree, &script).ok();
        if self.random.u8(..3) > 0 {
            self.push(tree);
        }
    }

    fn as_the_person(&self, branch: &str, script: &str) {
        self.run(
            "person",
            &format!(
                "export USER=person; on {branch} {branch}; {script}; git push -q origin {branch}"
            ),
        )
        .ok();
    }

    fn acquire(&mut self, tree: &'static str, branch: &str) {
        self.paused.values_mut().for_each(|is_overtaken| *is_overtaken = true);
        self.paused.remove(tree);
        let command = format!("git fence acquire a.lock refs/heads/{branch} --no-branch");
        self.run(tree, &format!("{command} >/dev/null 2>&1 || {command} >/dev/null")).ok();
    }

    fn push(&mut self, tree: &'static str) {
        let state = self.run(tree, "git branch --show-current; git rev-parse HEAD").ok();
        let (local, new) = state.split_once('\n').unwrap();
        let branch = local.split_once('-').unwrap().1;
        let old = self.scene.team.remote.tip(branch).unwrap();
        let oracle = Oracle(&self.scene);
        let is_harmless = oracle.is_harmless(tree, branch == "main", self.version, (&old, new));
        let acknowledged = oracle.at(&old, ".");
        let known_removals: Lines =
            BRANCHES.iter().flat_map(|name| oracle.removed(name, "a.lock")).collect();
        let overwritten = &oracle.removed(new, "a.lock") - &known_removals;

        // A push resumes a grant that nobody has taken. One that is lost stays so until an acquire.
        let was_overtaken = self.paused.get(tree) == Some(&true);
        self.paused.retain(|name, _| *name != tree || was_overtaken);
        self.paused.values_mut().for_each(|is_overtaken| *is_overtaken = true);
        let command = format!("git fence push --acquire origin {local}:{branch}");
        let mut ran = self.run(tree, &command);
        if ran.stderr.starts_with("FENCED: your token") {
            assert!(was_overtaken, "FENCED, though nobody took anything:\n{ran}");
            *self.tally.entry("overtaken").or_default() += 1;
            self.acquire(tree, branch);
            ran = self.run(tree, &command);
        }
        if let Some(id) = review_id(&ran) {
            let rest = ran
                .stderr
                .lines()
                .filter_map(|line| line.split_once("To read ")?.1.split_once(": "));
            let more: String = rest.map(|(_, command)| self.run(tree, command).ok()).collect();
            self.seen.entry(tree).or_default().extend(lines_in(&format!("{ran} {more}")));
            *self.tally.entry("reviewed").or_default() += 1;
            ran = self.run(tree, &format!("git fence reviewed {id}; {command}"));
        }
        self.run(tree, "git fence release").ok();

        let oracle = Oracle(&self.scene);
        let outcome = match ran.code {
            Some(0) => {
                let lost = &acknowledged - &oracle.in_history("--branches", ".");
                assert!(
                    lost.iter().all(|line| is_by(line, tree)),
                    "acknowledged content is lost: {lost:?}"
                );
                let unseen = &overwritten - self.seen.entry(tree).or_default();
                assert!(
                    unseen.iter().all(|line| is_by(line, tree)),
                    "unseen edits are overwritten: {unseen:?}"
                );
                if oracle.git(&format!("rev-list {old} --not {new}")).is_empty() {
                    "landed"
                } else {
                    "rewrote"
                }
            }
            Some(3) if is_harmless => panic!("a push that would lose nothing is FENCED:\n{ran}"),
            Some(3) => "fenced",
            Some(8) if ran.stderr.contains("that you lack") => "behind",
            _ => panic!("no push should end like this:\n{ran}"),
        };
        assert_eq!(
            self.scene.team.remote.tip(branch).unwrap(),
            if ran.is_ok() { new } else { &old }
        );
        *self.tally.entry(outcome).or_default() += 1;
        if !ran.is_ok() && self.random.bool() {
            self.run(tree, &format!("on {local} {branch}")).ok();
        }
    }
}

fn work_at_random(version: u8, has_a_hook: bool) {
    let setting =
        |name: &str, usual: u64| std::env::var(name).map_or(usual, |given| given.parse().unwrap());
    let seed = setting("FENCE_SEED", 1) * 10 + u64::from(version) * 2 + u64::from(has_a_hook);
    let mut world = World::new(version, has_a_hook, seed);
    (0..setting("FENCE_STEPS", 120)).for_each(|_| world.step());
    println!("tally: {:?}", world.tally);
    for outcome in ["landed", "rewrote", "fenced", "reviewed"] {
        assert!(world.tally.contains_key(outcome), "no push was {outcome}: {:?}", world.tally);
    }
}

#[test]
fn with_no_hook_nothing_is_lost_and_nothing_harmless_is_fenced() {
    work_at_random(1, false);
    work_at_random(2, false);
}

#[test]
fn with_a_hook_nothing_is_lost_and_nothing_harmless_is_fenced() {
    work_at_random(1, true);
    work_at_random(2, true);
}
