//! Quick tests of GitLab, which need no Gitaly. Real pushes go through a runner that calls hooks as
//! Gitaly does: the project's hooks, then the global ones, in alphabetical order, up to the first
//! failure, with an allow-list for an environment and no reference-transaction.

use fence_tests::git::marks_in;
use fence_tests::{Clone, Issuer, Ran, Run, Sandbox, program};

const CONFIG: &str = "gitaly/config.toml";
/// Where GitLab keeps the project with id 7.
const PROJECT: &str =
    "storage/@hashed/79/02/7902699be42c8a8e46fbbb4501726517e86b22c56a189f7625a6da49081b2451";

const RUNNER: &str = r#"
    input=$(cat) slot=${0##*/} arguments=$*
    set -- GIT_DIR="$PWD" GIT_OBJECT_DIRECTORY="$GIT_OBJECT_DIRECTORY" PATH=/usr/bin:/bin \
        GIT_ALTERNATE_OBJECT_DIRECTORIES="$GIT_ALTERNATE_OBJECT_DIRECTORIES" \
        GL_REPOSITORY="$(git config test.id)" GL_PROJECT_PATH="$(git config test.path)" \
        GL_ID=user-1 GL_USERNAME="${AS:-maintainer}" GL_PROTOCOL="${VIA:-ssh}"
    if [ "${GIT_PUSH_OPTION_COUNT:-0}" != 0 ]; then set -- "$@" $(env | grep ^GIT_PUSH_OPTION_); fi
    for hook in "$PWD/custom_hooks/$slot" "$PWD/custom_hooks/$slot".d/* \
                "$HOME/gitaly/custom_hooks/$slot".d/.??* "$HOME/gitaly/custom_hooks/$slot".d/*; do
        case $hook in *~) continue ;; esac
        [ -x "$hook" ] || continue
        echo "$input" | env -i "$@" "$hook" $arguments || exit 1
    done
"#;

pub struct Gitlab(pub Sandbox);

impl Gitlab {
    pub fn new(has_hooks_dir: bool) -> Self {
        let sandbox = Sandbox::default();
        let hooks =
            format!("[hooks]\ncustom_hooks_dir = '{}'\n", sandbox.at("gitaly/custom_hooks"));
        let storage = format!(
            "[auth]\ntoken = 'gitaly-secret'\n[[storage]]\nname = 'default'\npath = '{}'\n",
            sandbox.at("storage")
        );
        sandbox.write(CONFIG, storage + if has_hooks_dir { &hooks } else { "" });
        std::fs::create_dir(sandbox.path("storage")).unwrap();
        Self(sandbox)
    }

    fn repository(&self, folder: &str, id: &str, path: &str) -> Clone {
        let script = format!(
            "git init -q --bare {folder}; cd {folder}; git config receive.advertisePushOptions true
             git config test.id {id}; git config test.path {path}"
        );
        self.0.shell(&script).run().ok();
        for slot in ["pre-receive", "update"] {
            self.0.script(format!("{folder}/hooks/{slot}"), RUNNER);
        }
        Clone::of(&self.0, &self.0.at(folder), id)
    }

    pub fn project(&self) -> Clone {
        self.repository(&format!("{PROJECT}.git"), "project-7", "Acme/shop")
    }

    pub fn install(&self, options: &[&str]) -> Ran {
        self.0.installer(&["--gitlab", CONFIG]).args(options).run()
    }

    fn admin(&self, command: &str, options: &[&str]) -> Ran {
        self.0.command("fence-hook").args([command, "--gitlab", CONFIG]).args(options).run()
    }
}

#[test]
fn settings_that_a_command_gives_to_gitaly_are_not_taken_on_trust() {
    let gitlab = Gitlab::new(true);
    let written_out = gitlab.0.read(CONFIG);
    gitlab.0.write(CONFIG, format!("config_command = '/bin/secrets'\n{written_out}"));
    gitlab.install(&[]).fails("config_command").says("--gitlab COPY").omits("Shown");
    gitlab.0.write("gitaly/copy.toml", written_out);
    gitlab.0.installer(&["--gitlab", "gitaly/copy.toml"]).run().says("Shown").ok();
    gitlab.0.shell("fence-hook doctor --state gitaly/git-fence").run().ok();
}

#[test]
fn without_a_hooks_folder_the_exact_lines_are_printed_and_nothing_is_edited() {
    let gitlab = Gitlab::new(false);
    let before = gitlab.0.read(CONFIG);
    snapshot!(gitlab.install(&[]).to_string());
    assert_eq!(gitlab.0.read(CONFIG), before);
    gitlab.0.write(CONFIG, "[auth]\ntoken = gitaly-secret\n");
    gitlab.install(&[]).fails("is not Gitaly's configuration").omits("gitaly-secret");
}

#[test]
fn marks_follow_the_project_through_a_rename_and_stay_out_of_it() {
    let gitlab = Gitlab::new(true);
    gitlab.install(&["--guard-path", "db"]).says("Shown: on this host").omits("Proved").ok();
    let (a, wiki) = (
        gitlab.project(),
        gitlab.repository(&format!("{PROJECT}.wiki.git"), "wiki-7", "Acme/shop.wiki"),
    );
    a.write((), "main").ok();
    a.write(34, "x").ok();
    gitlab.0.shell(&format!("git -C {PROJECT}.git config test.path acme/store")).run().ok();
    snapshot!(a.write(33, "x").refused("FENCED").remote_lines());
    a.commit("db/1.sql");
    a.push((), &["HEAD:refs/heads/y"]).refused("NO-LEASE");
    a.push(35, &["HEAD:x"]).ok();
    wiki.write(2, "x").ok();
    gitlab
        .admin("status", &[])
        .says("acme/store  refs/heads/x  token 35")
        .says("Acme/shop.wiki  refs/heads/x  token 2");
    assert_eq!(gitlab.0.shell("find storage -name '*fence*' -o -type l").run().ok(), "");

    wiki.push(2, &[":x"]).ok();
    gitlab.admin("prune", &["--older-than", "0s"]).says("Forgot 1 mark").omits("skipped");
    gitlab.admin("reset", &["x"]).fails("acme/store (project-7)");
    gitlab.0.shell("rm -r gitaly/git-fence/marks/project-7").run().ok();
    a.write(1, "x").refused("UNAVAILABLE").says("has vanished");
    wiki.write(3, "x").ok();
    gitlab.admin("doctor", &[]).fails("acme/store: the marks folder");
}

#[test]
fn web_writes_pass_and_are_logged_except_an_agents() {
    let gitlab = Gitlab::new(true);
    gitlab.install(&["--agent-user", "project_7_bot*"]).ok();
    let a = gitlab.project();
    a.write(34, "main").ok();
    a.commit("edit");
    a.push_command((), &["main"])
        .env("VIA", "web")
        .env("AS", "project_7_bot_1")
        .run()
        .refused("NO-LEASE");
    a.push_command((), &["main"]).env("VIA", "web").run().ok();
    gitlab.admin("log", &["--outcome", "forge"]).says("refs/heads/main  user maintainer");
}

#[test]
fn a_refusal_by_another_global_hook_raises_no_mark() {
    let gitlab = Gitlab::new(true);
    gitlab.0.script(
        "gitaly/custom_hooks/pre-receive.d/secret-scan",
        "echo 'GL-HOOK-ERR: a secret' >&2; exit 1",
    );
    gitlab.install(&[]).ok();
    gitlab.project().write(99, "x").fails("a secret");
    assert_eq!(marks_in(&gitlab.admin("status", &["--json"])), [""; 0], "Harmless");
    gitlab.install(&["--uninstall"]).ok();
    assert_eq!(
        gitlab.0.shell("find gitaly/custom_hooks -type f -printf %f").run().ok(),
        "secret-scan"
    );
}

#[test]
fn overrides_apply_per_project_and_the_scope_is_the_projects_path() {
    let gitlab = Gitlab::new(true);
    let issuer = Issuer::at_33(&gitlab.0);
    gitlab
        .install(&[
            "--issuer",
            &issuer.url,
            "--marks",
            "none",
            "--guard-ref",
            "*",
            "--state",
            "state",
        ])
        .ok();
    gitlab.0.shell("printf '[[repository]]\nmatch = \"people/*\"\nenabled = false\n' >>state/settings.toml").run().ok();
    gitlab.repository("storage/other.git", "project-8", "people/notes").write((), "x").ok();
    let a = gitlab.project();
    a.write((), "x").refused("NO-LEASE").says("the scope is acme/shop");
    let wanted =
        fence_tests::json!({"scope": "acme/shop", "resources": ["refs/heads/x"], "holder": "a"});
    a.write(&fence_tests::Grant::from(&issuer.post("acquire", &wanted).ok()), "x").ok();
    gitlab.admin("doctor", &[]).ok();
}

#[test]
fn the_tar_fences_one_project() {
    let gitlab = Gitlab::new(false);
    let options = ["--project-tar", "hooks.tar", "--state", "elsewhere"];
    gitlab.install(&options).says("gitaly hooks set").ok();
    let (a, other) =
        (gitlab.project(), gitlab.repository("storage/other.git", "project-8", "acme/blog"));
    gitlab
        .0
        .shell(&format!("tar -xf hooks.tar -C {PROJECT}.git; test -z \"$(find storage -type l)\""))
        .run()
        .ok();
    a.write(34, "x").ok();
    a.write(33, "x").refused("FENCED");
    a.push(1, &[":refs/fence-probe/test"]).refused("FENCED");
    other.write(34, "x").omits("git-fence").ok();
    gitlab.admin("status", &[]).says("token 34");
    gitlab.install(&["--uninstall"]).says("The fence is off").says("/elsewhere").ok();
    a.write(33, "x").omits("git-fence").ok();
}

#[test]
fn the_state_belongs_to_the_account_that_owns_the_storage() {
    let gitlab = Gitlab::new(true);
    gitlab.0.give_away("storage");
    gitlab.install(&[]).says("Shown: on this host").ok();
    gitlab.0.unprivileged("touch").arg("gitaly/git-fence/marks/.writable").run().ok();
}

#[test]
fn a_host_needs_no_git_but_gitlabs_own() {
    let gitlab = Gitlab::new(true);
    let bin_dir = format!("bin_dir = '{}'\n", gitlab.0.at("embedded"));
    gitlab.0.write(CONFIG, bin_dir + &gitlab.0.read(CONFIG));
    gitlab.0.shell(r#"mkdir embedded; ln -s "$(command -v git)" embedded/"#).run().ok();
    let a = gitlab.project();
    let admin = |arguments: &[&str]| {
        let mut fence_hook = gitlab.0.command(program("fence-hook"));
        fence_hook.env("PATH", "/nowhere").args(arguments).args(["--gitlab", CONFIG]).run()
    };
    admin(&["install"]).says("1 repository in").ok();
    a.write(34, "x").ok();
    a.push(34, &[":x"]).ok();
    admin(&["doctor"]).says("No problem found").ok();
    admin(&["prune", "--older-than", "0s"]).says("Forgot 1 mark").ok();
}

#[test]
fn a_hook_that_runs_after_ours_is_found() {
    let gitlab = Gitlab::new(true);
    gitlab.install(&[]).ok();
    gitlab.0.script("gitaly/custom_hooks/pre-receive.d/zzz-scan", "true");
    gitlab.0.script("gitaly/custom_hooks/update.d/zzz-backup~", "true");
    gitlab.admin("doctor", &[]).says("zzz-scan runs after our pre-receive hook").ok();
    gitlab.0.script("gitaly/custom_hooks/update.d/zzz-policy", "true");
    gitlab.admin("doctor", &[]).fails("zzz-policy: it runs after our update hook");
    gitlab.install(&[]).fails("zzz-policy").omits("Shown");
    gitlab.0.shell("cd gitaly/custom_hooks/update.d; mv zzz-policy policy").run().ok();
    gitlab.admin("doctor", &[]).ok();
}

#[test]
fn a_project_with_the_first_releases_tar_stays_fenced_and_is_brought_up_to_date() {
    let gitlab = Gitlab::new(true);
    let a = gitlab.project();
    let install = || gitlab.install(&["--project-tar", "hooks.tar"]);
    install().says("No project is fenced yet").ok();
    let unpack = format!("tar -xf hooks.tar -C {PROJECT}.git custom_hooks/pre-receive.d");
    gitlab.0.shell(&unpack).run().ok();
    a.write(34, "x").ok();
    a.write(33, "x").refused("FENCED");
    gitlab.admin("doctor", &[]).fails("update.d/zz-git-fence is missing");
    install().says("1 project has the hook").ok();
    gitlab.admin("doctor", &[]).ok();
    a.write(35, "x").ok();
    a.write(34, "x").refused("FENCED");

    gitlab.0.script("gitaly/custom_hooks/update.d/policy", "true");
    gitlab.admin("doctor", &[]).fails("policy: it runs after our update hook");
}

#[test]
fn what_cannot_be_looked_for_is_never_taken_to_be_gone() {
    let gitlab = Gitlab::new(true);
    gitlab.install(&[]).ok();
    gitlab.project().write(34, "x").ok();
    gitlab.repository("storage/new-kind.git", "gadget-1", "acme/gadget").write(34, "x").ok();
    let prune = || gitlab.admin("prune", &["--older-than", "0s", "--missing-repositories"]);
    prune().says("skipped acme/gadget: its marks are kept").says("Forgot 0 marks");

    let second = format!("[[storage]]\nname = 'second'\npath = '{}'\n", gitlab.0.at("unmounted"));
    gitlab.0.write(CONFIG, gitlab.0.read(CONFIG) + &second);
    gitlab.0.shell(&format!("rm -r {PROJECT}.git")).run().ok();
    prune().says("cannot list").says("Forgot 0 marks");
    gitlab.admin("doctor", &[]).fails("unmounted");
    gitlab.install(&[]).fails("unmounted");
    gitlab.0.shell("mkdir unmounted").run().ok();
    prune().says("Acme/shop  refs/heads/x").says("Forgot 1 mark");
}
