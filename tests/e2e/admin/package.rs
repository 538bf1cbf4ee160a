use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fence_tests::sandbox::outer_command;
use fence_tests::{Remote, Run, Sandbox, project_root};

/// The debug programs, linked again as static ones.
static STATIC_PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut build = outer_command("cargo");
    build.args(["build", "--quiet", "--locked", "--workspace", "--bins"]);
    build.env("RUSTC_WORKSPACE_WRAPPER", project_root().join("tests/link-static.sh"));
    // The same compiled dependencies, and another folder for the programs.
    build
        .env("CARGO_BUILD_BUILD_DIR", target)
        .env("CARGO_TARGET_DIR", target.join("static"))
        .run()
        .ok();
    target.join("static/debug")
});

/// Writes `out.tar.gz` and `out.deb`, of static programs. In a whole `tests/run --all` they are the
/// release build, as a user's first `install.sh` makes it.
pub fn make_packages(sandbox: &Sandbox) {
    let mut package = outer_command(project_root().join("install.sh"));
    match std::env::var_os("FENCE_TEST_THE_RELEASE") {
        Some(_) => package.env_remove("FENCE_BIN_DIR"),
        None => package.env("FENCE_BIN_DIR", &*STATIC_PROGRAMS),
    };
    package.env("DPKG_DEB_COMPRESSOR_LEVEL", "1").env("GZIP", "-1");
    package.arg("--package").arg(sandbox.path("out.tar.gz")).run().ok();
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
