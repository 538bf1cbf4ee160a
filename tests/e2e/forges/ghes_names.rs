//! The chroot for GitHub Enterprise Server can look up the issuer's name.

use fence_tests::issuer::wanting;
use fence_tests::{Grant, Issuer, Run, Sandbox, json};

const UNPACK: &str = "mkdir jail; tar -xzf out/git-fence-environment.tar.gz -C jail";

#[test]
fn the_hook_finds_the_issuer_by_a_name_in_the_admins_hosts_file() {
    let sandbox = &Sandbox::default();
    Issuer::keygen(sandbox, "hook", "*");
    let key = Issuer::keygen(sandbox, "agent", "*");
    let mut issuer = Issuer::start(sandbox, &["--data", "issuer", "--keys", "keys.toml"]);
    issuer.key = Some(key);
    sandbox.write("out/hosts", "127.0.0.1 issuer.test\n");
    sandbox.write("out/resolv.conf", "nameserver 127.0.0.1\n");
    let url = format!("http://issuer.test:{}", issuer.port);
    sandbox
        .installer(&["--ghes", "out", "--issuer", &url, "--issuer-key-file", "hook.key"])
        .run()
        .ok();
    sandbox.shell(UNPACK).run().ok();
    assert_eq!(sandbox.read("jail/etc/resolv.conf"), "nameserver 127.0.0.1\n");

    let grant =
        Grant::from(&issuer.post("acquire", &wanting("a", &["refs/heads/x"], json!({}))).ok());
    sandbox.shell("git init --quiet --bare jail/shop.git").run().ok();
    let mut hook = sandbox.private_shell("/usr/sbin/chroot jail /opt/git-fence/pre-receive");
    hook.env("GIT_DIR", "/shop.git").env("GITHUB_REPO_NAME", "shop");
    hook.env("GIT_PUSH_OPTION_COUNT", "2");
    hook.env("GIT_PUSH_OPTION_0", format!("fence={}", grant.token));
    hook.env("GIT_PUSH_OPTION_1", format!("fence-proof={}", grant.proof));
    let deletion = format!("{} {} refs/heads/x\n", "1".repeat(40), "0".repeat(40));
    hook.feed(deletion).says("passes").ok();
}

#[test]
fn by_default_it_gets_this_machines_names_and_servers_but_not_its_loopback_ones() {
    let sandbox = Sandbox::default();
    sandbox.write("hosts", "127.0.1.1 laptop\n192.0.2.7 issuer.test\n");
    sandbox.write("resolv.conf", "nameserver 127.0.0.53\nnameserver 192.0.2.53\nsearch test\n");
    let script = "mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf
                  real=/run/systemd/resolve/resolv.conf
                  if [ -e $real ]; then mount --bind resolv.conf $real; fi
                  fence-hook install --ghes out --issuer http://127.0.0.1:1";
    sandbox.private_shell(script).run().ok();
    sandbox.shell(UNPACK).run().ok();
    assert_eq!(sandbox.read("jail/etc/hosts"), "127.0.0.1 localhost\n192.0.2.7 issuer.test\n");
    assert_eq!(sandbox.read("jail/etc/resolv.conf"), "nameserver 192.0.2.53\nsearch test\n");
}
