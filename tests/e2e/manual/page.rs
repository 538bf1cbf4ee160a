//! Runs a page's commands in one shell, and holds their output to what the page shows.

use std::process::Command;

use fence_tests::{Run, Sandbox, project_root};

pub fn read(name: &str) -> String {
    std::fs::read_to_string(project_root().join("docs").join(name)).unwrap()
}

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
            // What only a harness or a CI service can run has tests of its own.
            ("console" | "yaml", _) => {}
            (kind, _) => panic!("a block of {kind} would not be run"),
        }
    }
    steps
}

fn matches(line: &str, shown: &str) -> bool {
    let after = |rest: &'_ str, piece: &str| Some(rest.split_once(piece)?.1.to_owned());
    shown.split('…').try_fold(line.to_owned(), |rest, piece| after(&rest, piece)).is_some()
}

/// `prelude` comes before the page's commands, and `prepare` may add to the shell's environment.
pub fn follow(sandbox: &Sandbox, prelude: &str, page: &str, prepare: impl FnOnce(&mut Command)) {
    let (steps, mut script) = (steps(page), format!("{prelude}\n"));
    for (number, step) in steps.iter().enumerate() {
        let ending = if step.ends_in_a_refusal() { " && exit 1" } else { "" };
        script += &format!("{{\n{}{ending}\n:\n}} >~/step-{number} 2>&1\n", step.commands);
        // The reader copies the id from the screen.
        script += r"ID=$(sed -n 's/.*git fence reviewed \([0-9a-f][0-9a-f]*\).*/\1/p' ~/step-* | tail -n 1)";
        script += "\n";
    }
    script += "finished=yes\n";
    let mut shell = sandbox.shell(&script);
    prepare(&mut shell);
    let ran = shell.run();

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
