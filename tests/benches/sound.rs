//! What Sound adds to a push, and how long `audit` takes.

use fence_tests::{Remote, Run};

use crate::histories::{HOUR, Stream, clone_of_main, many_branches, peak_memory, with_no_hook};
use crate::report::{compare, time};
use crate::rules::{RULES_FILE, nothing_guarded};

/// As `git fence init` writes it.
const SOUND: &str = r#"version = 2
guard-history = true
never-rivals = ["dependabot/*", "renovate/*"]
guard-path = ["**/migrations"]

[[migrations]]
tool = "django"
path = "**/migrations"

[[migrations]]
tool = "goose"
path = "db/migrations"
"#;

/// All are in one app, which is the most to read.
fn django(number: usize, parent: usize) -> (String, String) {
    let parent =
        if parent == 0 { String::new() } else { format!("(\"shop\", \"{parent:05}_field\"),") };
    let text = format!(
        "from django.db import migrations, models\n\n\nclass Migration(migrations.Migration):\n\n    \
         dependencies = [\n        {parent}\n    ]\n\n    operations = [\n        migrations.AddField(\n            \
         model_name=\"order\",\n            name=\"field_{number}\",\n            \
         field=models.CharField(blank=True, default=\"\", max_length={number}),\n        ),\n    ]\n"
    );
    (format!("shop/migrations/{number:05}_field.py"), text)
}

fn goose(number: usize, _: usize) -> (String, String) {
    (
        format!("db/migrations/{number:06}_change.sql"),
        format!("-- +goose Up\nCREATE TABLE t{number} (id int);\n"),
    )
}

pub fn no_migration(_: usize) {
    nothing_guarded(SOUND);
}

pub fn a_django_migration(scale: usize) {
    let (open, migrations) = (200 * scale, 2000 * scale);
    for branches in [5000 * scale, open] {
        println!("{branches} branches, {open} of them open, and {migrations} migrations");
        let remotes = [with_no_hook(), Remote::fenced(&["--repo-rules"])];
        many_branches(SOUND, [branches, open, migrations], django)
            .load_into(&remotes[0], &[&remotes[1]]);
        let clones = remotes.each_ref().map(clone_of_main);
        let prepare = |variant: usize, round: usize, parent: usize| {
            let (clone, (path, text)) =
                (&clones[variant], django(migrations + open + 1 + round, parent));
            clone.git(&["checkout", "--quiet", "-b", &format!("new{round}"), "origin/main"]);
            clone.sandbox.write(clone.path.join(path), text);
            clone.sh("git add --all; git commit -qm New");
            clone.push_command(round as u64 + 1, &["--quiet", "HEAD"])
        };
        compare(&["no hook", "fenced"], 21, |variant, round| {
            time(&mut prepare(variant, round, migrations))
        });
        let peak = peak_memory(&remotes[1], || _ = prepare(1, 21, migrations).run().ok());
        println!("peak memory of pre-receive: {peak}");
        prepare(1, 22, migrations - 1).run().refused("BEHIND");
    }
}

/// Each branch adds a migration. A hook that comes after ours refuses the push, so that no ref is made.
pub fn many_branches_in_one_push(_: usize) {
    for (name, rules) in [("Sound", SOUND), ("Unique", RULES_FILE)] {
        let remotes = [with_no_hook(), with_no_hook()];
        remotes
            .iter()
            .for_each(|remote| remote.hook("pre-receive", "cat >/dev/null; echo Judged; exit 1"));
        remotes[1].admin("install", &["--repo-rules"]).ok();
        let mut stream = Stream::default();
        stream.start(rules, HOUR);
        (1..100).map(|number| goose(number, 0)).for_each(|(path, text)| stream.file(&path, &text));
        stream.load_into(&remotes[0], &[&remotes[1]]);
        let (clone, mut branches) = (clone_of_main(&remotes[0]), String::new());
        for (path, text) in (100..1100).map(|number| goose(number, 0)) {
            let group = if branches.matches("commit ").count() < 100 { "few" } else { "more" };
            branches += &format!(
                "commit refs/heads/new/{group}/{}\ncommitter T <t@example.com> now\ndata 0\nfrom origin/main\n\
                 M 644 inline {path}\ndata {}\n{text}\n",
                &path["db/migrations/".len()..],
                text.len(),
            );
        }
        clone.command(&["fast-import", "--quiet", "--date-format=now"]).feed(branches).ok();
        let costs =
            [(100, "refs/heads/new/few/*"), (1000, "refs/heads/new/*")].map(|(count, refs)| {
                let names = ["no rules", name].map(|name| format!("{count} branches, {name}"));
                let times = compare(&names.each_ref().map(String::as_str), 9, |variant, _| {
                    let mut push = clone.command(&["push", "-ofence=1"]);
                    push.arg(&remotes[variant].path).arg(format!("{refs}:{refs}"));
                    let started = std::time::Instant::now();
                    push.run().fails("Judged");
                    started.elapsed().as_secs_f64() * 1000.0
                });
                times[1] - times[0]
            });
        println!("ten times the branches cost {name} {:.1} times as much", costs[1] / costs[0]);
    }
}

/// Every commit adds a migration.
pub fn audit(scale: usize) {
    for (name, migration) in
        [("Django", django as fn(usize, usize) -> (String, String)), ("goose", goose)]
    {
        let (remote, mut stream, commits) = (with_no_hook(), Stream::default(), 1000 * scale);
        let mut tip = stream.start(SOUND, commits as u64 + HOUR);
        for number in 1..=commits {
            tip = stream.commit("main", (commits - number) as u64 + HOUR, &[tip]);
            let (path, text) = migration(number, number - 1);
            stream.file(&path, &text);
        }
        stream.load_into(&remote, &[]);
        let clone = clone_of_main(&remote);
        clone.command(&["fence", "audit"]).run().says(&format!("{commits} change migrations")).ok();
        let commands: [&[&str]; 2] =
            [&["log", "-p", "--", "shop/migrations", "db/migrations"], &["fence", "audit"]];
        let names = ["git log -p", "git fence audit"].map(|command| format!("{name}: {command}"));
        compare(&names.each_ref().map(String::as_str), 7, |variant, _| {
            time(&mut clone.command(commands[variant]))
        });
    }
}
