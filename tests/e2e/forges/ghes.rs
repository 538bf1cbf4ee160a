//! GitHub Enterprise Server cannot run here. Real pushes run the uploaded script in a real chroot
//! of the uploaded tarball, mounted read-only, with the variables that GitHub documents.

use fence_tests::issuer::wanting;
use fence_tests::{Grant, Issuer, Remote, Run, json};

const RUNNER: &str = r#"
    exec unshare -rm sh -ec '
        jail=$HOME/jail
        mount --bind "$jail" "$jail" && mount -o remount,bind,ro "$jail"
        mount --bind -o ro "$PWD" "$jail$PWD"
        ! touch "$jail/opt/git-fence/file" 2>/dev/null
        exec env -i GIT_DIR="$PWD" GITHUB_REPO_NAME=Acme/shop GITHUB_USER_LOGIN=bot ${VIA:+GITHUB_VIA=$VIA} \
            $(env | grep -E "^GIT_(PUSH_OPTION|OBJECT|ALTERNATE)") /usr/sbin/chroot "$jail" /script'
"#;

#[test]
fn the_tarball_and_script_fence_from_a_chroot_that_cannot_be_written() {
    let remote = Remote::plain(&[]);
    let sandbox = &remote.sandbox;
    Issuer::keygen(sandbox, "hook", "*");
    let key = Issuer::keygen(sandbox, "agent", "*");
    let mut issuer = Issuer::start(sandbox, &["--data", "issuer", "--keys", "keys.toml"]);
    issuer.key = Some(key);
    sandbox.installer(&["--ghes", "out"]).run().refused("INVALID").says("--issuer");
    let options = [
        "--issuer",
        &issuer.url,
        "--issuer-key-file",
        "hook.key",
        "--guard-ref",
        "x",
        "--guard-path",
        "db",
    ];
    sandbox
        .installer(&["--ghes", "out"])
        .args(options)
        .run()
        .says("No repository is fenced yet")
        .ok();
    let unpack = "mkdir -p jail$PWD/shop.git; tar -xzf out/git-fence-environment.tar.gz -C jail; cp out/git-fence.sh jail/script
                  git -C shop.git config receive.advertisePushOptions true; rm hook.key";
    sandbox.shell(unpack).run().ok();
    remote.hook("pre-receive", RUNNER);

    let acquire = |holder| {
        Grant::from(
            &issuer
                .post("acquire", &wanting(holder, &["refs/heads/x"], json!({"scope": "acme/shop"})))
                .ok(),
        )
    };
    let (clone, a) = (remote.clone_as("a"), acquire("agent-a"));
    clone.push(1, &[":refs/fence-probe/test"]).refused("FENCED");
    clone.write(&a, "x").ok();
    issuer.lapse(&a);
    acquire("agent-b");
    clone.write(&a, "x").refused("FENCED").says("agent-b");
    clone.write((), "free").ok();
    clone.commit("db/1.sql");
    clone.push((), &["HEAD:free"]).refused("NO-LEASE");
    clone.push_command((), &["HEAD:x"]).env("VIA", "blob#save").run().ok();
}
