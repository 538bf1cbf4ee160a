//! What the rules on content add to a push.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use fence_tests::{Clone, Remote, Run};

use crate::pushes::with_no_op_hooks;
use crate::report::{compare, megabytes, time};

const RULES_FILE: &str = r#"version = 1
guard-history = true
guard-ref = ["agents/*"]
guard-path = ["db/migrations", "**/package-lock.json"]
guard-numbers = ["db/migrations"]
guard-serial = ["alembic/versions"]
"#;
const HOUR: u64 = 3600;

/// A history, as input for `git fast-import`.
#[derive(Default)]
struct Stream {
    text: String,
    commits: usize,
}

impl Stream {
    /// Gives the commit's mark, by which it can be a parent.
    fn commit(&mut self, branch: &str, age: u64, parents: &[usize]) -> usize {
        let date = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - age;
        self.commits += 1;
        let mark = self.commits;
        let header =
            format!("commit refs/heads/{branch}\nmark :{mark}\ncommitter T <t@example.com>");
        writeln!(self.text, "{header} {date} +0000\ndata {}\n{mark}", mark.to_string().len())
            .unwrap();
        for (word, parent) in ["from", "merge"].iter().zip(parents) {
            writeln!(self.text, "{word} :{parent}").unwrap();
        }
        mark
    }

    fn file(&mut self, path: &str, content: &str) {
        writeln!(self.text, "M 644 inline {path}\ndata {}\n{content}", content.len()).unwrap();
    }

    fn branch(&mut self, name: &str, mark: usize) {
        writeln!(self.text, "reset refs/heads/{name}\nfrom :{mark}").unwrap();
    }

    /// The first commit, with the rules file and something under each path that it names.
    fn start(&mut self, age: u64) -> usize {
        let mark = self.commit("main", age, &[]);
        self.file(".git-fence.toml", RULES_FILE);
        for path in ["db/migrations/0_start.sql", "web/package-lock.json", "alembic/versions/a.py"]
        {
            self.file(path, path);
        }
        mark
    }

    /// Gives `first` this history, packed and with no commit-graph, and the others a copy.
    fn load_into(&self, first: &Remote, others: &[&Remote]) {
        let import =
            "cd shop.git; git fast-import --quiet --force; git repack -qad; git pack-refs --all";
        first.sandbox.shell(import).feed(&self.text).ok();
        for other in others {
            let copy = format!(
                "cp -a {0}/objects {0}/packed-refs shop.git; rm shop.git/refs/heads/main; sync",
                first.path.display()
            );
            other.sandbox.shell(&copy).run().ok();
        }
    }
}

fn clone_of_main(remote: &Remote) -> Clone {
    remote.sandbox.shell("git clone -q --single-branch shop.git a").run().ok();
    Clone { sandbox: remote.sandbox.clone(), path: remote.sandbox.path("a") }
}

fn with_no_hook() -> Remote {
    let remote = Remote::plain(&[]);
    remote.git(&["config", "receive.advertisePushOptions", "true"]).ok();
    remote
}

/// The fence runs the hook that was there before it when it has done its work, as its child.
fn peak_memory(remote: &Remote, push: impl FnOnce()) -> String {
    remote.admin("install", &["--uninstall"]).ok();
    remote.hook("pre-receive", r#"awk '/VmHWM/ {print $2}' /proc/$PPID/status >"$HOME/peak""#);
    remote.admin("install", &["--repo-rules"]).ok();
    push();
    megabytes(remote.sandbox.read("peak").trim().parse().unwrap())
}

pub fn every_rule(_: usize) {
    let options = ["--repo-rules", "--agent-merges", "--agent-user", "*"];
    let remotes = [with_no_op_hooks(), Remote::fenced(&options), Remote::fenced(&options)];
    let mut stream = Stream::default();
    stream.start(HOUR);
    (1..100).for_each(|number| stream.file(&format!("db/migrations/{number}_a.sql"), "a"));
    stream.load_into(&remotes[0], &[&remotes[1], &remotes[2]]);
    let clones = remotes.each_ref().map(clone_of_main);
    let names = ["/bin/true", "every rule, with no token", "every rule, with a new token"];
    compare(&names, 300, |variant, round| {
        let (clone, push) = (&clones[variant], ["--quiet", "HEAD:refs/heads/x"]);
        clone.commit("src/file");
        match variant {
            1 => time(&mut clone.push_command((), &push)),
            _ => time(&mut clone.push_command(round as u64 + 1, &push)),
        }
    });
}

/// `main` has 2,000 commits over two years, and each is the squash of a branch that nobody deleted.
/// The open branches each add a migration. Of the rest, half are merged and half abandoned.
fn many_branches(branches: usize, open: usize, migrations: usize) -> Stream {
    const COMMITS: usize = 2000;
    let age_of = |commit: usize| (COMMITS - commit) as u64 * 9 * HOUR + HOUR;
    let mut stream = Stream::default();
    let mut trunk = vec![stream.start(age_of(0))];
    let per_commit = migrations / COMMITS;
    for commit in 1..=COMMITS {
        let mut mark = 0;
        for branch in [&format!("squashed/{commit}"), "main"] {
            mark = stream.commit(branch, age_of(commit), &[trunk[commit - 1]]);
            for number in (commit - 1) * per_commit..commit * per_commit {
                stream.file(
                    &format!("db/migrations/{:06}_change.sql", number + 1),
                    &number.to_string(),
                );
            }
        }
        trunk.push(mark);
    }
    for number in 0..open {
        stream.commit(&format!("open/{number}"), HOUR, &[trunk[COMMITS - number % 30]]);
        stream.file(&format!("db/migrations/{:06}_open.sql", migrations + 1 + number), "open");
    }
    for number in 0..branches - open - COMMITS {
        let commit = number * 7919 % COMMITS;
        if number % 2 == 0 {
            stream.branch(&format!("merged/{number}"), trunk[commit]);
        } else {
            stream.commit(&format!("abandoned/{number}"), age_of(commit), &[trunk[commit]]);
            stream.file("src/file", &number.to_string());
        }
    }
    stream
}

pub fn a_migration_among_many_branches(scale: usize) {
    let (branches, open, migrations) = (5000 * scale, 200 * scale, 2000 * scale);
    println!("{branches} branches, {open} of them open, and {migrations} migrations");
    let remotes = [with_no_hook(), Remote::fenced(&["--repo-rules"])];
    many_branches(branches, open, migrations).load_into(&remotes[0], &[&remotes[1]]);
    let clones = remotes.each_ref().map(clone_of_main);
    let push = |variant: usize, round: usize| {
        let number = migrations + open + 1 + round;
        clones[variant].git(&["checkout", "--quiet", "-b", &format!("new{round}"), "origin/main"]);
        clones[variant].commit(&format!("db/migrations/{number:06}_new.sql"));
        time(&mut clones[variant].push_command(round as u64 + 1, &["--quiet", "HEAD"]))
    };
    compare(&["no hook", "fenced"], 21, push);
    println!("peak memory of pre-receive: {}", peak_memory(&remotes[1], || _ = push(1, 21)));
    clones[1].commit(&format!("db/migrations/{:06}_taken.sql", migrations + 1));
    clones[1].push(99, &["HEAD"]).refused("BEHIND");
}

/// It has the shape of git's own: topics of three commits, each begun some way back and then merged.
fn long_history(commits: usize) -> Stream {
    let topics = commits / 4;
    let mut stream = Stream::default();
    let mut trunk = vec![stream.start(topics as u64 * HOUR + HOUR)];
    for topic in 0..topics {
        let age = (topics - topic) as u64 * HOUR;
        let path = if topic % 10 == 0 {
            format!("db/migrations/{}_a.sql", topic / 10 % 200 + 1)
        } else {
            format!("src/d{}/f{}", topic % 40, topic / 40 % 25)
        };
        let mut tip = trunk[topic - topic.min(topic * 7919 % 100)];
        for step in 0..3 {
            tip = stream.commit("topic", age - step, &[tip]);
            stream.file(&path, &format!("{topic} {step}"));
        }
        trunk.push(stream.commit("main", age - 3, &[trunk[topic], tip]));
        stream.file(&path, &format!("{topic} 2"));
    }
    stream
}

pub fn branches_at_old_commits(_: usize) {
    let remotes = [with_no_hook(), Remote::fenced(&["--repo-rules"]), with_no_op_hooks()];
    long_history(82_000).load_into(&remotes[0], &[&remotes[1], &remotes[2]]);
    let clones = remotes.each_ref().map(clone_of_main);
    let commits = clones[0].git(&["rev-list", "main"]);
    let commits: Vec<&str> = commits.lines().collect();
    println!("{} commits, with no commit-graph", commits.len());
    for count in [20, 200] {
        let names =
            ["no hook", "fenced", "/bin/true"].map(|name| format!("{count} branches, {name}"));
        compare(&names.each_ref().map(String::as_str), 7, |variant, round| {
            let spread = commits.iter().rev().skip(100 + round).step_by(commits.len() / count);
            let refs: Vec<String> = spread
                .enumerate()
                .map(|(n, commit)| format!("{commit}:refs/heads/old/{n}"))
                .collect();
            let took = time(clones[variant].push_command((), &["--quiet"]).args(refs));
            let delete = "git for-each-ref --format='delete %(refname)' refs/heads/old | git update-ref --stdin";
            remotes[variant].sandbox.shell(delete).current_dir(&remotes[variant].path).run().ok();
            took
        });
    }
    let oldest = format!("{}:refs/heads/oldest", commits[commits.len() - 100]);
    println!(
        "peak memory of pre-receive: {}",
        peak_memory(&remotes[1], || drop(clones[1].push((), &[&oldest]).ok()))
    );
}
