//! A team on a real Gitea: a person, agents with accounts of their own, branches and pull requests.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::gitea::{APP_INI, Gitea};
use crate::process::PATIENCE;
use crate::{Clone, Grant, Issuer, Ran, Run, eventually};

/// The owner of every project, who is exempt.
pub const PERSON: &str = "acme";
pub const BOTS: [&str; 2] = ["bot-a", "bot-b"];
pub const MIGRATIONS: &str = "db/migrations";
/// Gitea's ways to merge a pull request.
pub const STYLES: [&str; 3] = ["merge", "squash", "rebase"];

/// Gitea with the hook, connected to an issuer.
pub struct Forge {
    pub gitea: Gitea,
    pub issuer: Issuer,
}

impl Forge {
    pub fn start(options: &[&str]) -> Self {
        let gitea = Gitea::start(&[PERSON, BOTS[0], BOTS[1]]);
        let issuer = Issuer::at_33(&gitea.sandbox);
        gitea.create_repository(PERSON, "first");
        let mut installer = gitea.sandbox.installer(&["--gitea", APP_INI, "--issuer", &issuer.url]);
        installer.args(["--exempt-user", PERSON, "--agent-user", "bot-*"]).args(options).run().ok();
        Self { gitea, issuer }
    }

    /// A repository with migration 0041, and with the rules that `git fence init` writes.
    pub fn project(&self, name: &str) -> Project<'_> {
        self.project_set_up_by(name, "git fence init")
    }

    pub fn project_set_up_by(&self, name: &str, script: &str) -> Project<'_> {
        self.gitea.create_repository(PERSON, name);
        let person = self.gitea.clone_as(PERSON, &format!("{PERSON}/{name}"), name);
        person.sh(&format!(
            "git config user.name person; mkdir -p {MIGRATIONS}; echo start >{MIGRATIONS}/0041_start.sql
             {script}; git add --all; git commit -qm Start; git push -q origin main"
        ));
        let project = Project { forge: self, name: name.to_owned(), person, patience: PATIENCE };
        for bot in BOTS {
            project
                .api(PERSON, &format!("PUT collaborators/{bot}"), json!({"permission": "write"}))
                .ok();
        }
        project
    }
}

pub struct Project<'a> {
    pub forge: &'a Forge,
    name: String,
    pub person: Clone,
    /// How long to wait for a merge button.
    pub patience: Duration,
}

impl Project<'_> {
    /// `route` is a method and a path beneath the repository's, such as `POST pulls`.
    pub fn api(&self, account: &str, route: &str, body: Value) -> Ran {
        let route = route.replacen(' ', &format!(" repos/{PERSON}/{}/", self.name), 1);
        self.forge.gitea.api(account, &route, &body)
    }

    /// An agent called `name`, in a new clone and on a branch of that name.
    pub fn agent(&self, account: &str, name: &str) -> Agent {
        let folder = format!("{}-{name}", self.name);
        let clone = self.forge.gitea.clone_as(account, &format!("{PERSON}/{}", self.name), &folder);
        clone.sh(&format!(
            "git config fence.issuer {}; git config user.name agent-{name}; git checkout -qb {name}",
            self.forge.issuer.url
        ));
        Agent { clone, environment: vec![("FENCE_HOLDER", format!("agent-{name}"))] }
    }

    /// Lets the lease of `agent` run out.
    pub fn stall(&self, agent: &Agent) {
        let token = agent.fence("renew --ttl 100ms --json").json()["grant"]["token"].clone();
        eventually("the lease lapses", || {
            let leases = self.forge.issuer.get("/v1/leases?limit=1000").ok();
            let mut leases = leases["leases"].as_array().unwrap().iter();
            leases.all(|lease| lease["token"] != token || lease["state"] != "live").then_some(())
        });
    }

    /// Forks the repository for `account`, and gives the fork's URL.
    pub fn fork(&self, account: &str) -> String {
        self.api(account, "POST forks", json!({})).ok();
        self.fork_url(account)
    }

    pub fn fork_url(&self, account: &str) -> String {
        self.forge.gitea.url(account, &format!("{account}/{}", self.name))
    }

    /// Pushes as an agent does that has no `git fence`: with a grant on everything in the copy of
    /// the repository that `owner` has, which it takes over HTTP. `None` if that is held.
    pub fn push_by_hand(&self, clone: &Clone, owner: &str, arguments: &[&str]) -> Option<Ran> {
        let issuer = &self.forge.issuer;
        let scope = format!("{owner}/{}", self.name);
        let wanted =
            json!({"scope": scope, "resources": [MIGRATIONS, "refs/heads"], "holder": "by-hand"});
        let answer = issuer.post("acquire", &wanted);
        if answer.status == 409 {
            return None;
        }
        let grant = Grant::from(&answer.ok());
        let options =
            [format!("-ofence={}", grant.token), format!("-ofence-proof={}", grant.proof)];
        let ran = clone.command(&["push"]).args(options).args(arguments).run();
        issuer.release(&grant);
        Some(ran)
    }

    /// `head` is a branch, or `account:branch` for one in a fork.
    pub fn open_request(&self, account: &str, head: &str) -> Ran {
        self.api(account, "POST pulls", json!({"title": head, "head": head, "base": "main"}))
    }

    /// The numbers of the open pull requests, lowest first.
    pub fn open_requests(&self) -> Vec<u64> {
        let requests = self.api(PERSON, "GET pulls?state=open&limit=50", json!({})).json();
        let requests = requests.as_array().unwrap().iter();
        let mut numbers: Vec<u64> =
            requests.map(|request| request["number"].as_u64().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Presses the merge button. The error says why Gitea shows none, as when there is a conflict.
    pub fn merge(&self, account: &str, number: u64, style: &str) -> anyhow::Result<Ran> {
        self.person.git(&[
            "fetch",
            "--quiet",
            "origin",
            "main",
            &format!("+refs/pull/{number}/head:refs/request"),
        ]);
        let trial = [
            "-c",
            "merge.renames=false",
            "merge-tree",
            "--write-tree",
            "origin/main",
            "refs/request",
        ];
        let trial = self.person.command(&trial).run();
        ensure!(trial.is_ok(), "pull request {number} conflicts with main: {trial}");
        // Gitea's answer is the same while it looks for conflicts and once it has found one.
        let deadline = Instant::now() + self.patience;
        while Instant::now() < deadline {
            let ran =
                self.api(account, &format!("POST pulls/{number}/merge"), json!({"Do": style}));
            if !ran.stdout.contains("try again later") {
                return Ok(ran);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        let log = self.forge.gitea.sandbox.read("gitea.log");
        bail!("Gitea did not clear pull request {number} within {:?}:\n{log}", self.patience)
    }

    /// The migrations on `main` now, with the ids of their contents.
    pub fn landed(&self) -> BTreeMap<String, String> {
        self.person.git(&["fetch", "--quiet", "origin", "main"]);
        migrations_in(&self.person, "origin/main")
    }
}

/// The migrations of a commit, with the ids of their contents.
pub fn migrations_in(clone: &Clone, commit: &str) -> BTreeMap<String, String> {
    let listed = clone.git(&["ls-tree", &format!("{commit}:{MIGRATIONS}")]);
    let entries = listed.lines().filter_map(|line| line.split_once('\t'));
    entries.map(|(id, name)| (name.to_owned(), id.to_owned())).collect()
}
