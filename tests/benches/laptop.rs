//! What `git fence up` costs an agent.

use std::fmt::Write;
use std::fs::File;

use fence_tests::laptop::{Laptop, SQL};
use fence_tests::{Run, Value, json};

use crate::report::{compare, megabytes, time};

/// The time of one hook, as the user's settings run it.
fn hook(
    laptop: &Laptop,
    (tree, session): (&str, &str),
    name: &str,
    tool: &str,
    input: Value,
) -> f64 {
    let event = json!({"hook_event_name": name, "session_id": session, "cwd": laptop.sandbox.path(tree), "tool_name": tool, "tool_input": input});
    let event = File::open(laptop.sandbox.write("event.json", event.to_string())).unwrap();
    time(
        laptop
            .sandbox
            .command(laptop.home("bin/git-fence"))
            .args(["harness", "claude-code", "--up"])
            .stdin(event),
    )
}

/// 20 work trees of 100,000 files, with 10 Django apps of 20 migrations each.
pub fn hooks(scale: usize) {
    let (laptop, mut stream) = (Laptop::new(true, "put manage.py"), String::new());
    let mut add = |name: String, text: &str| {
        writeln!(stream, "M 644 inline {name}\ndata {}\n{text}", text.len()).unwrap()
    };
    (0..100_000).for_each(|n| add(format!("src/p{}/m{}/f{n}.py", n / 2000, n / 50), ""));
    for (app, n) in (0..10).flat_map(|app| (1..=20).map(move |n| (app, n))) {
        let parent = if n == 1 { String::new() } else { format!("('app{app}', '{:04}_m')", n - 1) };
        let text = format!(
            "from django.db import migrations\nclass Migration(migrations.Migration):\n    dependencies = [{parent}]\n"
        );
        add(format!("app{app}/migrations/{n:04}_m.py"), &text);
        add(format!("app{app}/migrations/__init__.py"), "");
    }
    let start =
        "commit refs/heads/main\ncommitter T <t@example.com> now\ndata 0\nfrom refs/heads/main^0\n";
    laptop
        .shell("shop", "git fast-import --quiet --date-format=now")
        .feed(start.to_owned() + &stream)
        .ok();
    laptop.person("git reset -q --hard; git push -q; git fence up").ok();
    // Hard links save the disk two million inodes.
    for n in 1..20 * scale {
        let links = format!(
            "git worktree add -q --no-checkout ../t{n}; cp -al src manage.py ../t{n}; cp -a app* ../t{n}; git -C ../t{n} read-tree HEAD"
        );
        laptop.person(&links).ok();
    }
    laptop.person("git config core.trustctime false; for tree in . ../t*; do git -C $tree status --short; done; sync").ok();
    let (git, command) = (
        laptop.person("readlink ~/bin/git").ok(),
        json!({"command": "cargo test 2>&1 | tail -20 && git status"}),
    );
    let file = |n: usize| json!({"file_path": format!("src/p0/m{}/f{n}.py", n / 50)});
    let (idle, holder) = (("t1", "idle"), ("t2", "holder"));
    laptop.session("t1", "idle");
    laptop.session("t2", "holder");
    let first = hook(
        &laptop,
        holder,
        "PreToolUse",
        "Write",
        json!({"file_path": "app0/migrations/0021_a.py"}),
    );
    println!("a first write to a guarded path, which reads every work tree: {first:.0} ms");
    let names = [
        "git --version",
        "before a shell command",
        "after it, looking for changes",
        "before an edit",
        "before a file's first edit",
        "before a shell command, renewing a grant",
        "after it, renewing and looking",
    ];
    compare(&names, 500, |variant, round| match variant {
        0 => time(laptop.sandbox.command(&git).arg("--version")),
        1 | 5 => hook(
            &laptop,
            if variant == 1 { idle } else { holder },
            "PreToolUse",
            "Bash",
            command.clone(),
        ),
        2 | 6 => hook(
            &laptop,
            if variant == 2 { idle } else { holder },
            "PostToolUse",
            "Bash",
            command.clone(),
        ),
        3 => hook(&laptop, idle, "PreToolUse", "Edit", file(0)),
        _ => hook(&laptop, idle, "PreToolUse", "Edit", file(round + 1)),
    });
}

pub fn issuer(_scale: usize) {
    let laptop = Laptop::up(false, SQL);
    let board = || {
        time(
            laptop
                .sandbox
                .command(laptop.home("bin/git-fence"))
                .arg("board")
                .current_dir(laptop.sandbox.path("shop")),
        )
    };
    compare(
        &["board, with the issuer running", "starting it", "starting it for the first time"],
        20,
        |variant, _| {
            board();
            if variant > 0 {
                laptop.kill_the_issuer();
            }
            if variant == 2 {
                std::fs::remove_dir_all(laptop.home("issuer")).unwrap();
            }
            board()
        },
    );
    laptop.person("for n in $(seq 100); do git fence acquire db; git fence release; done").ok();
    let resident = laptop.person(&format!("ps -o rss= -p {}", laptop.issuer().unwrap())).ok();
    println!("resident after 100 turns: {}", megabytes(resident.parse().unwrap()));
}

pub fn long_commands(scale: usize) {
    let (laptop, counts) = (Laptop::up(false, SQL), [300 * scale, 3000 * scale]);
    let names = counts.map(|count| format!("{count} chained commands"));
    compare(&names.each_ref().map(String::as_str), 21, |variant, _| {
        let command = vec!["ls"; counts[variant]].join(" && ");
        hook(&laptop, ("a", "a"), "PreToolUse", "Bash", json!({"command": command}))
    });
}
