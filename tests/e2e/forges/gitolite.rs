//! Against the real gitolite. Its shell is started as sshd would start it.

use fence_tests::git::marks_in;
use fence_tests::{Clone, Run, Sandbox};

const RULES: &str =
    "repo gitolite-admin\n RW+ = admin\nrepo acme/shop\n - locked = bot\n RW+ = bot admin\n";

fn configure(sandbox: &Sandbox, rules: &str) {
    sandbox.write(".gitolite/conf/gitolite.conf", rules);
    sandbox.command("gitolite").arg("compile").run().ok();
}

#[test]
fn every_repository_is_fenced_and_gitolites_own_refusal_raises_no_mark() {
    let sandbox = Sandbox::default();
    sandbox.shell(r#"gitolite setup -a admin; sed -i 's|^%RC = (|& LOCAL_CODE => "$ENV{HOME}/local",|' .gitolite.rc"#).run().ok();
    configure(&sandbox, RULES);
    let ssh = sandbox.script(
        "ssh",
        r#"unset GIT_DIR; SSH_CONNECTION=test SSH_ORIGINAL_COMMAND=$2 exec "$(gitolite query-rc GL_BINDIR)/gitolite-shell" "$1""#,
    );
    sandbox
        .shell(&format!(
            "git config --global core.sshCommand {}; git config --global ssh.variant simple",
            ssh.display()
        ))
        .run()
        .ok();

    let own = sandbox.script("repositories/acme/shop.git/hooks/pre-receive", "echo earlier hook");
    sandbox.installer(&["--gitolite"]).run().fails("gitolite would overwrite");
    sandbox
        .shell(&format!("mkdir -p local/hooks/common; mv {} local/hooks/common", own.display()))
        .run()
        .ok();
    sandbox
        .installer(&["--gitolite", "--exempt-user", "admin"])
        .run()
        .says("Shown: on this host")
        .ok();
    configure(&sandbox, &format!("{RULES}repo later\n RW+ = bot\n"));
    let [shop, later] =
        ["acme/shop", "later"].map(|name| Clone::of(&sandbox, &format!("bot:{name}"), name));
    for (clone, token) in [(&shop, 34), (&later, 5)] {
        clone.write(token, "x").says("earlier hook").ok();
        clone.write(token - 1, "x").refused("FENCED");
    }
    shop.write(99, "locked").fails("DENIED by");
    let admin =
        |arguments: &[&str]| sandbox.command("fence-hook").args(arguments).arg("--gitolite").run();
    assert_eq!(marks_in(&admin(&["status", "--json"])), ["refs/heads/x=34", "refs/heads/x=5"]);
    Clone::of(&sandbox, "admin:acme/shop", "person").write((), "x").ok();
    admin(&["doctor", "--url", "bot:later"]).says("Proved").ok();
    sandbox.shell("git clone -q repositories/gitolite-admin.git own; cd own; gitolite push origin HEAD:refs/heads/rescue").run().ok();
    sandbox.installer(&["--gitolite", "--uninstall"]).run().ok();
    shop.write((), "x").says("earlier hook").ok();
    assert_eq!(sandbox.shell("find repositories -xtype l").run().ok(), "");
}
