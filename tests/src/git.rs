//! A bare repository, and clones that push to it with the real `git`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Grant, Ran, Run, Running, Sandbox, eventually, program};

pub struct Remote {
    pub sandbox: Sandbox,
    pub path: PathBuf,
}

impl Remote {
    /// `shop.git`, with one commit on `main` and no fence.
    pub fn plain(init_options: &[&str]) -> Self {
        let sandbox = Sandbox::default();
        sandbox
            .command("git")
            .args(["init", "--quiet", "--bare", "shop.git"])
            .args(init_options)
            .run()
            .ok();
        let remote = Self { path: sandbox.path("shop.git"), sandbox };
        let first = r#"git update-ref refs/heads/main "$(git commit-tree -m start "$(git mktree </dev/null)")""#;
        remote.sandbox.shell(first).current_dir(&remote.path).run().ok();
        remote
    }

    pub fn fenced(options: &[&str]) -> Self {
        let remote = Self::plain(&[]);
        remote.admin("install", options).ok();
        remote
    }

    pub fn admin(&self, command: &str, arguments: &[&str]) -> Ran {
        self.sandbox
            .command(program("fence-hook"))
            .args([command, "--bare", "shop.git"])
            .args(arguments)
            .run()
    }

    pub fn git(&self, arguments: &[&str]) -> Ran {
        self.sandbox.command("git").arg("--git-dir").arg(&self.path).args(arguments).run()
    }

    pub fn tip(&self, name: &str) -> Option<String> {
        let ran = self.git(&["rev-parse", "--quiet", "--verify", name]);
        ran.is_ok().then(|| ran.ok())
    }

    /// `resource=token`, in order of name.
    pub fn marks(&self) -> Vec<String> {
        marks_in(&self.admin("status", &["--json"]))
    }

    pub fn clone_as(&self, name: &str) -> Clone {
        Clone::of(&self.sandbox, self.path.to_str().unwrap(), name)
    }

    pub fn hook(&self, name: &str, body: &str) {
        self.sandbox.script(self.path.join("hooks").join(name), body);
    }

    /// Starts a push, and holds it between pre-receive and the locking of `at_ref`.
    pub fn stall(&self, push: &mut Command, at_ref: &str) -> Stalled {
        self.hook(
            "update",
            r#"[ "$1" = "$STALL_AT" ] || exit 0
               touch "$HOME/stalled"
               while [ -e "$HOME/stalled" ]; do sleep 0.02; done"#,
        );
        let mut push = push.env("STALL_AT", at_ref).start();
        let flag = self.sandbox.path("stalled");
        if !eventually("the push stalls", || {
            (flag.exists() || push.has_exited()).then(|| flag.exists())
        }) {
            panic!("the push did not get as far as stalling:\n{}", push.finish());
        }
        Stalled { push, flag }
    }
}

/// The marks in the output of `fence-hook status --json`.
pub fn marks_in(status: &Ran) -> Vec<String> {
    let marks = status.json()["marks"].as_array().unwrap_or_else(|| panic!("{status}")).clone();
    marks
        .iter()
        .map(|mark| format!("{}={}", mark["resource"].as_str().unwrap(), mark["token"]))
        .collect()
}

pub struct Stalled {
    push: Running,
    flag: PathBuf,
}

impl Stalled {
    pub fn resume(self) -> Ran {
        std::fs::remove_file(&self.flag).unwrap();
        self.push.finish()
    }
}

/// What a push presents.
pub trait Presents {
    fn push_options(&self) -> Vec<String>;
}

/// No token.
impl Presents for () {
    fn push_options(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Presents for u64 {
    fn push_options(&self) -> Vec<String> {
        vec![format!("fence={self}")]
    }
}

impl Presents for &Grant {
    fn push_options(&self) -> Vec<String> {
        vec![format!("fence={}", self.token), format!("fence-proof={}", self.proof)]
    }
}

pub struct Clone {
    pub sandbox: Sandbox,
    pub path: PathBuf,
}

impl Clone {
    pub fn of(sandbox: &Sandbox, url: &str, name: &str) -> Self {
        sandbox.command("git").args(["clone", "--quiet", url, name]).run().ok();
        Self { sandbox: sandbox.clone(), path: sandbox.path(name) }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut git = self.sandbox.command("git");
        git.current_dir(&self.path).args(arguments);
        git
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.command(arguments).run().ok()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sandbox.shell(script).current_dir(&self.path).run().ok()
    }

    /// Commits something new to `file`, and gives the commit's id.
    pub fn commit(&self, file: &str) -> String {
        static EDITS: AtomicU64 = AtomicU64::new(0);
        self.sandbox.write(
            self.path.join(file),
            format!("edit {}\n", EDITS.fetch_add(1, Ordering::Relaxed)),
        );
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", file]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn push_command(&self, presents: impl Presents, arguments: &[&str]) -> Command {
        let mut push = self.command(&["push", "origin"]);
        push.args(presents.push_options().iter().flat_map(|option| ["-o", option])).args(arguments);
        push
    }

    pub fn push(&self, presents: impl Presents, arguments: &[&str]) -> Ran {
        self.push_command(presents, arguments).run()
    }

    /// Force-pushes a new commit to a branch.
    pub fn write(&self, presents: impl Presents, branch: &str) -> Ran {
        self.commit("notes.txt");
        self.push(presents, &["--force", &format!("HEAD:refs/heads/{branch}")])
    }
}

/// The major and minor version of the git on `PATH`.
pub fn version() -> (u32, u32) {
    let text = Command::new("git").arg("--version").run().ok();
    let mut numbers = text.split([' ', '.']).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap())
}
