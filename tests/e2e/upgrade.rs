//! A fleet does not upgrade at one moment, so each released program must work beside today's
//! others. `tests/released.sh` builds the released ones.

use std::path::PathBuf;
use std::time::Duration;

use Age::{Last, New, Old};
use fence_common::client::{Client, Options};
use fence_common::{Code, Token, wire};
use fence_tests::agent::{Agent, Team};
use fence_tests::gitea::{APP_INI, Gitea};
use fence_tests::process::Signal;
use fence_tests::redis::Redis;
use fence_tests::sandbox::tool;
use fence_tests::{Grant, Issuer, Remote, Run, Sandbox, Value, json, program};

use crate::agent::scene::{RULES, Scene};

const BRANCH: &str = "feat/billing-schema";
const RELEASES: [Age; 2] = [Old, Last];

#[derive(Clone, Copy)]
enum Age {
    /// The first release.
    Old,
    /// The latest release, whose hook reads a rules file.
    Last,
    New,
}

impl Age {
    fn program(self, name: &str) -> PathBuf {
        let path = match self {
            Old => tool("released-d37e363").join(name),
            Last => tool("released-a0c133c").join(name),
            New => program(name),
        };
        assert!(path.exists(), "{} is missing: tests/run --all builds it", path.display());
        path
    }

    fn start_issuer(self, sandbox: &Sandbox) -> Issuer {
        let mut serve = sandbox.command(self.program("fence-issuer"));
        serve.args(["serve", "--data", "issuer"]);
        Issuer::start_by(sandbox, serve)
    }
}

struct Fleet {
    hook: Age,
    issuer: Age,
    git_fence: Age,
}

impl Fleet {
    fn start(&self) -> Team {
        let remote = Remote::plain(&[]);
        let issuer = self.issuer.start_issuer(&remote.sandbox);
        // The hook's stub runs the program that installed it.
        let mut install = remote.sandbox.command(self.hook.program("fence-hook"));
        install.args(["install", "--bare", "shop.git", "--issuer", &issuer.url]);
        install.args(["--guard-path", "db/migrations", "--guard-history"]).run().ok();
        let [a, b] = ["a", "b"].map(|name| {
            let mut agent = Agent::new(&remote, &issuer, name);
            let folder = self.git_fence.program("git-fence").with_file_name("");
            let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
            agent.environment.push(("PATH", path));
            agent
        });
        Team { remote, issuer, a, b }
    }

    /// A stalls, B takes over and pushes 0042, and A wakes.
    fn plays_the_incident(&self) {
        let team = self.start();
        let (a, b) = (&team.a, &team.b);
        a.fence("doctor").says("runs the hook").ok();
        a.fence("acquire db/migrations").ok();
        a.clone.commit("db/migrations/0042_a.sql");
        let stale = grant_of(a);
        team.a_stalls();

        b.fence("acquire db/migrations").ok();
        let theirs = b.clone.commit("db/migrations/0042_b.sql");
        assert_eq!(b.fence("push --json").json()["protection"], "connected");
        b.fence("release").ok();

        assert_eq!(a.fence("push").refused("FENCED").says("agent-b").code, Some(3));
        a.clone.push(&stale, &["--force", BRANCH]).refused("FENCED");
        a.clone.push((), &["--force", BRANCH]).refused("NO-LEASE");
        assert_eq!(team.remote.tip(BRANCH), Some(theirs));
        a.fence("timeline db/migrations").says("writes ").says("FENCED writing").ok();

        a.fence("acquire db/migrations").says("0042_b.sql").ok();
        a.clone.git(&["fetch", "--quiet"]);
        a.clone.git(&["reset", "--quiet", "--hard", &format!("origin/{BRANCH}")]);
        let ours = a.clone.commit("db/migrations/0043_a.sql");
        assert_eq!(a.fence("push --json").json()["protection"], "connected");
        assert_eq!(team.remote.tip(BRANCH), Some(ours));
        // Under a new token, the hook lets an amend pass only by the push's options.
        a.fence("release").ok();
        a.fence("acquire db/migrations").ok();
        a.clone.git(&["commit", "--quiet", "--amend", "--message", "Reworded"]);
        a.fence("push").ok();
        a.fence("release").says("You hold nothing").ok();
    }
}

/// For a push that goes round `git fence`, so that it is the hook that must refuse.
fn grant_of(agent: &Agent) -> Grant {
    let holding: Value = agent.clone.sh("cat .git/fence-agent/*/holding.json").parse().unwrap();
    Grant::from(&holding["grant"])
}

/// A test of each line, in which `old` is each release in turn.
macro_rules! fleets {
    ($old:ident; $($name:ident: $hook:expr, $issuer:expr, $git_fence:expr;)*) => {$(
        #[test]
        #[ignore = "slow to set up: tests/run --all runs it"]
        fn $name() {
            for $old in RELEASES {
                Fleet { hook: $hook, issuer: $issuer, git_fence: $git_fence }.plays_the_incident();
            }
        }
    )*};
}

fleets! {
    old;

    an_old_hook_and_an_old_git_fence_work_with_the_new_issuer: old, New, old;
    the_new_hook_and_the_new_git_fence_work_with_an_old_issuer: New, old, New;
    an_old_git_fence_works_with_the_new_hook_and_the_new_issuer: New, New, old;
    an_old_hook_works_with_the_new_git_fence_and_the_new_issuer: old, New, New;
    the_new_hook_works_with_an_old_git_fence_and_an_old_issuer: New, old, old;
    the_new_git_fence_works_with_an_old_hook_and_an_old_issuer: old, old, New;
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn the_last_hook_lets_honest_rewrites_pass_and_no_others() {
    let scene = Scene::new(&format!("version = 1\n{RULES}"), false);
    let Team { remote, issuer, .. } = &scene.team;
    let mut install = remote.sandbox.command(Last.program("fence-hook"));
    install.args(["install", "--bare", "shop.git", "--issuer", &issuer.url]);
    install.args(["--repo-rules", "--exempt-user", "person"]).run().ok();

    scene.a_lands("put db/0042_a.sql A; git fence push --acquire", "a");
    scene.a_lands("echo more >>db/0042_a.sql; git commit -qa --amend --no-edit; send db", "a");

    scene.b("put one B; put two B; send").ok();
    scene.a_lands("on b b; git reset -q --soft HEAD~2; git commit -qm Squashed; send", "b");
    scene.a_gets("git reset -q --hard HEAD~; put other A; send", "FENCED");

    scene.a_lands("on main; put list A; send main", "main");
    scene.a_lands("git commit -q --amend -m Reworded; send main", "main");
    let edit = "echo more >>db/0041_start.sql; git commit -qa --amend --no-edit";
    scene.a_gets(&format!("{edit}; git fence push --acquire"), "BEHIND");
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_check_that_tells_of_its_push_gets_the_same_verdict_from_either_issuer() {
    let id = "a".repeat(40);
    let change =
        wire::RefChange { name: "refs/heads/x".parse().unwrap(), old: None, new: Some(id.clone()) };
    let push = wire::PushFacts {
        commits: vec![change; 9],
        discards: vec![id; 9],
        refused: Some(Code::Behind),
    };
    let in_full = Some((8, 8, Some(Code::Behind)));
    for (age, recorded) in [(Old, None), (Last, in_full), (New, in_full)] {
        let issuer = age.start_issuer(&Sandbox::default());
        let (url, deadline) = (issuer.url.parse().unwrap(), Duration::from_secs(60));
        let client =
            Client::new(Options { url: &url, key_file: None, ca_file: None, deadline }).unwrap();
        let grant = issuer.grant("a", &["x"]);
        let check = wire::Check {
            token: Token::new(grant.token).unwrap(),
            proof: grant.proof.parse().unwrap(),
            floor: None,
            marked: None,
            writes: None,
        };
        assert_eq!(client.check_push(&check, &push).unwrap().token, check.token);
        let event = client.events_before(None, Token::MAX.get()).unwrap().events.remove(0);
        assert_eq!(event.kind, wire::EventKind::Check);
        let told = event.push.map(|push| (push.commits.len(), push.discards.len(), push.refused));
        assert_eq!(told, recorded);

        issuer.release(&grant);
        assert_eq!(client.check_push(&check, &push).unwrap_err().code, Code::Fenced);
    }
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn an_old_and_a_new_issuer_share_one_redis() {
    RELEASES.into_iter().for_each(shares_a_redis);
}

fn shares_a_redis(old: Age) {
    let sandbox = Sandbox::default();
    let redis = Redis::start(&sandbox, "");
    let key = Issuer::keygen(&sandbox, "agent", "*");
    let [old, new] = [old, New].map(|age| {
        let mut serve = sandbox.command(age.program("fence-issuer"));
        serve.args(["serve", "--keys", "keys.toml", "--redis", &redis.url]);
        let mut issuer = Issuer::start_by(&sandbox, serve);
        issuer.key = Some(key.clone());
        issuer
    });
    let kept = new.grant("k", &["kept"]);
    for (name, one, other) in [("x", &old, &new), ("y", &new, &old)] {
        let stale = one.grant("a", &[name]);
        other.lapse(&stale);
        let winner = other.grant("b", &[name]);
        assert_eq!(one.check(&stale).refused(410, "FENCED")["winning_token"], winner.token);
        new.post("check", &stale.with(json!({"writes": [name]}))).refused(410, "FENCED");
        new.get(&format!("/v1/incidents?token={}", stale.token)).ok()["incidents"][0]["silence"]
            .as_object()
            .unwrap();
        one.release(&winner);
    }
    for issuer in [old, new] {
        issuer.check(&kept).ok();
        assert!(issuer.get("/v1/events").text.contains("supersede"));
    }
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn the_embedded_store_passes_back_and_forth_between_the_releases() {
    let (sandbox, mut grants) = (Sandbox::default(), Vec::new());
    for (turn, age) in [Old, New, Last, New, Old, New].into_iter().enumerate() {
        let issuer = age.start_issuer(&sandbox);
        for grant in &grants {
            issuer.post("renew", &Grant::with(grant, json!({}))).ok();
        }
        grants.push(issuer.grant("a", &[&turn.to_string()]));
        assert_eq!(grants[turn].token, turn as u64 + 1);
        issuer.process.signal(Signal::TERM);
        issuer.process.finish().ok();
    }
}

/// A provisioning script fences a forge before anyone has used it.
#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn an_install_on_a_gitea_with_no_repository_works_as_in_the_first_release() {
    for age in [Old, New] {
        let gitea = Gitea::start(&["acme"]);
        let mut install = gitea.sandbox.installer(&["--gitea", APP_INI]);
        install.env("FENCE_BIN_DIR", age.program("fence-hook").with_file_name(""));
        install.run().ok();
        gitea.create_repository("acme", "shop");
        let shop = gitea.clone_as("acme", "acme/shop", "shop");
        shop.write(34, "x").ok();
        shop.write(33, "x").refused("FENCED");
    }
}
