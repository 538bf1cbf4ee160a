//! The packages of the programs under test. Packing takes seconds, so it is done once for all tests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use fence_tests::sandbox::{programs, tool};
use fence_tests::{Run, Sandbox, project_root};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// It is as long as [`VERSION`], so that it can be written over that in a program.
pub fn next_version() -> String {
    format!("9{}", &VERSION[1..])
}

/// A shell that has the packing tools, and the project's folder in `$PROJECT`.
pub fn packer(sandbox: &Sandbox, script: &str) -> Command {
    let path = format!("{}:{}", tool("packaging/bin").display(), std::env::var("PATH").unwrap());
    let mut shell = sandbox.shell(script);
    shell.env("PATH", path).env("PROJECT", project_root());
    // Debug builds are large, and packing them well would take a minute.
    shell.env("DPKG_DEB_COMPRESSOR_LEVEL", "1").env("GZIP", "-1").env("npm_config_offline", "true");
    shell
}

/// `script` turns the programs in `bin` into packages in `$OUT`.
fn pack(name: &str, script: &str) -> PathBuf {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let script = format!(
        r#"rm -rf "$OUT"; mkdir -p "$OUT" bin
           for name in git-fence fence-issuer fence-hook; do strip -o bin/$name "$BUILT/$name"; done
           {script}"#
    );
    packer(&Sandbox::default(), &script).env("OUT", &out).env("BUILT", programs()).run().ok();
    out
}

/// All that the release workflow makes on this platform.
pub fn this_release() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let script =
            format!(r#"FENCE_BIN_DIR=bin "$PROJECT/packaging/release.sh" "$OUT" v{VERSION}"#);
        pack("this-release", &script)
    });
    &FOLDER
}

/// A wheel and npm's packages of the same programs, which give [`next_version`] as theirs.
pub fn next_release() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let (this, next) = (VERSION.replace('.', r"\."), next_version());
        let script = format!(
            r#"sed -i 's/{this}/{next}/g' bin/git-fence bin/fence-issuer
               for form in wheel npm; do "$PROJECT/packaging/$form.sh" bin {next} "$OUT"; done"#
        );
        pack("next-release", &script)
    });
    &FOLDER
}
