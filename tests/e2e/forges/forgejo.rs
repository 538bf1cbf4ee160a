//! Forgejo cannot run here, so these hold the installer and the hook to its two layouts, with real
//! pushes through dispatchers that behave as its own do.

use fence_tests::{Clone, Ran, Run, Sandbox};

const APP_INI: &str = "forgejo/app.ini";
const HOME: &str = "forgejo/data/home";
const ROOT: &str = "forgejo/data/forgejo-repositories";

fn dispatcher(folders: &str) -> String {
    format!(
        r#"input=$(cat) status=0
           for hook in {folders}; do [ ! -x "$hook" ] || echo "$input" | "$hook" || status=1; done
           exit $status"#
    )
}

fn server() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox
        .write(APP_INI, format!("WORK_PATH = {}\r\n\r\n[repository]\r\n", sandbox.at("forgejo")));
    std::fs::create_dir_all(sandbox.path(ROOT)).unwrap();
    sandbox.write(format!("{HOME}/.gitconfig"), "[receive]\nadvertisePushOptions = true\n");
    sandbox
}

fn create(sandbox: &Sandbox, name: &str, id: u32) -> Clone {
    let (git_dir, home) = (sandbox.at(&format!("{ROOT}/acme/{name}.git")), sandbox.at(HOME));
    sandbox
        .command("git")
        .env("HOME", &home)
        .args(["init", "--quiet", "--bare", &git_dir])
        .run()
        .ok();
    sandbox.script(format!("{git_dir}/hooks/pre-receive"), &dispatcher("hooks/pre-receive.d/*"));
    let clone = Clone::of(sandbox, &git_dir, name);
    let variables = format!(
        "GITEA_REPO_ID={id} GITEA_REPO_USER_NAME=Acme GITEA_REPO_NAME={name} GITEA_PUSHER_NAME=bot"
    );
    clone.git(&[
        "config",
        "remote.origin.receivepack",
        &format!("HOME={home} {variables} git-receive-pack"),
    ]);
    clone
}

fn install(sandbox: &Sandbox) -> Ran {
    sandbox.installer(&["--forgejo", APP_INI]).run()
}

#[test]
fn per_repository_hooks_then_an_upgrade_to_central_ones() {
    let sandbox = server();
    install(&sandbox).says("0 repositories in").says("NOT known to be fenced").ok();
    let shop = create(&sandbox, "shop", 1);
    shop.write(34, "x").ok();
    shop.write(33, "x").refused("FENCED");
    shop.push(33, &["HEAD:refs/pull/1/head"]).omits("git-fence").ok();

    let central = sandbox.at(&format!("{HOME}/hooks"));
    sandbox.script(
        format!("{central}/pre-receive"),
        &dispatcher(&format!("{central}/pre-receive.d/* hooks/pre-receive.d/*")),
    );
    sandbox
        .command("git")
        .args(["config", "--file", &format!("{HOME}/.gitconfig"), "core.hooksPath", &central])
        .run()
        .ok();
    // The old reference-transaction no longer runs. Passing now would raise no mark.
    shop.write(35, "x").refused("UNAVAILABLE").says("run the installer again");
    install(&sandbox).says("remove the hooks that single repositories had").ok();
    assert_eq!(shop.write(35, "x").remote_lines().lines().count(), 1);
    shop.write(34, "x").refused("FENCED");
    let blog = create(&sandbox, "blog", 2);
    assert_eq!(blog.write(2, "x").remote_lines().lines().count(), 1);
    blog.write(1, "x").refused("FENCED");
}

#[test]
fn a_repository_that_would_not_run_the_hook_fails_the_install_and_spares_the_rest() {
    let sandbox = server();
    let covered = create(&sandbox, "a", 1);
    let script = format!(
        "cd {ROOT}/acme; for n in $(seq 300); do mkdir -p n$n.git/hooks; cp a.git/HEAD n$n.git; cp a.git/hooks/pre-receive n$n.git/hooks; done
         chmod -x n7.git/hooks/pre-receive; mkdir n8.git/objects n8.git/refs; printf '[core]\n\thooksPath = /x\n' >n8.git/config"
    );
    sandbox.shell(&script).run().ok();
    let ran = install(&sandbox);
    ran.fails("acme/n7: the forge's own")
        .says("acme/n8: its own core.hooksPath")
        .says("installing: 250 of 302")
        .omits("Shown");
    covered.write(2, "x").says("passes").ok();
}

#[test]
fn doctor_finds_any_one_repository_that_a_push_would_leave_unfenced() {
    let sandbox = server();
    install(&sandbox).ok();
    create(&sandbox, "a", 1);
    create(&sandbox, "b", 2);
    let more = sandbox.write("more", "[core]\nhooksPath = /x\n").display().to_string();
    let everywhere = sandbox.at(&format!("{HOME}/.gitconfig"));
    let doctor = || sandbox.shell(&format!("fence-hook doctor --forgejo {APP_INI}")).run();
    let removal = format!("Remove core.hooksPath from {more}.");
    for (damage, finding) in [
        ("printf '#!/bin/sh\n' >hooks/pre-receive".to_owned(), "not refused through"),
        ("sed -i '1a exit 0' hooks/pre-receive".to_owned(), "not refused through"),
        ("git config receive.advertisePushOptions false".to_owned(), "push options are off"),
        (format!("git config include.path {more}"), &removal),
        (format!("git config --file {everywhere} includeIf.gitdir:b.git.path {more}"), &removal),
    ] {
        doctor().says("No problem found").ok();
        sandbox.shell(&format!("cp -a forgejo kept; cd {ROOT}/acme/b.git; {damage}")).run().ok();
        doctor().fails("problem: acme/b: ").says(finding).says("1 problem found");
        sandbox.shell("rm -r forgejo; mv kept forgejo").run().ok();
    }
}

#[test]
fn prune_and_import_are_not_misled_by_a_name_that_has_moved() {
    let sandbox = server();
    install(&sandbox).ok();
    let admin =
        |command: &str| sandbox.shell(&format!("fence-hook {command} --forgejo {APP_INI}")).run();
    create(&sandbox, "shop", 1).write(34, "x").ok();
    admin("export >marks.jsonl").ok();
    sandbox.shell(&format!("mv {ROOT}/acme/shop.git {ROOT}/acme/old.git; rm -rf shop")).run().ok();
    create(&sandbox, "shop", 2);
    admin("prune --older-than 0s").says("skipped acme/shop").says("Forgot 0 marks");
    create(&sandbox, "old", 1).write(35, "x").ok();
    admin("import marks.jsonl").ok();
    admin("status").says("acme/old  refs/heads/x  token 35");
}

#[test]
fn repositories_are_found_where_the_forge_keeps_them_or_the_install_fails() {
    let sandbox = server();
    let shop = create(&sandbox, "shop", 1);
    let top = sandbox.read(APP_INI);
    let with = |lines: &str| {
        sandbox.write(APP_INI, format!("{top}{lines}\r\n"));
        install(&sandbox)
    };
    with("ROOT = elsewhere").fails("there is no folder").omits("done:");
    with("\"ROOT\" = elsewhere").fails("there is no folder");
    with("ROOT = %(BASE)s/repos").fails("refers to BASE");
    with("[git.config]\ncore.hooksPath = /srv/hooks").fails("restart the forge");
    let link = format!("{ROOT}/on-a-missing-volume");
    sandbox.command("ln").args(["-s", "/nowhere", &link]).run().ok();
    with("").fails("cannot look into");
    sandbox.shell(&format!("rm {link}; mkdir forgejo/data/gitea-repositories")).run().ok();
    with("").fails("cannot tell whether");
    sandbox.shell("rmdir forgejo/data/gitea-repositories").run().ok();

    // The forge takes no notice of a key in other letters.
    with("root = elsewhere").says(&format!("1 repository in {}", sandbox.at(ROOT))).ok();
    shop.write(34, "x").ok();
    shop.write(33, "x").refused("FENCED");
    sandbox.shell(&format!("mv {ROOT} unmounted")).run().ok();
    let admin =
        |command: &str| sandbox.shell(&format!("fence-hook {command} --forgejo {APP_INI}")).run();
    admin("doctor").fails("though acme/shop has marks");
    admin("install --uninstall").fails("though acme/shop has marks").omits("The fence is off");
    admin("prune --older-than 0s --missing-repositories").says("Forgot 0 marks");

    // A volume that is not mounted leaves an empty folder.
    std::fs::create_dir(sandbox.path(ROOT)).unwrap();
    let report = admin("doctor --json").json();
    let remedy = report["problems"][0]["remedy"].as_str().unwrap();
    admin("install").fails("though acme/shop has marks");
    sandbox.shell(remedy.split_once("run: ").unwrap().1).run().ok();
    admin("doctor").ok();
}
