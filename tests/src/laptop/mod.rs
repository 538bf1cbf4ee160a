//! One user's machine: a home folder, a clone with work trees, and perhaps a remote with no hook.

pub mod advice;
mod session;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use session::{Session, Told};

use crate::process::{Signal, signal};
use crate::sandbox::{programs, tool};
use crate::{Ran, Remote, Run, Sandbox, eventually};

/// `put FILE` writes a line and commits it. `generate FILE` writes one as a program would, unseen by a hook.
const START: &str = r#"
    mkdir bin
    printf '#!/bin/sh\nmkdir -p "$(dirname "$1")"; echo "${2:-$1}" >>"$1"\n' >bin/generate
    printf '#!/bin/sh\ngenerate "$@" && git add "$1" && git commit -qm "Add $1"\n' >bin/put
    printf '#!/bin/sh\nexit 1\n' >bin/claude
    chmod +x bin/*
"#;

/// Two numbered migrations in `db`, and a file beside them.
pub const SQL: &str = "put db/0040_start.sql; put db/0041_start.sql; put README";

/// A Django project on SQLite. `model NAME` makes a model and generates its migration.
pub const DJANGO: &str = r#"
    mkdir -p shop/migrations shop/models; touch shop/__init__.py shop/migrations/__init__.py
    printf '%s\n' 'import os, sys' 'from django.core.management import execute_from_command_line as run' \
        'os.environ["DJANGO_SETTINGS_MODULE"] = "settings"' 'run(sys.argv)' >manage.py
    printf '%s\n' 'INSTALLED_APPS = ["shop"]' 'DEFAULT_AUTO_FIELD = "django.db.models.AutoField"' \
        'DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}' >settings.py
    printf '%s\n' 'import importlib, pkgutil' 'for module in pkgutil.iter_modules(__path__):' \
        '    importlib.import_module(f"{__name__}.{module.name}")' >shop/models/__init__.py
    printf '%s\n' '#!/bin/sh' 'printf "from django.db import models\nclass $1(models.Model): pass\n" >shop/models/$1.py' \
        'python manage.py makemigrations --no-header --name $1' >~/bin/model
    chmod +x ~/bin/model; echo __pycache__ >.gitignore
    model start; git add --all; git commit -qm Start
"#;

pub struct Laptop {
    pub sandbox: Sandbox,
    pub remote: Option<Remote>,
    /// The folder on its PATH in which git-fence is installed.
    pub programs: PathBuf,
}

impl Laptop {
    /// The clone is `shop`, and `script` makes its first commits. Only Claude Code is installed.
    pub fn new(has_a_remote: bool, script: &str) -> Self {
        let remote = has_a_remote.then(|| Remote::plain(&[]));
        let sandbox =
            remote.as_ref().map_or_else(Sandbox::default, |remote| remote.sandbox.clone());
        let make = if has_a_remote { "git clone -q shop.git shop" } else { "git init -q shop" };
        sandbox.shell(&format!("{START}\nln -s \"$(command -v git)\" bin; {make}")).run().ok();
        let laptop = Self { sandbox, remote, programs: programs().to_owned() };
        laptop.person(&format!("{script}\n{}", if has_a_remote { "git push -q" } else { "" })).ok();
        laptop
    }

    /// The same after `git fence up`, with the work trees `a` and `b` made since.
    pub fn up(has_a_remote: bool, script: &str) -> Self {
        let laptop = Self::new(has_a_remote, script);
        laptop.person("git fence up; git worktree add -q ../a; git worktree add -q ../b").ok();
        laptop
    }

    /// One that can name hooks in its settings.
    pub fn use_the_newest_git(&self) {
        self.person(&format!("ln -sf {} ~/bin/git", tool("git/bin/git").display())).ok();
    }

    /// It has nothing of the machine's own user, so no harness is found but those of the test.
    pub fn path_variable(&self) -> String {
        let ours = [
            self.sandbox.path("bin"),
            self.programs.clone(),
            tool("python/bin"),
            tool("for-harnesses/node/bin"),
        ];
        ours.map(|folder| folder.display().to_string()).join(":") + ":/usr/bin:/bin"
    }

    pub fn shell(&self, folder: &str, script: &str) -> Command {
        let mut shell = self.sandbox.shell(script);
        shell
            .current_dir(self.sandbox.path(folder))
            .env("PATH", self.path_variable())
            .env("GIT_EDITOR", "true");
        shell
    }

    /// In the main checkout, in no harness.
    pub fn person(&self, script: &str) -> Ran {
        self.shell("shop", script).run()
    }

    pub fn home(&self, name: impl AsRef<Path>) -> PathBuf {
        self.sandbox.path(".local/share/git-fence").join(name)
    }

    /// The names in a folder of `main`, wherever work lands.
    pub fn on_main(&self, folder: &str) -> String {
        let place = if self.remote.is_some() { "-C ../shop.git" } else { "" };
        self.person(&format!("git {place} ls-tree --name-only main:{folder} | xargs")).ok()
    }

    /// What an agent types to land the branch that it is on.
    pub fn landing(&self) -> &'static str {
        match self.remote {
            Some(_) => "git pull -q --rebase origin main && git push -q origin HEAD:main",
            None => "git -C ../shop merge -q --no-edit BRANCH",
        }
    }

    /// The local issuer's process, if it runs.
    pub fn issuer(&self) -> Option<u32> {
        let noted = std::fs::read_to_string(self.home("issuer/process")).ok()?;
        let pid = noted.split(' ').next()?.parse().ok()?;
        let started_as = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        String::from_utf8_lossy(&started_as).contains(self.sandbox.root().to_str()?).then_some(pid)
    }

    pub fn kill_the_issuer(&self) {
        if let Some(pid) = self.issuer() {
            signal(pid, Signal::KILL);
            eventually("the issuer is gone", || self.issuer().is_none().then_some(()));
        }
    }

    /// Whoever holds a grant in the work tree goes silent until its lease has run out.
    pub fn stall(&self, tree: &str) {
        let grant = || {
            let board = self.person("git fence board --json").json();
            let mut rows = board["work_trees"].as_array().unwrap().iter();
            rows.find(|row| row["path"] == self.sandbox.at(tree)).unwrap()["grants"][0].clone()
        };
        self.shell(tree, &format!("git fence --holder {} renew --ttl 100ms", grant()["holder"]))
            .run()
            .ok();
        eventually("the lease lapses", || (grant()["state"] == "lapsed").then_some(()));
    }
}

impl Drop for Laptop {
    fn drop(&mut self) {
        self.kill_the_issuer();
    }
}
