//! What the hook adds to a push. The baseline has `/bin/true` in the same two hook slots.

use std::fmt::Write;

use fence_tests::git::Presents;
use fence_tests::{Clone, Issuer, Remote, Run, Sandbox, Value, json};

use crate::report::{Samples, compare, megabytes, time};

pub fn with_no_op_hooks() -> Remote {
    let remote = Remote::plain(&[]);
    remote.git(&["config", "receive.advertisePushOptions", "true"]).ok();
    for slot in ["pre-receive", "reference-transaction"] {
        std::os::unix::fs::symlink("/bin/true", remote.path.join("hooks").join(slot)).unwrap();
    }
    remote
}

pub fn one_commit(scale: usize) {
    let marks = 100_000 * scale;
    let remotes = [
        with_no_op_hooks(),
        Remote::fenced(&[]),
        Remote::fenced(&[]),
        Remote::fenced(&[]),
        Remote::fenced(&[]),
        Remote::fenced(&[]),
    ];
    let issuer = Issuer::start(&remotes[2].sandbox, &["--data", "issuer"]);
    remotes[2].admin("install", &["--issuer", &issuer.url]).ok();
    let mark = |n: usize| json!({"version": 1, "repository": "shop", "resource": format!("refs/heads/old/{n}"), "token": 1, "time": "2026-01-01T00:00:00Z"});
    remotes[3]
        .sandbox
        .write("marks.jsonl", (0..marks).map(|n| format!("{}\n", mark(n))).collect::<String>());
    remotes[3].admin("import", &["marks.jsonl"]).ok();
    remotes[4].admin("install", &["--guard-path", "db", "--guard-history"]).ok();
    let clones = remotes.each_ref().map(|remote| remote.clone_as("a"));
    let crowded = format!("standalone, with {marks} marks");
    let names = [
        "/bin/true",
        "standalone",
        "connected",
        &crowded,
        "standalone, with path and history rules",
        "no token",
    ];
    // A new token each time, so that every fenced push writes and syncs a mark.
    compare(&names, 300, |variant, round| {
        let clone = &clones[variant];
        clone.commit("file");
        match variant {
            2 => {
                let grant = issuer.grant("a", &["refs/heads/x"]);
                let took = time(&mut push_to_x(clone, &grant));
                issuer.release(&grant);
                took
            }
            5 => time(&mut push_to_x(clone, ())),
            _ => time(&mut push_to_x(clone, round as u64 + 1)),
        }
    });
    let clone = &clones[2];
    clone.commit("file");
    let measured = "--receive-pack=/usr/bin/time -f %M -o \"$HOME/peak\" git-receive-pack";
    push_to_x(clone, &issuer.grant("a", &["refs/heads/x"])).arg(measured).run().ok();
    let peak = megabytes(clone.sandbox.read("peak").trim().parse().unwrap());
    println!("largest process on the server's side, hooks included: {peak}");
}

fn push_to_x(clone: &Clone, presents: impl Presents) -> std::process::Command {
    clone.push_command(presents, &["--quiet", "HEAD:refs/heads/x"])
}

/// `main` has the files, and `x` adds the commits. Every tenth changes a guarded path.
fn large_history(files: usize, commits: usize) -> String {
    let mut stream = String::new();
    let file = |stream: &mut String, n: usize, edit: usize| {
        let content = format!("{n} {edit}\n");
        write!(
            stream,
            "M 644 inline d{}/e{}/f{n}\ndata {}\n{content}",
            n % 50,
            n / 50 % 20,
            content.len()
        )
        .unwrap();
    };
    let commit = |branch: &str, time: usize| {
        format!(
            "commit refs/heads/{branch}\ncommitter T <t@example.com> {} +0000\ndata 0\n",
            1_700_000_000 + time
        )
    };
    stream.push_str(&commit("main", 0));
    (0..files).for_each(|n| file(&mut stream, n, 0));
    for edit in 1..=commits {
        stream.push_str(&commit("x", edit));
        stream.push_str(if edit == 1 { "from refs/heads/main\n" } else { "" });
        let folder = if edit % 10 == 0 { edit / 10 % 20 } else { 20 + edit % 30 };
        file(&mut stream, edit * 7919 % (files / 50) * 50 + folder, edit);
    }
    stream
}

pub fn guarded_paths(scale: usize) {
    let (files, commits) = (50_000 * scale, 2000 * scale);
    let source = Sandbox::default();
    source
        .shell("git init -q --bare source.git; git -C source.git fast-import --quiet")
        .feed(large_history(files, commits))
        .ok();
    source.shell("git -C source.git repack -qadf; git clone -q --bare --no-local --single-branch source.git base.git").run().ok();
    let paths: Vec<String> =
        (0..20).flat_map(|n| ["--guard-path".to_owned(), format!("d{n}")]).collect();
    let fresh = |is_fenced: bool, earlier_hook: Option<&str>| {
        let remote = if is_fenced { Remote::plain(&[]) } else { with_no_op_hooks() };
        remote
            .sandbox
            .shell(&format!(
                "cp -a {0}/objects {0}/packed-refs shop.git; rm shop.git/refs/heads/main",
                source.at("base.git")
            ))
            .run()
            .ok();
        earlier_hook.inspect(|body| remote.hook("pre-receive", body));
        if is_fenced {
            remote.admin("install", &paths.iter().map(String::as_str).collect::<Vec<&str>>()).ok();
        }
        let mut push = remote.sandbox.command("git");
        push.args([
            "-C",
            &source.at("source.git"),
            "push",
            "-q",
            "-ofence=1",
            &remote.sandbox.at("shop.git"),
            "x",
        ]);
        (remote, push)
    };
    println!(
        "{commits} commits into {files} files, with 20 guarded paths of {} files each",
        files / 50
    );
    let mut in_hooks = [Samples::default(), Samples::default()];
    let medians =
        compare(&["/bin/true", "fenced"], if scale == 1 { 21 } else { 3 }, |variant, _| {
            let (remote, mut push) = fresh(variant == 1, None);
            let took = time(push.env("GIT_TRACE2_EVENT", remote.sandbox.path("trace")));
            assert!(variant == 0 || remote.marks().len() == 21);
            in_hooks[variant].0.push(time_in_hooks(&remote.sandbox.read("trace")));
            took
        });
    let added = in_hooks[1].median() - in_hooks[0].median();
    println!(
        "time added inside hooks, by git's own trace: {added:.1} ms, or {:.1}% of the push",
        100.0 * added / medians[0]
    );
    // The earlier hook is the fence's child, and starts when the fence has done its work.
    let (remote, mut push) =
        fresh(true, Some(r#"awk '/VmHWM/ {print $2}' /proc/$PPID/status >"$HOME/peak""#));
    push.run().ok();
    println!(
        "peak memory of pre-receive: {}",
        megabytes(remote.sandbox.read("peak").trim().parse().unwrap())
    );
}

fn time_in_hooks(trace: &str) -> f64 {
    let events: Vec<Value> =
        trace.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let hooks = events.iter().filter(|event| event["child_class"] == "hook");
    let ends = hooks.filter_map(|start| {
        events.iter().find(|end| {
            end["event"] == "child_exit"
                && end["sid"] == start["sid"]
                && end["child_id"] == start["child_id"]
        })
    });
    ends.map(|end| end["t_rel"].as_f64().unwrap() * 1000.0).sum()
}

pub fn many_refs(scale: usize) {
    for (mode, rounds) in [("--atomic", 5), ("--no-atomic", 1)] {
        for count in [500 * scale, 5000 * scale] {
            let names = ["/bin/true", "fenced"].map(|name| format!("{count} refs {mode}, {name}"));
            compare(&names.each_ref().map(String::as_str), rounds, |variant, _| {
                let remote = if variant == 0 { with_no_op_hooks() } else { Remote::fenced(&[]) };
                let clone = remote.clone_as("a");
                clone.sh(&format!("seq {count} | sed 's|.*|create refs/heads/m/& HEAD|' | git update-ref --stdin; git pack-refs --all; sync"));
                time(
                    &mut clone.push_command(1, &["--quiet", mode, "refs/heads/m/*:refs/heads/m/*"]),
                )
            });
        }
    }
}

pub fn many_repositories(scale: usize) {
    let (sandbox, count) = (Sandbox::default(), 5000 * scale);
    sandbox.write("app.ini", format!("WORK_PATH = {}\n", sandbox.root().display()));
    sandbox.write("data/home/.gitconfig", "[receive]\nadvertisePushOptions = true\n");
    sandbox.shell("git init -q --bare --template= model.git").run().ok();
    let dispatcher =
        sandbox.script("model.git/hooks/pre-receive", "exec hooks/pre-receive.d/git-fence");
    for number in 0..count {
        let folder =
            sandbox.path(format!("data/gitea-repositories/owner{}/r{number}.git", number % 100));
        ["hooks/pre-receive.d", "objects", "refs"]
            .iter()
            .for_each(|name| std::fs::create_dir_all(folder.join(name)).unwrap());
        for name in ["HEAD", "config"] {
            std::fs::copy(sandbox.path("model.git").join(name), folder.join(name)).unwrap();
        }
        std::fs::copy(&dispatcher, folder.join("hooks/pre-receive")).unwrap();
    }
    sandbox.command("sync").run().ok();
    let copy = r#"for hooks in data/gitea-repositories/*/*/hooks; do echo >"$hooks/one"; echo >"$hooks/pre-receive.d/two"; done; sync"#;
    let names = [
        format!("a shell writing two files in each of {count}"),
        "install".into(),
        "install again".into(),
        "doctor".into(),
    ];
    compare(&names.each_ref().map(String::as_str), 1, |variant, _| match variant {
        0 => time(&mut sandbox.shell(copy)),
        1 | 2 => time(&mut sandbox.installer(&["--gitea", "app.ini"])),
        _ => time(&mut sandbox.shell("fence-hook doctor --gitea app.ini")),
    });
}
