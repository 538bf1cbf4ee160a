use fence_tests::agent::Team;
use fence_tests::{Run, Sandbox};

#[test]
fn of_32_racing_writers_with_one_hash_exactly_one_wins() {
    let sandbox = Sandbox::default();
    // Large, so that comparing takes long enough for writers to overlap.
    sandbox.write("real/plan", vec![b'x'; 1 << 18]);
    sandbox.shell("chmod 750 real/plan; ln -s real/plan link").run().ok();
    let hash = sandbox.shell("git fence read link --json").run().json()["sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    let script = |writer: usize| {
        format!(
            "printf {writer} | git fence write {} --expect {hash}",
            ["link", "real/plan"][writer % 2]
        )
    };
    let writers: Vec<_> = (0..32).map(|writer| sandbox.shell(&script(writer)).start()).collect();
    let outcomes: Vec<_> = writers.into_iter().map(|writer| writer.finish()).collect();
    let winners: Vec<_> = (0..32).filter(|writer| outcomes[*writer].is_ok()).collect();
    assert_eq!(winners, [sandbox.read("link").parse::<usize>().unwrap()]);
    assert_eq!(outcomes.iter().filter(|outcome| outcome.code == Some(3)).count(), 31);
    assert_eq!(
        sandbox.shell("test -L link; stat -c %a real/plan; ls -A real").run().ok(),
        "750\nplan"
    );
}

#[test]
fn a_write_needs_the_hash_that_was_read_and_a_grant_that_is_not_lost() {
    let team = Team::without_a_hook();
    let (a, write) = (&team.a, |hash: &str| {
        team.a.command(&format!("write docs/plan.md --expect {hash}")).feed("text\r\n")
    });
    a.fence("read docs/plan.md").says("sha256: absent").ok();
    let hash = write("absent").ok().replace("sha256: ", "");
    assert_eq!(a.fence("read docs/plan.md").says(&hash).stdout, "text\r\n");
    write("absent").refused("FENCED").omits(&hash);
    assert_eq!(write("abc").code, Some(2));

    a.fence("acquire docs").ok();
    team.a_stalls();
    write(&hash).ok();
    assert_eq!(team.state_of("agent-a").unwrap(), "live", "a write resumes a lapsed grant");
    team.a_stalls();
    team.b.fence("acquire docs").ok();
    write(&hash).refused("FENCED").says("agent-b");
}
