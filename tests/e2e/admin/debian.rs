//! The tarball and the .deb on Debian 13. Its name-service modules kill a static program that was
//! built on Debian 12 and loads them.

use std::net::TcpStream;

use fence_tests::database::{Mysql, Postgres};
use fence_tests::debian::Debian13;
use fence_tests::redis::Redis;
use fence_tests::sandbox::free_port;
use fence_tests::{Issuer, Run, Sandbox, eventually};

use super::package::make_packages;

/// The modules come first in `nsswitch.conf`, so that every look-up would load one.
fn with_the_tarball_installed(sandbox: &Sandbox) -> Debian13 {
    make_packages(sandbox);
    let debian = Debian13::unpack(sandbox);
    sandbox.write("root/etc/nsswitch.conf", "hosts: myhostname files dns\npasswd: systemd files\n");
    sandbox.write("root/etc/hosts", "127.0.0.1 servers.test\n");
    debian.shell("tar -xzf out.tar.gz --no-same-owner; git-fence/install.sh").run().ok();
    debian
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn the_listen_address_redis_and_the_issuer_are_found_by_name() {
    let sandbox = Sandbox::default();
    let debian = with_the_tarball_installed(&sandbox);
    let (redis, port) = (Redis::start(&sandbox, ""), free_port());
    // An issuer without keys answers to no name but localhost.
    Issuer::keygen(&sandbox, "hook", "*");
    Issuer::keygen(&sandbox, "agent", "*");
    let serve = format!(
        "exec fence-issuer serve --keys keys.toml --listen servers.test:{port} \
             --redis redis://servers.test:{}",
        redis.port
    );
    let mut issuer = debian.shell(&serve).start_logging_to(&sandbox.path("issuer.log"));
    eventually("the issuer listens", || {
        assert!(!issuer.has_exited(), "the issuer exited:\n{}", sandbox.read("issuer.log"));
        TcpStream::connect(("127.0.0.1", port)).ok()
    });

    let script = format!(
        "export FENCE_ISSUER=http://servers.test:{port} FENCE_KEY_FILE=$PWD/agent.key
         git init -q --bare shop.git
         git-fence/install.sh --bare shop.git --issuer $FENCE_ISSUER --issuer-key-file hook.key
         git clone -q shop.git a; cd a; git commit -q --allow-empty -m first
         git fence acquire
         git fence push"
    );
    debian.shell(&script).run().says("Proved").ok();
    debian.shell("fence-hook status --bare shop.git").run().says("refs/heads/main  token");
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn databases_are_found_by_name() {
    let sandbox = Sandbox::default();
    let debian = with_the_tarball_installed(&sandbox);
    let (postgres, mariadb) = (Postgres::start(&sandbox), Mysql::start_mariadb(&sandbox));
    for url in [&postgres.url("app"), &mariadb.url] {
        let mut install = debian.shell("git fence db install");
        install.env("DATABASE_URL", url.replace("127.0.0.1", "servers.test")).run().ok();
    }
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_name_is_found_in_dns_and_the_home_folder_without_home() {
    let sandbox = Sandbox::default();
    let debian = with_the_tarball_installed(&sandbox);
    sandbox.script(
        "with-dns",
        "ip link set lo up
         dnsmasq --no-daemon --no-resolv --no-hosts --address=/only-in-dns.test/127.0.0.1 &
         until getent hosts only-in-dns.test; do sleep 0.05; done
         env -u HOME fence-issuer serve --listen only-in-dns.test:7878 >issuer.log 2>&1 &
         until grep 'is listening on' issuer.log; do kill -0 $! || exit; sleep 0.05; done",
    );
    // In namespaces of its own the script may use port 53, and its servers end when it does.
    let mut script = debian.shell("timeout -s KILL 90 unshare --net --pid --kill-child ./with-dns");
    script.run().ok();
    assert!(sandbox.path("root/root/.local/state/git-fence/issuer").is_dir());
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn the_deb_installs_fences_and_is_removed_without_a_trace() {
    let sandbox = Sandbox::default();
    make_packages(&sandbox);
    let debian = Debian13::unpack(&sandbox);
    let run = |script: &str| debian.shell(script).run();
    let files = "find /etc /usr | sort";
    let before = run(files).ok();

    run("dpkg -i out.deb").ok();
    assert_eq!(run("systemd-analyze verify fence-issuer.service").to_string(), "[exit 0]");
    run("man git-fence").says("GIT-FENCE ACQUIRE").ok();
    run("man fence-hook").says("--guard-history").ok();
    run("man fence-issuer").says("--listen").ok();
    run("bash -c '. /usr/share/bash-completion/completions/git-fence; complete -p git-fence'").ok();

    run("git init -q --bare shop.git; fence-hook install --bare shop.git").says("Proved").ok();
    run("git clone -q shop.git a; git -C a commit --allow-empty -m 1; git -C a push -o fence=34")
        .ok();
    // Installing it again is an upgrade, which the fence must outlast.
    run("dpkg -i out.deb").omits("refuses every push").ok();
    run("git -C a commit --allow-empty -m 2; git -C a push -o fence=33").refused("FENCED");

    run("fence-hook install --bare shop.git --uninstall").ok();
    run("dpkg --purge git-fence").says("refuses every push").ok();
    assert_eq!(run(files).ok(), before);
    run("git -C a push").ok();
}
