//! A repository in which a shell script plays agents, a person and the forge, for the rules that
//! judge content. The same script runs on each kind of server.

use fence_tests::git::Presents;
use fence_tests::{Clone, Issuer, Ran, Remote, Run, Sandbox};

use crate::forges::gitlab::Gitlab;

/// `push` is an agent's push with a grant on everything, `person` is an exempt user's, and `forge`
/// is a write that the forge makes for that user. `bot` is one that it makes for an agent's account.
const VERBS: &str = r#"
    export AS=agent
    save() { git add --all && git commit -qm "$1"; }
    add() { mkdir -p "$(dirname "$1")" && echo "$1 $2" >"$1" && save "$1"; }
    on() { git checkout -q "$@"; }
    squash() { git merge -q --squash "$1" >/dev/null && save "$1"; }
    merge() { git merge -q --no-ff -m "$*" "$@" >/dev/null; }
    long_ago() { (export GIT_COMMITTER_DATE='2020-01-01T00:00:00Z' && "$@"); }
    push() { git push -q $FENCE origin "$@"; }
    person() { USER=maintainer AS=maintainer git push -q origin "$@"; }
    forge() { VIA=web AS=maintainer git push -q origin "$@"; }
    bot() { VIA=web AS=bot-1 git push -q origin "$@"; }
"#;

#[derive(Clone, Copy, Debug)]
pub enum Server {
    Bare,
    WithoutMarks,
    Gitlab,
}

pub const EVERY_SERVER: &[Server] = &[Server::Bare, Server::WithoutMarks, Server::Gitlab];
pub const A_FORGE: &[Server] = &[Server::Gitlab];

#[derive(Clone, Copy, Debug)]
pub enum Expect {
    Passes,
    Warned(&'static str),
    Behind(&'static str),
    Refused(&'static str, &'static str),
}

pub struct Scene {
    pub clone: Clone,
    server: Server,
    options: String,
    words: &'static str,
    issuer: Option<Issuer>,
}

impl Scene {
    /// `start` makes the first commits of `main`, and a person pushes them.
    pub fn new(server: Server, rules: &str, start: &str) -> Self {
        Self::with_words(server, rules, "", start)
    }

    /// The same, with more `words` for its scripts.
    pub fn with_words(server: Server, rules: &str, words: &'static str, start: &str) -> Self {
        let rules = format!("--exempt-user maintainer --agent-user bot-* {rules}");
        let rules: Vec<&str> = rules.split_whitespace().collect();
        let (clone, options, issuer) = match server {
            Server::Bare => (Remote::fenced(&rules).clone_as("a"), 1.push_options(), None),
            Server::WithoutMarks => {
                let remote = Remote::plain(&[]);
                let issuer = Issuer::at_33(&remote.sandbox);
                let mode = ["--issuer", &issuer.url, "--marks", "none"];
                remote.admin("install", &[&rules[..], &mode].concat()).ok();
                let grant = issuer.grant("agent", &["refs/heads", "db", "lock", "web"]);
                (remote.clone_as("a"), (&grant).push_options(), Some(issuer))
            }
            Server::Gitlab => {
                let gitlab = Gitlab::new(true);
                gitlab.install(&rules).ok();
                (gitlab.project(), 1.push_options(), None)
            }
        };
        let options: Vec<String> = options.iter().map(|option| format!("-o{option}")).collect();
        let scene = Self { clone, server, options: options.join(" "), words, issuer };
        scene.play(&format!("{start}; person main")).ok();
        scene
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.clone.sandbox
    }

    pub fn issuer(&self) -> &Issuer {
        self.issuer.as_ref().unwrap()
    }

    pub fn play(&self, script: &str) -> Ran {
        let mut shell = self.sandbox().shell(&format!("{VERBS}\n{}\n{script}", self.words));
        shell.env("FENCE", &self.options).current_dir(&self.clone.path).run()
    }

    /// Runs each command that stands between backticks in a refusal, and gives what they print.
    pub fn follow(&self, advice: &str) -> String {
        let commands = advice.split('`').skip(1).step_by(2);
        commands.map(|command| self.play(command).to_string()).collect()
    }

    /// Plays a push, and sees that the remote's refs moved only if it passed.
    #[track_caller]
    pub fn judge(&self, push: &str, expect: Expect) -> Ran {
        println!("on {:?}: {push}", self.server);
        let before = self.clone.git(&["ls-remote", "origin"]);
        let ran = self.play(push);
        match expect {
            Expect::Passes => drop(ran.omits("warning only").ok()),
            Expect::Warned(cause) => drop(ran.says("warning only").says(cause).ok()),
            Expect::Behind(cause) => drop(ran.refused("BEHIND").says(cause)),
            Expect::Refused(code, cause) => drop(ran.refused(code).says(cause)),
        }
        let has_moved = self.clone.git(&["ls-remote", "origin"]) != before;
        assert_eq!(has_moved, ran.is_ok(), "{ran}");
        ran
    }
}

/// Makes a test of each line: a name, a script that sets up, the push to judge, and its result.
macro_rules! cases {
    ($scene:expr, $servers:expr; $($name:ident: $script:expr, $push:expr => $expect:expr;)*) => {
        $(#[test]
        fn $name() {
            for server in $servers {
                let scene = $scene(*server);
                scene.play($script).ok();
                let _ = scene.judge($push, $expect);
            }
        })*
    };
}
pub(crate) use cases;
