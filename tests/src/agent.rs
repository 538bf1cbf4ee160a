//! Two agents with `git fence`, a remote and an issuer.

use std::process::Command;

use crate::{Clone, Issuer, Ran, Remote, Run, eventually};

pub struct Team {
    pub remote: Remote,
    pub issuer: Issuer,
    pub a: Agent,
    pub b: Agent,
}

pub struct Agent {
    pub clone: Clone,
    /// Set for every `git fence`.
    pub environment: Vec<(&'static str, String)>,
}

impl Team {
    /// With no hook and no push options, like github.com. Both agents are on `feat/billing-schema`.
    pub fn without_a_hook() -> Self {
        let remote = Remote::plain(&[]);
        let issuer = Issuer::at_33(&remote.sandbox);
        let [a, b] = ["a", "b"].map(|name| Agent::new(&remote, &issuer, name));
        Self { remote, issuer, a, b }
    }

    pub fn connected() -> Self {
        let team = Self::without_a_hook();
        team.remote
            .admin(
                "install",
                &["--issuer", &team.issuer.url, "--guard-path", "db/migrations", "--guard-history"],
            )
            .ok();
        team
    }

    /// The state of the newest grant that `holder` has, if it is current.
    pub fn state_of(&self, holder: &str) -> Option<String> {
        let leases = self.issuer.get("/v1/leases").ok();
        let lease = leases["leases"].as_array()?.iter().rfind(|lease| lease["holder"] == holder)?;
        lease["state"].as_str().map(str::to_owned)
    }

    /// A goes silent until its lease has run out.
    pub fn a_stalls(&self) {
        self.a.fence("renew --ttl 100ms").ok();
        eventually("the lease lapses", || (self.state_of("agent-a")? == "lapsed").then_some(()));
    }
}

impl Agent {
    pub fn new(remote: &Remote, issuer: &Issuer, name: &str) -> Self {
        let clone = remote.clone_as(name);
        clone.sh(&format!(
            "git config fence.issuer {}; git config user.name agent-{name}; git checkout -qb feat/billing-schema",
            issuer.url
        ));
        Self { clone, environment: vec![("FENCE_HOLDER", format!("agent-{name}"))] }
    }

    /// `words` are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut git = self.clone.command(&["fence"]);
        git.args(words.split(' ')).envs(self.environment.iter().map(|(name, value)| (name, value)));
        git
    }

    pub fn fence(&self, words: &str) -> Ran {
        self.command(words).run()
    }

    /// Writes a file in `db/migrations`, and commits it.
    pub fn commit_migration(&self, name: &str, content: &str) {
        self.file(&format!("db/migrations/{name}"), &format!("{content}\n"));
        self.clone.sh(&format!("git add --all; git commit -qm {name}"));
    }

    /// Names the changes that `shown` has put before it.
    #[track_caller]
    pub fn confirm(&self, shown: &Ran) -> Ran {
        self.fence(&format!("reviewed {}", review_id(shown).unwrap_or_else(|| panic!("{shown}"))))
    }

    pub fn file(&self, name: &str, content: &str) {
        self.clone.sandbox.write(self.clone.path.join(name), content);
    }
}

/// The id that `git fence` printed after the changes that a holder has missed.
pub fn review_id(shown: &Ran) -> Option<String> {
    let text = shown.to_string();
    let (_, rest) = text.rsplit_once("git fence reviewed ")?;
    Some(rest.chars().take_while(char::is_ascii_hexdigit).collect())
}
