//! Against a real Gitea. It takes seconds to start, so one server carries the whole story.

use fence_tests::git::marks_in;
use fence_tests::gitea::{APP_INI, Gitea};
use fence_tests::{Clone, Ran, Run, eventually, json};

fn admin(gitea: &Gitea, command: &str, options: &[&str]) -> Ran {
    gitea.sandbox.command("fence-hook").args([command, "--gitea", APP_INI]).args(options).run()
}

#[track_caller]
fn is_fenced(clone: &Clone, token: u64) {
    clone.write(token, "x").ok();
    clone.write(token - 1, "x").refused("FENCED");
    clone.write((), "x").refused("NO-LEASE");
}

#[test]
fn a_first_week_on_gitea() {
    let mut gitea = Gitea::start(&["acme", "bot-1", "reader"]);
    let elsewhere = "[repository]\nROOT = %(WORK_PATH)s/repos\n";
    gitea.sandbox.write(APP_INI, gitea.sandbox.read(APP_INI) + elsewhere);
    gitea.restart();
    gitea.create_repository("acme", "Shop");
    gitea
        .api("acme", "PUT repos/acme/shop/collaborators/bot-1", &json!({"permission": "write"}))
        .ok();
    let app_ini = gitea.sandbox.read(APP_INI);
    let options = ["--gitea", APP_INI, "--agent-user", "bot-*", "--guard-path", "db"];
    let mut install = gitea.sandbox.installer(&options);
    install.env("GIT_CONFIG_GLOBAL", "/dev/null");
    install.run().says("1 repository in").says("Not shown").omits("Proved").ok();
    install.args(["--url", &gitea.url("acme", "acme/shop")]).run().says("Proved").ok();
    let wrong = gitea.url("acme", "acme/absent");
    admin(&gitea, "doctor", &["--url", &wrong]).fails("not as FENCED").omits("only-for-this-test");

    let shop = gitea.clone_as("bot-1", "acme/Shop", "shop");
    is_fenced(&shop, 34);
    gitea.switch_to_ssh(&shop, "bot-1", "ACME/shop");
    is_fenced(&shop, 35);
    shop.push(1, &[":refs/fence-probe/test"]).refused("FENCED");
    a_reader_changes_no_mark(&gitea);
    the_forges_own_writes_pass_except_an_agents(&gitea, &shop);
    later_repositories_forks_and_wikis_have_their_own_marks(&mut gitea);
    marks_last_through_rename_transfer_and_resync(&gitea, &shop);

    admin(&gitea, "doctor", &[]).says("No problem found").ok();
    gitea.sandbox.installer(&["--gitea", APP_INI, "--uninstall"]).run().ok();
    shop.write((), "x").ok();
    assert_eq!(gitea.sandbox.read(APP_INI), app_ini);
}

fn a_reader_changes_no_mark(gitea: &Gitea) {
    let reader = gitea.clone_as("reader", "acme/shop", "reader");
    assert!(!reader.write(9_000_000_000, "x").is_ok());
    gitea.switch_to_ssh(&reader, "reader", "acme/shop");
    assert!(!reader.write(9_000_000_000, "x").is_ok());
    admin(gitea, "log", &[]).says("token 9000000000  user reader");
    assert_eq!(marks_in(&admin(gitea, "status", &["--json"])), ["refs/heads/x=35"], "Harmless");
}

fn the_forges_own_writes_pass_except_an_agents(gitea: &Gitea, shop: &Clone) {
    shop.sh("git checkout -qb schema origin/main");
    shop.commit("db/0042.sql");
    shop.push(36, &["schema"]).ok();
    let edit = json!({"branch": "schema", "content": "ZWRpdAo="});
    assert!(!gitea.api("bot-1", "POST repos/acme/shop/contents/by-agent.txt", &edit).is_ok());
    admin(gitea, "log", &["--ref", "schema"]).says("user bot-1  NO-LEASE");
    gitea.api("acme", "POST repos/acme/shop/contents/by-person.txt", &edit).ok();
    gitea
        .api(
            "acme",
            "POST repos/acme/shop/pulls",
            &json!({"title": "Schema", "head": "schema", "base": "main"}),
        )
        .ok();
    eventually("the pull request can be merged", || {
        gitea
            .api("acme", "POST repos/acme/shop/pulls/1/merge", &json!({"Do": "squash"}))
            .is_ok()
            .then_some(())
    });
    shop.sh("git fetch -q && git cat-file -e origin/main:db/0042.sql && git checkout -q main");
    admin(gitea, "log", &["--outcome", "forge", "--ref", "db"])
        .says("acme/shop  db, refs/heads/main  user acme");
}

fn later_repositories_forks_and_wikis_have_their_own_marks(gitea: &mut Gitea) {
    gitea.create_repository("acme", "before-a-restart");
    is_fenced(&gitea.clone_as("acme", "acme/before-a-restart", "before"), 5);
    gitea.restart();
    gitea.api("reader", "POST repos/acme/shop/forks", &json!({})).ok();
    is_fenced(&gitea.clone_as("reader", "reader/shop", "fork"), 7);
    gitea
        .api(
            "acme",
            "POST repos/acme/shop/wiki/new",
            &json!({"title": "Home", "content_base64": "aGkK"}),
        )
        .ok();
    is_fenced(&gitea.clone_as("acme", "acme/shop.wiki", "wiki"), 9);
    admin(gitea, "status", &["--repository", "*.wiki"])
        .says("1 mark\n  acme/shop.wiki  refs/heads/x  token 9");
}

fn marks_last_through_rename_transfer_and_resync(gitea: &Gitea, shop: &Clone) {
    gitea.api("acme", "PATCH repos/acme/shop", &json!({"name": "store"})).ok();
    gitea.api("acme", "POST repos/acme/store/transfer", &json!({"new_owner": "bot-1"})).ok();
    gitea.command(&["admin", "regenerate", "hooks"]).run().ok();
    shop.git(&["remote", "set-url", "origin", &gitea.url("bot-1", "bot-1/store")]);
    shop.write(34, "x").refused("FENCED");
    is_fenced(shop, 40);
    admin(gitea, "status", &[]).says("bot-1/store  refs/heads/x  token 40");
    gitea.create_repository("acme", "shop");
    is_fenced(&gitea.clone_as("acme", "acme/shop", "same-name"), 2);
}

#[test]
fn a_new_gitea_is_fenced_for_its_repositories_to_come_and_a_deploy_key_is_not_the_owner() {
    let gitea = Gitea::start(&["acme"]);
    let install = |options: &[&str]| {
        gitea.sandbox.installer(&[&["--gitea", APP_INI], options].concat()).run()
    };
    let first = install(&[
        "--exempt-user",
        "*",
        "--agent-user",
        "bot-*",
        "--guard-numbers",
        "db",
        "--guard-path",
        "db",
    ]);
    first.says("warning: No repository was found").omits("Proved").ok();
    gitea.create_repository("acme", "shop");
    let (owner, key) =
        (gitea.clone_as("acme", "acme/shop", "owner"), gitea.clone_as("acme", "acme/shop", "key"));
    owner.commit("db/1_start.sql");
    gitea.switch_to_ssh(&owner, "acme", "acme/shop");
    owner.push((), &["main"]).ok();
    admin(&gitea, "doctor", &[]).says("warning: `exempt-user` lets every deploy key through").ok();

    install(&["--agent-user", "bot-*", "--agent-user", "deploy-key:*"])
        .omits("deploy key through")
        .ok();
    gitea.switch_to_a_deploy_key(&key, "acme", "acme/shop");
    key.git(&["pull", "--quiet"]);
    key.commit("db/1_start.sql");
    key.push((), &["main"]).refused("NO-LEASE");
    key.push(99, &["main"]).refused("BEHIND").says("has landed");
    admin(&gitea, "log", &["--outcome", "refused"]).says("user deploy-key:1");
    owner.commit("db/1_start.sql");
    owner.push((), &["main"]).ok();
    admin(&gitea, "doctor", &[]).omits("warning").ok();
}
