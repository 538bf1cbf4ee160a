//! Each package, installed from its file on a laptop that has no Rust. No installer may ask a registry.

use std::path::Path;

use fence_tests::laptop::{Laptop, SQL, Session};
use fence_tests::sandbox::{outer_command, programs, tool};
use fence_tests::{Ran, Run, eventually, project_root};

use super::made::{VERSION, next_release, next_version, this_release};

const NPM: &str = "npm install --global --offline ./git-fence-*.tgz";
const UVX: &str = "uvx --offline --from ~/files/git_fence-*.whl git-fence";
const NPX: &str = "npx --offline --yes --package ~/files/git-fence-[0-9]*.tgz \
                   --package ~/files/git-fence-linux-*.tgz git-fence";

/// What it installs goes to `~/.local/bin`.
fn laptop_with_nothing_installed() -> Laptop {
    let mut laptop = Laptop::new(true, SQL);
    laptop.programs = laptop.sandbox.path(".local/bin");
    laptop.sandbox.write(".npmrc", "prefix=~/.local\nupdate-notifier=false\n");
    laptop.sandbox.write(".config/uv/uv.toml", "no-index = true\n");
    let tools = r#"ln -s "$(command -v node)" "$(command -v npm)" "$(command -v npx)" "$TOOLS"/uv* "$TOOLS/pip" bin"#;
    laptop.sandbox.shell(tools).env("TOOLS", tool("packaging/bin")).run().ok();
    for name in ["cargo", "rustc", "git-fence", "fence-issuer"] {
        assert_eq!(laptop.person(&format!("command -v {name} || true")).ok(), "");
    }
    laptop
}

/// Leaves a release's wheel and npm packages in `~/files`, and no others.
fn download(laptop: &Laptop, release: &Path) {
    let script = r#"rm -rf files; mkdir files; cp "$FROM"/*.whl "$FROM"/*.tgz files"#;
    laptop.shell("", script).env("FROM", release).run().ok();
}

fn beside_the_files(laptop: &Laptop, script: &str) -> Ran {
    laptop.shell("files", script).run()
}

fn hooks_name_a_native_copy(laptop: &Laptop) {
    let copy = laptop.home("bin/git-fence");
    let hook = format!("{} harness claude-code --up", copy.display());
    assert!(laptop.sandbox.read(".claude/settings.json").replace('\'', "").contains(&hook));
    assert!(copy.symlink_metadata().unwrap().is_file());
    assert!(std::fs::read(copy).unwrap().starts_with(b"\x7fELF"));
}

fn stall(agent: &Session<'_>) {
    agent.command("git fence renew --ttl 100ms").run().ok();
    let board = || agent.command("git fence board --json").run().ok();
    eventually("the lease lapses", || board().contains("\"lapsed\"").then_some(()));
}

/// A stalls with its 0042, B takes over and lands its own, and A is refused however it tries.
fn plays_the_reference_incident(laptop: &Laptop) {
    laptop.person("git worktree add -q ../a; git worktree add -q ../b").ok();
    let [a, b] = laptop.sessions();
    a.write("db/0042_a.sql").says("has acquired").ok();
    a.shell("git add db; git commit -qm A").ok();
    b.write("db/0042_b.sql").refused("HELD");
    stall(&a);
    b.shell("put db/0042_b.sql").ok();
    b.land();
    b.end_turn();
    a.shell("git push --force origin HEAD:main").refused("FENCED");
    assert_eq!(laptop.on_main("db"), "0040_start.sql 0041_start.sql 0042_b.sql");
}

fn versions_of_the_copies(laptop: &Laptop) -> String {
    let script = "./git-fence --version; ./fence-issuer --version";
    laptop.shell(".local/share/git-fence/bin", script).run().ok()
}

fn upgrades_under_a_running_issuer(laptop: &Laptop, upgrade: &str) {
    let both = |version: &str| format!("git-fence {version}\nfence-issuer {version}");
    let holder = laptop.session("shop", "holder");
    let first = holder.command("git fence acquire label --json").run().json()["token"].as_u64();
    let old_issuer = laptop.issuer().unwrap();
    assert_eq!(versions_of_the_copies(laptop), both(VERSION));

    download(laptop, next_release());
    beside_the_files(laptop, upgrade).ok();
    let later = laptop.session("b", "later");
    assert_eq!(versions_of_the_copies(laptop), both(&next_version()));
    later.command("git fence acquire label --wait 0s").run().refused("HELD");
    assert_ne!(laptop.issuer().unwrap(), old_issuer);
    assert!(later.command("git fence acquire other --json").run().json()["token"].as_u64() > first);
}

/// For an installer that puts `git-fence` on the PATH. Nobody runs `up` after its upgrade.
fn lasts(prepare: &str, install: &str, clean: &str, remove: &str) {
    let laptop = laptop_with_nothing_installed();
    download(&laptop, this_release());
    beside_the_files(&laptop, &format!("{prepare}\n{install}\n{clean}; rm ./*")).ok();
    laptop.person("git fence up").says("New sessions of claude-code").ok();
    hooks_name_a_native_copy(&laptop);
    plays_the_reference_incident(&laptop);
    upgrades_under_a_running_issuer(&laptop, install);
    laptop.person("git fence doctor").omits("another build").ok();
    laptop.person(&format!("git fence down; {remove}; test ! -e ~/.local/bin/git-fence")).ok();
    assert!(!laptop.home("bin").exists());
}

/// For a runner that keeps the programs only in its cache.
fn is_run_once(runner: &str, clean: &str) {
    let laptop = laptop_with_nothing_installed();
    download(&laptop, this_release());
    laptop.person(&format!("{runner} up")).says("New sessions of claude-code").ok();
    laptop.person(&format!("{clean}; rm ~/files/*")).ok();
    let original = laptop.sandbox.read(laptop.home("bin/origin"));
    assert!(!Path::new(&original).exists(), "the cache still has the program");
    laptop.kill_the_issuer();
    hooks_name_a_native_copy(&laptop);
    plays_the_reference_incident(&laptop);
    upgrades_under_a_running_issuer(&laptop, &format!("cd ~/shop; {runner} up"));
}

#[test]
fn by_pip() {
    let pip = "pip --python ~/.local/bin/python3";
    lasts(
        "/usr/bin/python3 -m venv --without-pip ~/.local",
        &format!("{pip} install --no-index ./git_fence-*.whl"),
        "rm -rf ~/.cache",
        &format!("{pip} uninstall --yes git-fence"),
    );
}

#[test]
fn by_uv_tool() {
    let install = "uv tool install --offline ./git_fence-*.whl";
    lasts("", install, "uv cache clean", "uv tool uninstall git-fence");
}

#[test]
fn by_npm() {
    let remove =
        "npm uninstall --global --offline git-fence @git-fence/linux-x64 @git-fence/linux-arm64";
    lasts("", NPM, "npm cache clean --force", remove);
}

#[test]
fn by_uvx() {
    is_run_once(UVX, "uv cache clean");
}

#[test]
fn by_npx() {
    is_run_once(NPX, "rm -r ~/.npm");
}

#[test]
fn the_hooks_and_the_mcp_server_of_setup_outlast_a_cache() {
    for (runner, clean) in [(UVX, "uv cache clean"), (NPX, "rm -r ~/.npm")] {
        let laptop = laptop_with_nothing_installed();
        download(&laptop, this_release());
        let wire = format!(
            "git config fence.issuer local; {runner} init; {runner} setup claude-code; {clean}
             git add .; git commit -qm Wire; git push -q; git worktree add -q ../a; git worktree add -q ../b"
        );
        laptop.person(&wire).ok();
        let [a, b] = laptop.sessions();
        a.write("db/0042_a.sql").says("has acquired").ok();
        b.write("db/0042_b.sql").refused("HELD");

        let settings: fence_tests::Value =
            serde_json::from_str(&laptop.sandbox.read("a/.mcp.json")).unwrap();
        let server = &settings["mcpServers"]["git-fence"];
        let mut mcp = laptop.sandbox.command(server["command"].as_str().unwrap());
        mcp.args(server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        mcp.env("PATH", laptop.path_variable()).current_dir(laptop.sandbox.path("a"));
        let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#;
        mcp.feed(format!("{hello}\n")).says("serverInfo");
    }
}

#[test]
fn npms_launcher_passes_on_codes_and_signals_and_names_what_is_missing() {
    let laptop = laptop_with_nothing_installed();
    download(&laptop, this_release());
    beside_the_files(&laptop, "npm install --global --offline ./git-fence-[0-9]*.tgz").ok();
    laptop.person("git fence up").fails("is missing. Install both files together");
    beside_the_files(&laptop, NPM).ok();
    assert_eq!(laptop.person("git fence no-such-command").code, Some(2));

    let serve = "exec fence-issuer serve --listen 127.0.0.1:0 --stop-when-idle 100s";
    let mut launcher = laptop.shell("", serve).start_logging_to(&laptop.sandbox.path("log"));
    let address = eventually("the issuer listens", || {
        let log = laptop.sandbox.read("log");
        let line = log.lines().find(|line| line.contains("is listening"))?;
        line.rsplit_once("://")?.1.parse::<std::net::SocketAddr>().ok()
    });
    launcher.signal(fence_tests::process::Signal::TERM);
    eventually("the launcher ends", || launcher.has_exited().then_some(()));
    assert!(std::net::TcpStream::connect(address).is_err());

    download(&laptop, next_release());
    beside_the_files(&laptop, "npm install --global --offline ./git-fence-[0-9]*.tgz").ok();
    laptop.person("git fence up").fails(&format!("but its programs are {VERSION}"));
}

/// It installs the last commit, and not the work tree.
#[test]
#[ignore = "it compiles the programs again: tests/run --all runs it"]
fn by_cargo_from_a_git_url() {
    programs();
    let laptop = laptop_with_nothing_installed();
    let commit = outer_command("git").args(["rev-parse", "HEAD"]).run().ok();
    let url = format!("file://{}", project_root().display());
    let mut install = outer_command("cargo");
    install.args(["install", "--debug", "--locked", "--git", &url, "--rev", &commit]);
    install.args(["git-fence", "fence-issuer", "--root"]).arg(laptop.sandbox.path(".local"));
    // It shares what has been compiled, but must not replace the programs that other tests are running.
    install.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    install.arg("--target-dir").arg(laptop.sandbox.path("target")).run().ok();

    laptop.person("git fence up").says("New sessions of claude-code").ok();
    hooks_name_a_native_copy(&laptop);
    plays_the_reference_incident(&laptop);
}
