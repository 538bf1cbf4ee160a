//! Two agents and a person, each with a clone and a few words of shell, on a remote with a hook and on
//! one without.

use fence_tests::agent::Team;
use fence_tests::{Ran, Run};

const WORDS: &str = r#"
    put() { mkdir -p "$(dirname -- "$1")"; echo "$2" >>"$1"; git add --all; git commit -qm "$2"; }
    change() { sed -i "s/^$2\$/$3/" "$1"; git commit -qam "$3"; }
    on() { git fetch -qp; git checkout -q --no-track -B "$1" "origin/${2:-main}"; }
    take() { git fence acquire "$@" >/dev/null; }
    send() { take "$@"; git fence push; git fence release >/dev/null; }
    squash() { on main; git merge -q --squash "origin/$1" >/dev/null; git commit -qm "Squash $1"; git push -q origin main; }
"#;

pub const RULES: &str = r#"guard-history = true
guard-path = ["db", "**/a.lock"]
guard-numbers = ["db"]
guard-serial = ["chain"]"#;

pub struct Scene {
    pub team: Team,
}

/// `main` has `list`, `a.lock`, `db/0041_start.sql`, `chain/head`, and [`RULES`] in a file of `version`.
/// A is on the branch `a`, and B on `b`.
pub fn everywhere(version: u8) -> [Scene; 2] {
    [false, true].map(|has_a_hook| Scene::new(&format!("version = {version}\n{RULES}"), has_a_hook))
}

impl Scene {
    pub fn new(rules: &str, has_a_hook: bool) -> Self {
        let scene = Self { team: Team::without_a_hook() };
        let Team { remote, issuer, .. } = &scene.team;
        remote.clone_as("person").git(&["config", "user.name", "person"]);
        remote.sandbox.write("person/.git-fence.toml", format!("{rules}\n"));
        scene.person(
            "seq 20 >list; seq 20 >a.lock; put chain/head start; put db/0041_start.sql start; git push -q",
        );
        scene.a("on a").ok();
        scene.b("on b").ok();
        if has_a_hook {
            let options = ["--issuer", &issuer.url, "--repo-rules", "--exempt-user", "person"];
            remote.admin("install", &options).ok();
        }
        scene
    }

    pub fn play(&self, folder: &str, holder: &str, script: &str) -> Ran {
        let sandbox = &self.team.remote.sandbox;
        let mut shell = sandbox.shell(&format!("{WORDS}\n{script}"));
        shell.current_dir(sandbox.path(folder)).env("FENCE_HOLDER", holder).env("USER", holder);
        shell.env("GIT_EDITOR", "true").run()
    }

    pub fn a(&self, script: &str) -> Ran {
        self.play("a", "agent-a", script)
    }

    pub fn b(&self, script: &str) -> Ran {
        self.play("b", "agent-b", script)
    }

    /// A person is exempt, and uses plain git.
    #[track_caller]
    pub fn person(&self, script: &str) -> String {
        self.play("person", "person", script).ok()
    }

    /// A's script ends in a refusal with this code, and moves nothing on the remote.
    #[track_caller]
    pub fn a_is_refused(&self, script: &str, code: &str) -> Ran {
        let refs = || self.team.remote.git(&["for-each-ref"]).ok();
        let (before, ran) = (refs(), self.a(script));
        ran.refused(code);
        assert_eq!(refs(), before, "{script}");
        ran
    }

    /// The same, where the code is all that matters.
    #[track_caller]
    pub fn a_gets(&self, script: &str, code: &str) {
        self.a_is_refused(script, code).refused(code);
    }

    /// A's script succeeds, and leaves the remote's `branch` at A's HEAD.
    #[track_caller]
    pub fn a_lands(&self, script: &str, branch: &str) {
        self.a(script).ok();
        assert_eq!(
            self.team.remote.tip(branch),
            Some(self.a("git rev-parse HEAD").ok()),
            "{script}"
        );
    }

    /// A file on the remote, such as `main:list`.
    pub fn remote_file(&self, name: &str) -> String {
        self.team.remote.git(&["show", name]).ok()
    }
}

/// The commands that a refusal advises, which stand between backticks.
pub fn advised(ran: &Ran) -> Vec<String> {
    let text = ran.to_string();
    text.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}
