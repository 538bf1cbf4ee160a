use fence_tests::sandbox::outer_command;
use fence_tests::{Remote, Run, Sandbox, project_root};

/// Writes `out.tar.gz` and `out.deb`. It builds the static release programs, as a user's first
/// `install.sh` does.
pub fn make_packages(sandbox: &Sandbox) {
    let mut package = outer_command(project_root().join("install.sh"));
    package.env_remove("FENCE_BIN_DIR").arg("--package").arg(sandbox.path("out.tar.gz")).run().ok();
}

#[test]
fn the_tarball_installs_without_cargo_and_its_hook_needs_no_libc() {
    let remote = Remote::plain(&[]);
    let sandbox = &remote.sandbox;
    make_packages(sandbox);
    let script = "
        tar -xzf out.tar.gz
        test -f git-fence/systemd/fence-issuer.service
        mkdir tools
        for tool in sh git curl id dirname mkdir cmp cp chmod sync mv rm mktemp mkfifo cat sed grep; do
            ln -s \"$(command -v $tool)\" tools/
        done
        PATH=$PWD/tools git-fence/install.sh --prefix prefix --bare shop.git
        PATH=$PWD/tools FENCE_DEMO_DATABASE=no git-fence/install.sh --demo";
    sandbox.shell(script).run().says("Proved").says("B's work is intact").ok();
    let a = remote.clone_as("a");
    a.write(34, "x").ok();

    let tip = remote.tip("x").unwrap();
    let script = String::from(
        "mkdir -p jail$PWD && cp -a prefix shop.git jail$PWD && test ! -e jail/lib
         GIT_DIR=$PWD/shop.git GIT_PUSH_OPTION_COUNT=1 GIT_PUSH_OPTION_0=fence=33 \
             /usr/sbin/chroot jail $PWD/shop.git/hooks/pre-receive",
    );
    let jailed = sandbox.private_shell(&script).feed(format!("{tip} {tip} refs/heads/x\n"));
    assert_eq!(jailed.refused("FENCED").code, Some(3));
}
