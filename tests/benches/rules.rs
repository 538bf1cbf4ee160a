//! What the rules on content add to a push.

use fence_tests::{Remote, Run};

use crate::histories::{HOUR, Stream, clone_of_main, many_branches, peak_memory, with_no_hook};
use crate::pushes::with_no_op_hooks;
use crate::report::{compare, time};

pub const RULES_FILE: &str = r#"version = 1
guard-history = true
guard-ref = ["agents/*"]
guard-path = ["db/migrations", "**/package-lock.json"]
guard-numbers = ["db/migrations"]
guard-serial = ["alembic/versions"]
"#;

pub fn every_rule(_: usize) {
    nothing_guarded(RULES_FILE);
}

/// A push that touches none of the paths in `rules`.
pub fn nothing_guarded(rules: &str) {
    let options = ["--repo-rules", "--agent-merges", "--agent-user", "*"];
    let remotes = [with_no_op_hooks(), Remote::fenced(&options), Remote::fenced(&options)];
    let mut stream = Stream::default();
    stream.start(rules, HOUR);
    (1..100).for_each(|number| stream.file(&format!("db/migrations/{number}_a.sql"), "a"));
    stream.load_into(&remotes[0], &[&remotes[1], &remotes[2]]);
    let clones = remotes.each_ref().map(clone_of_main);
    let names = ["/bin/true", "every rule, with no token", "every rule, with a new token"];
    compare(&names, 300, |variant, round| {
        let (clone, push) = (&clones[variant], ["--quiet", "HEAD:refs/heads/x"]);
        clone.commit("src/file");
        match variant {
            1 => time(&mut clone.push_command((), &push)),
            _ => time(&mut clone.push_command(round as u64 + 1, &push)),
        }
    });
}

pub fn a_migration_among_many_branches(scale: usize) {
    let (branches, open, migrations) = (5000 * scale, 200 * scale, 2000 * scale);
    println!("{branches} branches, {open} of them open, and {migrations} migrations");
    let remotes = [with_no_hook(), Remote::fenced(&["--repo-rules"])];
    let numbered =
        |number: usize, _| (format!("db/migrations/{number:06}_change.sql"), number.to_string());
    many_branches(RULES_FILE, [branches, open, migrations], numbered)
        .load_into(&remotes[0], &[&remotes[1]]);
    let clones = remotes.each_ref().map(clone_of_main);
    let push = |variant: usize, round: usize| {
        let number = migrations + open + 1 + round;
        clones[variant].git(&["checkout", "--quiet", "-b", &format!("new{round}"), "origin/main"]);
        clones[variant].commit(&format!("db/migrations/{number:06}_new.sql"));
        time(&mut clones[variant].push_command(round as u64 + 1, &["--quiet", "HEAD"]))
    };
    compare(&["no hook", "fenced"], 21, push);
    println!("peak memory of pre-receive: {}", peak_memory(&remotes[1], || _ = push(1, 21)));
    clones[1].commit(&format!("db/migrations/{:06}_taken.sql", migrations + 1));
    clones[1].push(99, &["HEAD"]).refused("BEHIND");
}

/// It has the shape of git's own: topics of three commits, each begun some way back and then merged.
fn long_history(commits: usize) -> Stream {
    let topics = commits / 4;
    let mut stream = Stream::default();
    let mut trunk = vec![stream.start(RULES_FILE, topics as u64 * HOUR + HOUR)];
    for topic in 0..topics {
        let age = (topics - topic) as u64 * HOUR;
        let path = if topic % 10 == 0 {
            format!("db/migrations/{}_a.sql", topic / 10 % 200 + 1)
        } else {
            format!("src/d{}/f{}", topic % 40, topic / 40 % 25)
        };
        let mut tip = trunk[topic - topic.min(topic * 7919 % 100)];
        for step in 0..3 {
            tip = stream.commit("topic", age - step, &[tip]);
            stream.file(&path, &format!("{topic} {step}"));
        }
        trunk.push(stream.commit("main", age - 3, &[trunk[topic], tip]));
        stream.file(&path, &format!("{topic} 2"));
    }
    stream
}

pub fn branches_at_old_commits(_: usize) {
    let remotes = [with_no_hook(), Remote::fenced(&["--repo-rules"]), with_no_op_hooks()];
    long_history(82_000).load_into(&remotes[0], &[&remotes[1], &remotes[2]]);
    let clones = remotes.each_ref().map(clone_of_main);
    let commits = clones[0].git(&["rev-list", "main"]);
    let commits: Vec<&str> = commits.lines().collect();
    println!("{} commits, with no commit-graph", commits.len());
    for count in [20, 200] {
        let names =
            ["no hook", "fenced", "/bin/true"].map(|name| format!("{count} branches, {name}"));
        compare(&names.each_ref().map(String::as_str), 7, |variant, round| {
            let spread = commits.iter().rev().skip(100 + round).step_by(commits.len() / count);
            let refs: Vec<String> = spread
                .enumerate()
                .map(|(n, commit)| format!("{commit}:refs/heads/old/{n}"))
                .collect();
            let took = time(clones[variant].push_command((), &["--quiet"]).args(refs));
            let delete = "git for-each-ref --format='delete %(refname)' refs/heads/old | git update-ref --stdin";
            remotes[variant].sandbox.shell(delete).current_dir(&remotes[variant].path).run().ok();
            took
        });
    }
    let oldest = format!("{}:refs/heads/oldest", commits[commits.len() - 100]);
    println!(
        "peak memory of pre-receive: {}",
        peak_memory(&remotes[1], || drop(clones[1].push((), &[&oldest]).ok()))
    );
}
