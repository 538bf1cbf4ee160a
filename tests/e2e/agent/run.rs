use fence_tests::agent::Team;
use fence_tests::process::{Signal, signal};
use fence_tests::{Run, Running, eventually};

/// Starts `git-fence run` on a script that first notes its process id, and waits for that.
fn start(team: &Team, options: &str, script: &str) -> (Running, u32) {
    let mut run = team.remote.sandbox.command("git-fence");
    run.current_dir(&team.a.clone.path)
        .args(["--holder", "agent-a", "run", "job"])
        .args(options.split(' '));
    let running = run.args(["--", "sh", "-c", script]).start();
    (
        running,
        eventually("the command starts", || {
            std::fs::read_to_string(team.a.clone.path.join("pid")).ok()?.trim().parse().ok()
        }),
    )
}

const IDLE: &str = "echo $$ >pid; while [ -e pid ]; do sleep 0.02; done";

fn events(team: &Team, kind: &str) -> usize {
    team.issuer.get("/v1/events?limit=1000").text.matches(&format!(r#""kind":"{kind}""#)).count()
}

fn has_gone(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z"))
}

#[test]
fn it_passes_on_input_and_the_exit_code_and_gives_back_only_what_it_took() {
    let team = Team::without_a_hook();
    let ran =
        team.a.command("run job -- sh -c").arg("cat; echo $FENCE_TOKEN; exit 42").feed("input ");
    assert_eq!(
        (ran.stdout.as_str(), ran.code, team.state_of("agent-a")),
        ("input 33\n", Some(42), None)
    );
    assert_eq!(team.a.fence("run job -- no-such-program").code, Some(127));
    team.a.fence("acquire docs --no-branch").ok();
    team.a.fence("run job -- git fence status").says("docs, job").ok();
    team.a.fence("status").says("holds docs with").ok();
}

#[test]
fn what_the_holder_acquires_meanwhile_stays_held_and_what_the_command_acquires_does_not() {
    for (acquired, kept) in [("docs", "holds docs with"), ("job", "holds job with")] {
        let team = Team::without_a_hook();
        let (run, _) =
            start(&team, "--no-branch", &format!("git fence acquire inner --no-branch; {IDLE}"));
        team.a.fence(&format!("acquire {acquired} --no-branch")).ok();
        std::fs::remove_file(team.a.clone.path.join("pid")).unwrap();
        run.finish().ok();
        team.a.fence("status").says(kept).ok();
    }
}

#[test]
fn it_renews_and_passes_on_signals() {
    let team = Team::without_a_hook();
    let (run, _) = start(&team, "--ttl 600ms", &format!("trap 'exit 7' TERM; {IDLE}"));
    eventually("it renews", || {
        (events(&team, "renew") + events(&team, "resume") >= 3).then_some(())
    });
    run.signal(Signal::TERM);
    assert_eq!((run.finish().code, team.state_of("agent-a")), (Some(7), None));
}

#[test]
fn killed_or_past_its_limit_it_leaves_no_renewer() {
    for options in ["--ttl 300ms", "--ttl 300ms --max 0s"] {
        let team = Team::without_a_hook();
        let (mut run, command) = start(&team, options, IDLE);
        if !options.contains("--max") {
            run.kill();
        }
        eventually("the lease lapses", || (team.state_of("agent-a")? == "lapsed").then_some(()));
        assert!(!has_gone(command));
        signal(command, Signal::KILL);
    }
}

#[test]
fn it_stops_the_whole_group_on_fenced_and_not_on_unavailable() {
    let mut team = Team::without_a_hook();
    let (mut run, grandchild) = start(&team, "--ttl 300ms", &format!("sh -c '{IDLE}' & wait"));
    team.issuer.process.kill();
    let mut warning = String::new();
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(run.child().stderr.as_mut().unwrap()),
        &mut warning,
    )
    .unwrap();
    assert!(
        warning.contains("cannot renew, and the command runs on") && !has_gone(grandchild),
        "{warning}"
    );
    team.issuer.restart();
    team.issuer.post("revoke", &fence_tests::json!({"token": 33, "reason": "test"})).ok();
    assert_eq!(run.finish().refused("FENCED").code, Some(3));
    eventually("the grandchild is gone", || has_gone(grandchild).then_some(()));
}

#[test]
fn it_shows_that_it_is_waiting() {
    let team = Team::without_a_hook();
    team.b.fence("acquire job --no-branch").ok();
    let run = team.a.command("run job --wait 5m -- echo done").start();
    team.issuer.wait_for_waiters(1);
    team.b.fence("release").ok();
    assert_eq!(
        run.finish().says("job is held by \"agent-b\"").says("waiting up to 5m").ok(),
        "done"
    );
}

#[test]
fn the_command_gets_the_terminal_and_gives_it_back() {
    let team = Team::without_a_hook();
    let inside = r#"git fence run job -- sh -c 'read -r line </dev/tty; echo "command got $line"'; read -r line; echo "shell got $line""#;
    for pipe in ["", "true | "] {
        let mut terminal = team.remote.sandbox.command("script");
        terminal.current_dir(&team.a.clone.path).args([
            "-qec",
            &format!("{pipe}{inside}"),
            "/dev/null",
        ]);
        terminal.feed("one\ntwo\n").says("command got one").says("shell got two").ok();
    }
}
