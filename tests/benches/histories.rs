//! Large repositories, made by `git fast-import`.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use fence_tests::{Clone, Remote, Run};

use crate::report::megabytes;

pub const HOUR: u64 = 3600;

/// A history, as input for `git fast-import`.
#[derive(Default)]
pub struct Stream {
    text: String,
    commits: usize,
}

impl Stream {
    /// Gives the commit's mark, by which it can be a parent.
    pub fn commit(&mut self, branch: &str, age: u64, parents: &[usize]) -> usize {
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

    pub fn file(&mut self, path: &str, content: &str) {
        writeln!(self.text, "M 644 inline {path}\ndata {}\n{content}", content.len()).unwrap();
    }

    pub fn branch(&mut self, name: &str, mark: usize) {
        writeln!(self.text, "reset refs/heads/{name}\nfrom :{mark}").unwrap();
    }

    /// The first commit, with a rules file and something under the usual paths.
    pub fn start(&mut self, rules: &str, age: u64) -> usize {
        let mark = self.commit("main", age, &[]);
        self.file(".git-fence.toml", rules);
        for path in ["db/migrations/0_start.sql", "web/package-lock.json", "alembic/versions/a.py"]
        {
            self.file(path, path);
        }
        mark
    }

    /// Gives `first` this history, packed and with no commit-graph, and the others a copy.
    pub fn load_into(&self, first: &Remote, others: &[&Remote]) {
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

pub fn clone_of_main(remote: &Remote) -> Clone {
    remote.sandbox.shell("git clone -q --single-branch shop.git a").run().ok();
    Clone { sandbox: remote.sandbox.clone(), path: remote.sandbox.path("a") }
}

pub fn with_no_hook() -> Remote {
    let remote = Remote::plain(&[]);
    remote.git(&["config", "receive.advertisePushOptions", "true"]).ok();
    remote
}

/// The fence runs the hook that was there before it when it has done its work, as its child.
pub fn peak_memory(remote: &Remote, push: impl FnOnce()) -> String {
    remote.admin("install", &["--uninstall"]).ok();
    remote.hook("pre-receive", r#"awk '/VmHWM/ {print $2}' /proc/$PPID/status >"$HOME/peak""#);
    remote.admin("install", &["--repo-rules"]).ok();
    push();
    megabytes(remote.sandbox.read("peak").trim().parse().unwrap())
}

/// `main` has 2,000 commits over two years, and each is the squash of a branch that nobody deleted.
/// The open branches each add a migration. Of the rest, half are merged and half abandoned.
/// `migration` gives the path and the text for a number, and the number of its parent.
pub fn many_branches(
    rules: &str,
    [branches, open, migrations]: [usize; 3],
    migration: impl Fn(usize, usize) -> (String, String),
) -> Stream {
    const COMMITS: usize = 2000;
    let age_of = |commit: usize| (COMMITS - commit) as u64 * 9 * HOUR + HOUR;
    let mut stream = Stream::default();
    let mut trunk = vec![stream.start(rules, age_of(0))];
    let per_commit = migrations / COMMITS;
    for commit in 1..=COMMITS {
        let mut mark = 0;
        let squashed = (branches > open).then(|| format!("squashed/{commit}"));
        for branch in squashed.as_deref().into_iter().chain(["main"]) {
            mark = stream.commit(branch, age_of(commit), &[trunk[commit - 1]]);
            for number in (commit - 1) * per_commit..commit * per_commit {
                let (path, text) = migration(number + 1, number);
                stream.file(&path, &text);
            }
        }
        trunk.push(mark);
    }
    for number in 0..open {
        stream.commit(&format!("open/{number}"), HOUR, &[trunk[COMMITS - number % 30]]);
        let (path, text) =
            migration(migrations + 1 + number, migrations - number % 30 * per_commit);
        stream.file(&path, &text);
    }
    for number in 0..branches.saturating_sub(open + COMMITS) {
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
