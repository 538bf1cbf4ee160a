//! Runs the commands of `docs/walkthrough.md` in one shell, against a real Gitea.

use fence_tests::gitea::{APP_INI, Gitea};
use fence_tests::sandbox::{free_port, is_root, programs};
use fence_tests::{Run, json, project_root};

/// A block of commands, and the lines that the page shows as its output.
struct Step<'a> {
    commands: &'a str,
    shown: Vec<&'a str>,
}

impl Step<'_> {
    fn ends_in_a_refusal(&self) -> bool {
        let codes = ["FENCED: ", "NO-LEASE: ", "BEHIND: "];
        self.shown.iter().any(|line| codes.iter().any(|code| line.starts_with(code)))
    }
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step<'_>> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step { commands: commands.trim(), shown: Vec::new() }),
            ("text", shown) => steps.last_mut().unwrap().shown.extend(shown.lines()),
            (kind, _) => panic!("a block of {kind} would not be run"),
        }
    }
    steps
}

fn matches(line: &str, shown: &str) -> bool {
    let after = |rest: &'_ str, piece: &str| Some(rest.split_once(piece)?.1.to_owned());
    shown.split('…').try_fold(line.to_owned(), |rest, piece| after(&rest, piece)).is_some()
}

/// In place of `sudo`, it keeps the installer inside the sandbox. The issuer ends with the shell.
const PRELUDE: &str = r#"
sudo() { case $1 in */install.sh) "$@" --prefix "$HOME/prefix" ;; *) "$@" ;; esac; }
trap '[ -n "${finished-}" ] || kill $!' EXIT
PATH=$HOME/prefix/bin:$PATH
"#;

#[test]
#[ignore = "it packs the programs, and needs Gitea"]
fn the_walk_through_works_as_written() {
    let gitea = Gitea::start(&["acme", "bot"]);
    gitea.create_repository("acme", "shop");
    gitea
        .api("acme", "PUT repos/acme/shop/collaborators/bot", &json!({"permission": "write"}))
        .ok();
    let sandbox = &gitea.sandbox;
    let account =
        if is_root() { "nobody".to_owned() } else { sandbox.command("id").arg("-un").run().ok() };
    let settings = [
        ("APP_INI", sandbox.at(APP_INI)),
        ("GITEA_ACCOUNT", account),
        ("SHOP_AS_YOU", gitea.url("acme", "acme/shop")),
        ("SHOP_AS_BOT", gitea.url("bot", "acme/shop")),
        ("ISSUER", format!("127.0.0.1:{}", free_port())),
        ("HOOK_KEY", sandbox.at("etc/hook.key")),
    ];

    let page = std::fs::read_to_string(project_root().join("docs/walkthrough.md")).unwrap();
    let mut steps = steps(&page);
    let for_the_reader =
        steps.remove(0).commands.lines().map(|line| line.split('=').next().unwrap());
    assert!(for_the_reader.eq(settings.iter().map(|(name, _)| *name)));
    let mut script = PRELUDE.to_owned();
    for (number, step) in steps.iter().enumerate() {
        let ending = if step.ends_in_a_refusal() { " && exit 1" } else { "" };
        script += &format!("{{\n{}{ending}\n:\n}} >~/step-{number} 2>&1\n", step.commands);
        // The reader copies the id from the screen.
        script += r"ID=$(sed -n 's/.*git fence reviewed \([0-9a-f][0-9a-f]*\).*/\1/p' ~/step-* | tail -n 1)";
        script += "\n";
    }
    script += "finished=yes\n";
    let mut shell = sandbox.shell(&script);
    shell.current_dir(project_root()).env("FENCE_BIN_DIR", programs()).envs(settings);
    // Debug builds are large, and packing them well would take a minute.
    let ran = shell.env("DPKG_DEB_COMPRESSOR_LEVEL", "1").env("GZIP", "-1").run();

    let output = |number: usize| std::fs::read_to_string(sandbox.path(format!("step-{number}")));
    for (number, step) in steps.iter().enumerate() {
        println!("{}\n--\n{}", step.commands, output(number).unwrap_or_default());
    }
    for (number, step) in steps.iter().enumerate() {
        let (commands, printed) = (step.commands, output(number).unwrap());
        assert!(ran.is_ok() || output(number + 1).is_ok(), "this step failed:\n{commands}\n{ran}");
        for shown in &step.shown {
            assert!(printed.lines().any(|line| matches(line, shown)), "it did not print {shown}");
        }
    }
}
