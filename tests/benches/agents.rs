//! What the agent's tools cost.

use std::fs::File;

use fence_tests::agent::Team;
use fence_tests::database::Postgres;
use fence_tests::{Run, json};

use crate::report::{compare, time};
use crate::servers::start_etcd;

pub fn harness(_scale: usize) {
    let team = Team::connected();
    let sandbox = &team.remote.sandbox;
    team.a.commit_migration("0001_start.sql", "start");
    team.a.fence("init").ok();
    team.a.fence("acquire db/migrations").ok();
    let event = |tool: &str, input| json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": team.a.clone.path, "tool_name": tool, "tool_input": input});
    let edit = sandbox
        .write("edit.json", event("Edit", json!({"file_path": "db/migrations/1.sql"})).to_string());
    // With no grant, an edit of a guarded path would acquire it. This one is only looked up in the rules.
    let free_edit =
        sandbox.write("free.json", event("Edit", json!({"file_path": "src/main.rs"})).to_string());
    let shell = sandbox.write(
        "shell.json",
        event("Bash", json!({"command": "cargo test 2>&1 | tail -20 && git status"})).to_string(),
    );
    // By its full path, like ours, so that both are started in the same way.
    let git = sandbox.shell("command -v git").run().ok();
    let names = [
        "git --version",
        "an edit, with no grant",
        "an edit, renewing a grant",
        "a shell command, renewing a grant",
    ];
    compare(&names, 500, |variant, _| {
        if variant == 0 {
            return time(sandbox.command(&git).arg("--version"));
        }
        let mut hook = sandbox.command(fence_tests::program("git-fence"));
        hook.env("FENCE_HOLDER", if variant == 1 { "nobody" } else { "agent-a" });
        time(
            hook.args(["harness", "claude-code"])
                .stdin(File::open([&free_edit, &edit, &shell][variant - 1]).unwrap()),
        )
    });
}

pub fn run(_scale: usize) {
    let team = Team::connected();
    let (_etcd, port) = start_etcd(&team.remote.sandbox);
    compare(&["etcdctl lock x true", "git fence run -- true"], 100, |variant, _| match variant {
        0 => time(team.remote.sandbox.command("etcdctl").args([
            &format!("--endpoints=127.0.0.1:{port}"),
            "lock",
            "x",
            "true",
        ])),
        _ => time(&mut team.a.command("run -- true")),
    });
}

/// The baseline is psql, giving each migration a transaction and a row in a table of versions.
pub fn migrations(scale: usize) {
    let (team, count) = (Team::connected(), 200 * scale);
    let postgres = Postgres::start(&team.remote.sandbox);
    let mut script = String::new();
    for n in 1..=count {
        let sql = format!("CREATE TABLE t{n} (id int PRIMARY KEY, name text);");
        team.a.file(&format!("db/migrations/{n}_t.up.sql"), &sql);
        script.push_str(&format!("BEGIN; {sql} INSERT INTO versions VALUES ({n}); COMMIT;\n"));
    }
    let script = team.remote.sandbox.write("all.sql", script);
    team.a.fence("acquire db/migrations --ttl 1h").ok();
    let names = [
        format!("{count} migrations, psql"),
        "git fence db migrate".into(),
        "the same, with --enforce".into(),
    ];
    compare(&names.each_ref().map(String::as_str), 9, |variant, round| {
        let name = format!("bench_{variant}_{round}");
        postgres.sql("postgres", &format!("CREATE DATABASE {name} OWNER app")).ok();
        let [url, admin] = ["app", "postgres"]
            .map(|user| postgres.url(user).replace("/shop", &format!("/{name}")));
        postgres
            .psql(&url)
            .args(["-c", "CREATE TABLE versions (version bigint PRIMARY KEY)"])
            .run()
            .ok();
        if variant == 0 {
            return time(postgres.psql(&url).arg("-f").arg(&script));
        }
        team.a
            .command(["db install --grant app", "db install --enforce app"][variant - 1])
            .env("DATABASE_URL", admin)
            .run()
            .ok();
        time(team.a.command("db migrate").env("DATABASE_URL", url))
    });
}
