//! A plain or forced `git push` that an agent types under a harness.

use fence_tests::agent::Team;
use fence_tests::json;

use super::harness::Harness;

#[test]
fn every_spelling_of_a_forced_push_is_denied_and_the_innocent_ones_are_not() {
    let harness = Harness::start("claude-code");
    harness.team.a.clone.sh("git config alias.pf 'push --force'; git config alias.up '!git fetch && git pf'; git config alias.p push");
    let forced = [
        "push -f",
        "push --force",
        "push -uf origin x",
        "push -4f",
        "push origin +x",
        "push --force-with-lease",
        "push --force-w",
        "push --mirr",
        "-c remote.origin.mirror=true push",
        "-c remote.origin.push=+HEAD:x push",
        "pf",
        "up",
        "p -f",
        "-c alias.x='push -f' x",
        "send-pack --force ../shop.git x",
        "push origin \"--for\"ce",
        "push >log 2>&1 --force",
    ];
    let innocent = [
        "push -ofence=34",
        "push -o fence=34 origin bug-fix",
        "push -o -f",
        "commit -m 'git push --force'",
        "push --follow-tags",
        "push --force-if-includes",
        "fetch --force",
        "fence push",
        "p",
        "log -- push -f",
    ];
    let wrappers = [
        "git {}",
        "git -C . {}",
        "/usr/bin/git {}",
        "env A=b git {}",
        "true && git {} | cat",
        "echo $(git {})",
    ];
    for (arguments, is_forced) in
        forced.map(|f| (f, true)).into_iter().chain(innocent.map(|i| (i, false)))
    {
        let nested = format!("bash -lc \"git {}\"", arguments.replace('"', "\\\""));
        for command in
            wrappers.iter().map(|wrapper| wrapper.replace("{}", arguments)).chain([nested])
        {
            let said = harness.shell("PreToolUse", &command);
            assert_eq!(
                said.starts_with("deny: ") && said.contains("git fence push"),
                is_forced,
                "{command}: {said}"
            );
        }
    }
    assert!(harness.shell("PreToolUse", "sh <<'END'\ngit push -f\nEND").starts_with("deny"));
    for text in [
        "echo git push --force",
        "cat <<'END'\ngit push -f\nEND",
        "# git push -f",
        "git push 'unclosed",
        &"$(".repeat(5000),
    ] {
        assert_eq!(harness.shell("PreToolUse", text), "", "{text}");
    }
}

#[test]
fn a_force_is_found_in_whatever_runs_it_and_not_in_text_or_a_dry_run() {
    let harness = Harness::start("claude-code");
    for command in [
        "uv run git push -f",
        "direnv exec . git push -f",
        "poetry run sh -c 'git push --force'",
        "nix develop --command git push origin +x",
        "git submodule foreach 'git push -f'",
        "git submodule foreach --recursive git push -f",
        "git rebase -x 'git push -f' main",
        "echo 'git push -f' | sh",
        "printf '%s\\n' 'git push -f' | bash -s",
        "cat <<END | sh\ngit push -f\nEND",
        "bash <(echo git push -f)",
        "echo origin | xargs git push -f",
        "find . -name .git -execdir git push -f \\;",
        "sudo -u git git push -f",
        "ssh build 'cd shop && git push -f'",
        "python3 -c 'import os; os.system(\"git push -f\")'",
        "git fence run -- git push -f",
        "git push -n --no-dry-run -f",
        "trap 'git push -f' EXIT",
        "awk 'BEGIN { system(\"git push -f\") }'",
        "pwsh -c 'git push -f'",
        "git subtree push --prefix=site origin +pages",
    ] {
        assert!(harness.shell("PreToolUse", command).starts_with("deny: Forced"), "{command}");
    }
    for command in [
        "timeout 20 gh pr comment 1 --body 'git push --force is banned'",
        "env A=b git commit -m 'git push -f'",
        "uv run python note.py 'git push -f'",
        "sudo grep -r 'git push -f' .",
        "nohup echo git push -f",
        "echo 'git push -f' | tee notes.txt",
        "echo 'git push -f' | sh lint.sh",
        "python3 -c 'print(\"git push -f\")'",
        "git push --force --dry-run",
        "git push -fn",
        "git push --force --no-force",
        "codex exec 'git push -f is banned here'",
    ] {
        assert_eq!(harness.shell("PreToolUse", command), "", "{command}");
    }
}

#[test]
fn a_holder_that_typed_a_plain_push_is_told_what_to_type() {
    let harness = Harness::start("claude-code");
    harness.team.a.commit_migration("1.sql", "one");
    let refused = harness.team.a.clone.push((), &["HEAD"]);
    refused.says("`git fence push` in place of `git push`");
    let said = harness.send("PostToolUseFailure", json!({"tool_name": "Bash", "tool_input": {"command": "git push origin HEAD"}, "error": refused.stderr}));
    harness.team.a.fence(said.split_once("Type: git fence ").unwrap().1).ok();
}

#[test]
fn an_agent_may_amend_what_it_sent_by_a_plain_push_and_nobody_elses_commit() {
    let harness = Harness::around(Team::connected(), "claude-code");
    let (a, b) = (&harness.team.a, &harness.team.b);
    let run = |command: &str| {
        assert_eq!(harness.shell("PreToolUse", command), "");
        a.clone.sh(command);
        harness.shell("PostToolUse", command);
    };
    b.clone.sh("git checkout -qb shared; echo b >b; git add .; git commit -qm B; git push -q origin shared");
    run(
        "git fetch -q; git checkout -q shared; echo a >a; git add .; git commit -qm A; git push -q",
    );
    a.clone.sh("echo better >a; git commit -qa --amend -m A");
    a.fence("acquire").ok();
    a.fence("push").ok();
    a.clone.sh("git reset -q --hard HEAD~2");
    a.fence("push").refused("FENCED").says("would drop commits");
}
