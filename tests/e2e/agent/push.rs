use fence_tests::agent::Team;
use fence_tests::{Run, program};

const BRANCH: &str = "feat/billing-schema";

/// A is granted and stalls; B takes over, pushes 0042 and releases. Gives B's commit.
fn until_a_wakes(team: &Team) -> String {
    team.a.fence("acquire db/migrations").ok();
    team.a.clone.commit("db/migrations/0042_a.sql");
    team.a_stalls();
    team.b.fence("acquire db/migrations").ok();
    let commit = team.b.clone.commit("db/migrations/0042_b.sql");
    team.b.fence("push").ok();
    team.b.fence("release").ok();
    commit
}

#[test]
fn each_way_round_is_refused_with_or_without_a_hook() {
    let transcripts = [Team::without_a_hook(), Team::connected()].map(|team| {
        let (commit, a) = (until_a_wakes(&team), &team.a);
        let mut said = vec![a.fence("push")];
        a.clone.sh(&format!("git fetch -q; git rebase -q origin/{BRANCH}; git checkout -qb other"));
        for write in ["push", "renew", "status", "run -- true", "write file --expect absent"] {
            assert_eq!(a.fence(write).refused("FENCED").code, Some(3));
        }
        a.clone.sh(&format!("git checkout -q {BRANCH}; git reset -q --hard {BRANCH}@{{1}}"));
        said.extend([
            a.fence("timeline db/migrations"),
            a.fence("acquire db/migrations"),
            a.fence("push"),
        ]);
        assert_eq!(team.remote.tip(BRANCH), Some(commit.clone()));

        a.fence("acquire").ok();
        a.fence("push --discard 1234567").refused("INVALID");
        a.fence("acquire db/migrations").ok();
        a.fence(&format!("push --discard {commit}")).ok();
        said.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n")
    });
    snapshot!(transcripts[0]);
}

#[test]
fn push_says_which_protection_is_in_force() {
    let team = Team::without_a_hook();
    team.a.fence("acquire").ok();
    let steps: [(&[&str], &str); 4] = [
        (&[], "recorded-tip"),
        (&["--guard-ref", "x"], "standalone"),
        (&["--issuer", &team.issuer.url], "connected"),
        (&["--uninstall"], "recorded-tip"),
    ];
    for (options, protection) in steps {
        if !options.is_empty() {
            team.remote.admin("install", options).ok();
        }
        team.a.clone.commit("file");
        assert_eq!(team.a.fence("push --json").json()["protection"], protection);
        team.a
            .fence("doctor")
            .says(if protection == "recorded-tip" { "has no hook" } else { "runs the hook" })
            .ok();
    }
}

#[test]
fn anothers_commit_is_not_replaced_whatever_was_fetched_or_configured() {
    let team = Team::without_a_hook();
    let a = &team.a;
    a.fence("acquire").ok();
    a.clone.commit("a");
    a.fence("push").ok();
    team.b.clone.write((), BRANCH).ok();
    let theirs = team.remote.tip(BRANCH);
    a.clone.sh("git fetch -q; git config remote.origin.push '+refs/heads/*:refs/heads/*'; git config remote.origin.mirror true");
    a.fence("acquire more").ok();
    a.clone.commit("a");
    a.fence("push").refused("BEHIND").says("1 commit that you lack");
    assert_eq!(team.remote.tip(BRANCH), theirs);
}

#[test]
fn rebasing_ones_own_branch_needs_no_flag_even_under_a_new_token() {
    let team = Team::connected();
    let a = &team.a;
    for round in 0..2 {
        a.fence("acquire").ok();
        a.clone.commit("own");
        a.fence("push -u").ok();
        team.b.clone.write((), "main").ok();
        a.fence("release").ok();
        a.fence("acquire").ok();
        a.clone.git(&["rebase", "origin/main"]);
        a.fence("push origin").ok();
        assert_eq!(
            team.remote.tip(BRANCH),
            Some(a.clone.git(&["rev-parse", "HEAD"])),
            "round {round}"
        );
    }
    assert_eq!(
        a.clone.git(&["rev-parse", "--abbrev-ref", "@{upstream}"]),
        format!("origin/{BRANCH}")
    );
}

#[test]
fn a_push_whose_reply_was_lost_can_be_repeated() {
    let team = Team::connected();
    let a = &team.a;
    a.fence("acquire").ok();
    for moves_on in [false, true] {
        a.clone.commit("file");
        // The ref moves, and then the remote goes away without a word.
        team.remote.hook("post-receive", r#"mv "$HOME/shop.git" "$HOME/away"; kill -9 $PPID"#);
        a.fence("push").refused("UNAVAILABLE");
        team.remote.sandbox.shell("mv away shop.git; rm shop.git/hooks/post-receive").run().ok();
        if moves_on {
            a.clone.git(&["commit", "--amend", "--message", "reworded"]);
        }
        a.fence("push").ok();
        assert_eq!(team.remote.tip(BRANCH), Some(a.clone.git(&["rev-parse", "HEAD"])));
    }
}

#[test]
fn options_travel_and_the_proof_is_on_no_command_line() {
    let team = Team::connected();
    team.remote.hook("post-receive", "env | grep -o 'ci\\.[a-z]*'");
    let a = &team.a;
    a.clone.git(&["config", "push.pushOption", "ci.configured"]);
    a.fence("acquire").ok();
    a.clone.commit("file");
    a.command("push")
        .env("GIT_TRACE", team.remote.sandbox.path("trace"))
        .run()
        .says("remote: ci.configured")
        .ok();
    assert!(
        team.remote
            .sandbox
            .read("trace")
            .lines()
            .filter(|line| line.contains("built-in"))
            .all(|line| !line.contains("fence-proof"))
    );
    a.clone.commit("file");
    a.fence("push -o ci.given").says("ci.given").omits("ci.configured").ok();
}

#[test]
fn holders_and_linked_work_trees_do_not_mix_state() {
    let team = Team::connected();
    let a = &team.a;
    a.fence("acquire docs").ok();
    a.fence("--holder other push").refused("NO-LEASE");
    assert_eq!(
        a.fence("--holder other acquire docs --no-branch --wait 0s").refused("HELD").code,
        Some(4)
    );
    a.fence("--holder other acquire src --no-branch").ok();
    a.clone.git(&["worktree", "add", "--quiet", "../linked"]);
    a.command("status")
        .current_dir(team.remote.sandbox.path("linked"))
        .run()
        .says("holds no grant")
        .ok();
    assert_eq!(
        a.fence("status --json").json()["grant"]["resources"],
        fence_tests::json!(["docs", format!("refs/heads/{BRANCH}")])
    );
    assert_eq!(a.clone.sh("find .git/fence-agent -name holding.json -printf '%m '"), "600 600");
}

#[test]
fn the_default_branch_is_taken_only_when_named_or_when_nothing_is() {
    let team = Team::without_a_hook();
    let a = &team.a;
    a.clone.sh("git checkout -q main; mkdir -p db/migrations");
    for (words, taken) in [
        ("acquire", "refs/heads/main"),
        ("acquire main", "refs/heads/main"),
        ("acquire ./migrations/", "db/migrations"),
    ] {
        let ran = a.command(&format!("{words} --json")).current_dir(a.clone.path.join("db")).run();
        assert_eq!(ran.json()["resources"], fence_tests::json!([taken]));
        a.fence("release").ok();
    }
    a.fence("acquire x y").ok();
    a.fence("release x").says("You still hold y").ok();
}

#[test]
fn status_never_answers_from_memory_and_failures_have_their_exit_codes() {
    let mut team = Team::connected();
    assert_eq!(team.a.fence("push").refused("NO-LEASE").code, Some(6));
    team.a.fence("acquire").ok();
    team.a.clone.commit("db/migrations/1.sql");
    assert_eq!(
        team.a.fence("push").refused("NO-LEASE").says("db/migrations is guarded").code,
        Some(6)
    );
    team.issuer.process.kill();
    assert_eq!(team.a.fence("status").refused("UNAVAILABLE").code, Some(5));
    assert_eq!(team.a.fence("push --json").json()["error"]["code"], "UNAVAILABLE");
    team.a.fence("show db/migrations").says("unknown: the issuer").ok();
    team.a.fence("doctor").fails("PROBLEM issuer");
    team.b.clone.git(&["config", "--unset", "fence.issuer"]);
    assert_eq!(
        team.b.fence("acquire").refused("INVALID").says("git config fence.issuer").code,
        Some(2)
    );
    team.a.clone.sh(r#"sed -i 's/"version":1/"version":2/' .git/fence-agent/*/holding.json"#);
    team.a.fence("status").fails("format 2; upgrade");
}

#[test]
fn completions_and_the_man_page_cover_the_commands() {
    let team = Team::without_a_hook();
    team.a.fence("man").says("GIT-FENCE DB MIGRATE").says("discard").ok();
    team.a.fence("completions zsh").says("timeline").ok();
    let script = format!(
        r#". <({} completions bash); COMP_WORDS=(git fence push --dis); COMP_CWORD=3; _git_fence; echo "${{COMPREPLY[@]}}""#,
        program("git-fence").display()
    );
    assert_eq!(team.remote.sandbox.command("bash").args(["-c", &script]).run().ok(), "--discard");
}

#[test]
fn releasing_does_not_hide_a_takeover() {
    let team = Team::without_a_hook();
    until_a_wakes(&team);
    team.a.fence("release").ok();
    team.a.fence("run db/migrations -- true").refused("FENCED");
    team.a.fence("acquire db/migrations").says("Changed in db/migrations").ok();
}

#[test]
fn a_hook_that_only_warns_is_not_called_protection() {
    let team = Team::connected();
    team.a.fence("doctor").says("runs the hook").omits("refuse nothing").ok();
    team.remote.admin("install", &["--warn"]).says("refuse nothing").ok();
    team.a.fence("doctor").says("runs the hook, but it is set to refuse nothing").ok();
    team.a.fence("acquire").ok();
    team.a.clone.commit("file");
    team.a.fence("push").says("only warns").omits("Protected by").ok();
}

#[test]
fn doctor_names_a_scope_that_the_hook_would_refuse() {
    let team = Team::connected();
    team.a.clone.git(&["config", "fence.scope", "other"]);
    team.a.fence("doctor").fails("yours is other, and the hook on origin expects shop");
}

#[test]
fn a_holder_follows_its_issuer_to_a_new_address_with_a_new_key_and_ca() {
    let mut team = Team::without_a_hook();
    team.a.fence("acquire").ok();
    team.issuer.process.kill();
    let sandbox = &team.remote.sandbox;
    sandbox.make_certificates();
    fence_tests::Issuer::keygen(sandbox, "agent", "*");
    let options = "--data issuer --keys keys.toml --tls-cert tls.pem --tls-key tls.key";
    let moved = fence_tests::Issuer::start(sandbox, &options.split(' ').collect::<Vec<_>>());
    team.a.environment.push(("FENCE_ISSUER", moved.url.replace("http:", "https:")));
    team.a.fence("status").refused("UNAVAILABLE").says("not trusted").says("FENCE_CA_FILE");
    team.a.environment.push(("FENCE_CA_FILE", sandbox.at("ca.pem")));
    team.a.environment.push(("FENCE_KEY_FILE", sandbox.at("agent.key")));
    team.a.fence("status").says("token 33").ok();
}
