//! What `git fence acquire` and `git fence push` cost, on a remote with no hook.

use std::fmt::Write;

use fence_tests::Run;
use fence_tests::agent::Team;

use crate::report::{compare, time};

const RULES: &str = "version = 1\nguard-history = true\nguard-path = [\"db\", \"**/a.lock\"]\nguard-numbers = [\"db\"]\n";

fn team_with_rules() -> Team {
    let team = Team::without_a_hook();
    team.a.file(".git-fence.toml", RULES);
    team.a.clone.sh("git add .; git commit -qm Rules; git push -q origin HEAD:main");
    team
}

/// On a hosted forge each connection costs about a second, and a process some milliseconds.
pub fn connections(_scale: usize) {
    let team = team_with_rules();
    let trace = team.remote.sandbox.path("trace");
    // The first push finds out that the remote takes no push options.
    team.a.clone.sh("export FENCE_HOLDER=agent-a; git fence acquire; git fence push");
    for (name, file, words) in [
        ("acquire", "README", "acquire db"),
        ("push, of a migration", "db/0001_a.sql", "push"),
        ("push, of nothing guarded", "README", "push"),
    ] {
        team.a.clone.commit(file);
        std::fs::write(&trace, "").unwrap();
        team.a.command(words).env("GIT_TRACE", &trace).run().ok();
        let said = std::fs::read_to_string(&trace).unwrap();
        let count = |program: &str| said.matches(&format!("built-in: git {program}")).count();
        let connections = count("upload-pack") + count("receive-pack");
        println!(
            "{name:<44}{connections:>3} connections{:>4} git processes, on both sides",
            count("")
        );
    }
}

pub fn lock_files(scale: usize) {
    let (team, count) = (team_with_rules(), 300 * scale);
    team.a.fence("acquire packages --ttl 1h").ok();
    let names = [format!("{count} lock files, git push"), "git fence push".to_owned()];
    compare(&names.each_ref().map(String::as_str), 15, |variant, round| {
        for n in 0..count {
            team.a.file(&format!("packages/{n}/a.lock"), &format!("{n} {variant} {round}\n"));
        }
        team.a.clone.sh("git add .; git commit -qm Bump");
        time(&mut if variant == 0 {
            team.a.clone.push_command((), &["HEAD"])
        } else {
            team.a.command("push")
        })
    });
}

/// `main` gains a migration with each commit, and an open branch leaves it at each.
fn team_among(branches: usize) -> Team {
    let team = team_with_rules();
    let now = fence_common::Timestamp::now().0 as usize / 1000;
    let mut stream = "reset refs/heads/main\nfrom refs/heads/main^0\n".to_owned();
    for n in 1..=branches {
        let made = format!("committer T <t@example.com> {} +0000\ndata 0", now + n);
        let file = |path: String| format!("M 644 inline {path}\ndata {}\n{path}", path.len());
        let (migration, code) = (file(format!("db/{n:05}_m.sql")), file(format!("src/{n}")));
        writeln!(stream, "commit refs/heads/main\nmark :{n}\n{made}\n{migration}").unwrap();
        writeln!(stream, "commit refs/heads/open/{n}\n{made}\nfrom :{n}\n{code}").unwrap();
    }
    let mut import = team.remote.sandbox.command("git");
    import.args(["--git-dir", "shop.git", "fast-import", "--quiet"]).feed(stream).ok();
    team.remote.git(&["gc", "--quiet"]).ok();
    team.a.clone.sh("git pull -q origin main; git fetch -q");
    team.a.fence("acquire db --ttl 1h").ok();
    team
}

pub fn growth(scale: usize) {
    let sizes = [500 * scale, 1500 * scale];
    let teams = sizes.map(team_among);
    let names = sizes.map(|size| format!("a migration among {size} branches"));
    compare(&names.each_ref().map(String::as_str), 15, |variant, round| {
        let a = &teams[variant].a;
        a.clone.commit(&format!("db/9{round:04}_a.sql"));
        time(&mut a.command("push"))
    });
}
