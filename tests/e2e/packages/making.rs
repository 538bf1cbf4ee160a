//! `install.sh --package`, and the scripts of the release workflow.

use fence_tests::{Run, Sandbox, Value, json};

use super::made::{VERSION, packer, this_release};

/// As npm and as a wheel name it.
const PROCESSOR: (&str, &str) =
    if cfg!(target_arch = "aarch64") { ("arm64", "aarch64") } else { ("x64", "x86_64") };

/// `bin` holds three programs that only give the version 1.2.3, and so pack at once.
fn with_small_programs(link_flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("small.c", "#include <stdio.h>\nint main(void) { puts(\"git-fence 1.2.3\"); }\n");
    let script = format!(
        "mkdir bin out; cc {link_flags} -o bin/git-fence small.c
         cp bin/git-fence bin/fence-issuer; cp bin/git-fence bin/fence-hook"
    );
    sandbox.shell(&script).run().ok();
    sandbox
}

/// Fills `tools` with what every system has, and with `more`.
fn with_only_these_tools(sandbox: &Sandbox, more: &str) {
    let script = format!(
        r#"mkdir tools
           for tool in sh id dirname mktemp mkdir cp chmod rm mv ls cat sed grep od tr head gzip cmp sync {more}; do
               ln -s "$(command -v $tool)" tools/
           done"#
    );
    packer(sandbox, &script).run().ok();
}

fn manifest(sandbox: &Sandbox, file: &str) -> Value {
    sandbox.command("tar").args(["-xzOf", file, "package/package.json"]).run().json()
}

#[test]
fn a_release_has_every_package_and_checksums() {
    let sandbox = Sandbox::default();
    sandbox.write("mac/git-fence-mac.tar.gz", "mac");
    let gather = || {
        let mut shell = packer(&sandbox, r#""$PROJECT/packaging/gather.sh" all "$PART" mac"#);
        shell.env("PART", this_release()).run()
    };
    gather().ok();
    let checked = sandbox.shell("cd all; sha256sum --check SHA256SUMS").run();
    let platform = format!("linux-{}", PROCESSOR.0);
    for name in [
        format!("git-fence-{VERSION}-{platform}.tar.gz"),
        format!("git-fence-{VERSION}-{platform}.deb"),
        format!("git-fence-{VERSION}.tgz"),
        format!("git-fence-{platform}-{VERSION}.tgz"),
        format!("{}.whl", PROCESSOR.1),
        "git-fence-mac.tar.gz".to_owned(),
    ] {
        checked.says(&format!("{name}: OK"));
    }
    assert_eq!(checked.ok().lines().count(), 6);
    gather().fails("all is not empty");
    sandbox.shell("rm -r all mac/*").run().ok();
    gather().fails("mac holds no packages");

    let launcher = this_release().join(format!("git-fence-{VERSION}.tgz"));
    let launcher = manifest(&sandbox, launcher.to_str().unwrap());
    let platforms = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64"];
    let wanted = Value::from_iter(platforms.map(|it| (format!("@git-fence/{it}"), VERSION)));
    assert_eq!((&launcher["optionalDependencies"], &launcher["scripts"]), (&wanted, &Value::Null));
}

#[test]
fn only_static_programs_are_promised_to_any_linux() {
    let processor = PROCESSOR.1;
    let any =
        format!("manylinux2014_{processor}.manylinux_2_17_{processor}.musllinux_1_1_{processor}");
    for (link_flags, tags) in [("-static", any), ("", format!("linux_{processor}"))] {
        let sandbox = with_small_programs(link_flags);
        let script = r#""$PROJECT/packaging/wheel.sh" bin 1.2.3-rc.1 out; ls out"#;
        let wheel = format!("git_fence-1.2.3rc1-py3-none-{tags}.whl");
        assert_eq!(packer(&sandbox, script).run().ok(), wheel);
    }
}

#[test]
fn a_package_is_for_the_platform_of_its_programs() {
    let arm_linux = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\xb7\0";
    for (header, tag, os, cpu) in [
        (&arm_linux[..], "musllinux_1_1_aarch64", "linux", "arm64"),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", "macosx_11_0_arm64", "darwin", "arm64"),
        (b"\xcf\xfa\xed\xfe\x07\0\0\x01", "macosx_11_0_x86_64", "darwin", "x64"),
    ] {
        let sandbox = Sandbox::default();
        sandbox.write("bin/git-fence", header);
        sandbox.write("bin/fence-issuer", header);
        let script = r#"for form in wheel npm; do "$PROJECT/packaging/$form.sh" bin 1.2.3 .; done"#;
        packer(&sandbox, script).run().says(&format!("{tag}.whl")).ok();
        let native = manifest(&sandbox, &format!("git-fence-{os}-{cpu}-1.2.3.tgz"));
        assert_eq!(
            json!([native["name"], native["os"], native["cpu"], native["scripts"]]),
            json!([format!("@git-fence/{os}-{cpu}"), [os], [cpu], null])
        );
    }
}

#[test]
fn a_missing_tool_costs_one_package_and_stops_a_release() {
    let sandbox = with_small_programs("");
    with_only_these_tools(&sandbox, "tar");
    let run = |script: &str| {
        packer(&sandbox, &format!("export PATH=$PWD/tools FENCE_BIN_DIR=bin; {script}")).run()
    };
    let ran = run(r#""$PROJECT/install.sh" --package out/x.tar.gz; ls out"#);
    for tool in ["dpkg-deb", "wheel", "npm"] {
        ran.says(&format!("made, because {tool} is not on PATH"));
    }
    assert_eq!(ran.ok(), "x.tar.gz");
    run(r#""$PROJECT/install.sh" --package nowhere/x.tar.gz"#)
        .fails("cannot write nowhere/x.tar.gz");
    run(r#""$PROJECT/packaging/release.sh" part"#).fails("a release needs every package");
}

/// Only `uname` and `tar` are as on a Mac. The programs are for Linux, and are named so.
#[test]
fn on_macos_it_packs_without_the_hook_and_the_tarball_installs() {
    let sandbox = with_small_programs("");
    with_only_these_tools(&sandbox, "bsdtar wheel npm node");
    sandbox.script("tools/uname", "echo Darwin");
    let on_a_mac = |script: &str| packer(&sandbox, &format!("PATH=$PWD/tools; {script}")).run();
    on_a_mac("mv tools/bsdtar tools/tar; rm bin/fence-hook").ok();
    let release = |tag: &str| {
        on_a_mac(&format!(r#"FENCE_BIN_DIR=bin "$PROJECT/packaging/release.sh" out {tag}"#))
    };
    release("v1.2.4").fails("the tag is v1.2.4, but the programs are 1.2.3");
    assert_eq!(release("v1.2.3").says(".whl").omits(".deb").ok().lines().count(), 4);
    release("v1.2.3").fails("out is not empty");

    let install = "git-fence/install.sh --prefix prefix; ls prefix/bin";
    let installed = on_a_mac(&format!("tar -xzf out/*.tar.gz; {install}"));
    assert_eq!(installed.ok(), "fence-issuer\ngit-fence");
    sandbox.shell(install).run().fails("this tarball's programs are for macOS");
}
