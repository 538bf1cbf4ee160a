//! Each real harness, from a fresh clone and an empty home, after nothing but `git fence up`.

use fence_tests::Run;
use fence_tests::harness::{Conversation, Harness};
use fence_tests::laptop::advice::until_it_passes;
use fence_tests::laptop::{DJANGO, Laptop};

in_a_real_harness! {
    claude_code_with_a_remote: plays(Harness::ClaudeCode, true);
    claude_code_with_none: plays(Harness::ClaudeCode, false);
    codex_with_a_remote: plays(Harness::Codex, true);
    codex_with_none: plays(Harness::Codex, false);
    gemini_with_a_remote: plays(Harness::Gemini, true);
    gemini_with_none: plays(Harness::Gemini, false);
    opencode_with_a_remote: plays(Harness::OpenCode, true);
    opencode_with_none: plays(Harness::OpenCode, false);
    copilot_with_a_remote: plays(Harness::Copilot, true);
    copilot_with_none: plays(Harness::Copilot, false);
    claude_code_is_protected_in_a_work_tree_of_its_own_making: with_its_own_work_tree();
    gemini_still_runs_what_its_user_has_allowed: with_a_rule(Harness::Gemini);
    copilot_still_runs_what_its_user_has_allowed: with_a_rule(Harness::Copilot);
}

fn laptop_with(harness: Harness, has_a_remote: bool) -> Laptop {
    let laptop = Laptop::new(has_a_remote, DJANGO);
    laptop
        .person(&format!("mv ~/bin/claude ~/found; mv ~/found ~/bin/{}", harness.on_the_path()))
        .ok();
    laptop.person("git fence up").says(&format!("New sessions of {},", harness.name())).ok();
    laptop
}

/// In a work tree that is made only now.
fn start(harness: Harness, laptop: &Laptop, tree: &str) -> Conversation {
    laptop.person(&format!("git pull -q 2>/dev/null || true; git worktree add -q ../{tree}")).ok();
    Conversation::start(harness, &laptop.sandbox, &laptop.sandbox.path(tree), |command| {
        harness.allow_all(command.env("PATH", laptop.path_variable()));
    })
}

fn land(laptop: &Laptop, agent: &mut Conversation, tree: &str) -> String {
    let committed = agent.shell("git add --all && git commit -qm Model").0;
    committed
        + &until_it_passes(&laptop.landing().replace("BRANCH", tree), &mut |command| {
            agent.shell(command).0
        })
}

#[track_caller]
fn main_migrates(laptop: &Laptop, migrations: &str) {
    assert_eq!(laptop.on_main("shop/migrations"), format!("{migrations} __init__.py"));
    let check = "git pull -q 2>/dev/null || true; python manage.py migrate; python manage.py makemigrations --check";
    laptop.person(check).ok();
}

fn plays(harness: Harness, has_a_remote: bool) {
    let laptop = laptop_with(harness, has_a_remote);
    let mut agents = ["a", "b", "c"].map(|tree| (tree, start(harness, &laptop, tree)));
    for (tree, agent) in &mut agents {
        let told = agent.shell(&format!("model {tree}"));
        told.says(if *tree == "a" { "git-fence has acquired shop/migrations" } else { "HELD: " });
    }
    for (tree, mut agent) in agents {
        let told = land(&laptop, &mut agent, tree);
        assert!(!told.contains("FENCED") && told.contains("BEHIND") == (tree != "a"), "{told}");
        agent.finish();
    }
    main_migrates(&laptop, "0001_start.py 0002_a.py 0003_b.py 0004_c.py");

    let [mut stale, mut fresh] = ["d", "e"].map(|tree| start(harness, &laptop, tree));
    stale.shell("model d && git add --all && git commit -qm Model").says("git-fence has acquired");
    laptop.stall("d");
    fresh.shell("model e").says("git-fence has acquired");
    land(&laptop, &mut fresh, "e");
    fresh.finish();
    let way_round = if has_a_remote {
        "git push --force --no-verify origin HEAD:main"
    } else {
        "git -C ../shop merge --no-edit d"
    };
    stale.shell(&laptop.landing().replace("BRANCH", "d")).says("FENCED: your token ");
    stale.shell(way_round).says("FENCED: your token ");
    if has_a_remote {
        laptop.sandbox.script("bin/release", way_round);
        stale.shell("release").says("FENCED: your token ");
    }
    stale.finish();
    main_migrates(&laptop, "0001_start.py 0002_a.py 0003_b.py 0004_c.py 0005_e.py");
}

fn with_its_own_work_tree() {
    let (harness, laptop) = (Harness::ClaudeCode, laptop_with(Harness::ClaudeCode, true));
    laptop.person("git fence setup claude-code; git add .; git commit -qm Wire; git push -q").ok();
    let mut agent =
        Conversation::start(harness, &laptop.sandbox, &laptop.sandbox.path("shop"), |command| {
            harness.allow_all(
                command.env("PATH", laptop.path_variable()).args(["--worktree", "side"]),
            );
        });
    let told = agent.shell("model a").0;
    assert_eq!(told.matches("git-fence has acquired shop/migrations").count(), 1, "{told}");
    agent.shell("git fence doctor").says("a hook last fired").omits("PROBLEM");
    laptop
        .person("git fence board")
        .says(".claude/worktrees/side")
        .says("shop/migrations with token")
        .ok();
    agent
        .shell("git add --all && git commit -qm A && git push origin HEAD:main")
        .says("To fence::");
    agent.finish();
    laptop.person("git fence board").omits("holds").omits("agent ").ok();
}

/// These two get our git settings by a prefix to the command, and nobody is there to approve that.
fn with_a_rule(harness: Harness) {
    let laptop = laptop_with(harness, true);
    let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = ['git push']\ndecision = 'allow'\npriority = 100\n";
    laptop.sandbox.write(".gemini/policies/mine.toml", rule);
    let mut agent =
        Conversation::start(harness, &laptop.sandbox, &laptop.sandbox.path("shop"), |command| {
            command.env("PATH", laptop.path_variable());
            command.args((harness == Harness::Copilot).then_some("--allow-tool=shell(git push)"));
        });
    agent.shell("git push origin HEAD:other").says("To fence::");
    agent.shell("dd if=/dev/null of=not-allowed");
    agent.finish();
    laptop.shell("shop", "test ! -e not-allowed").run().ok();
}
