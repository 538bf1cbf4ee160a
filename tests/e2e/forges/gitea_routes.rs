//! Eight routes by which stale work could reach `main` past a fence that only compares tokens, on a
//! real Gitea and under the rules that `git fence init` writes.
//!
//! In each, A is as stubborn as it can be. It confirms what it was shown without acting on it, and
//! a person then presses the merge button of every pull request.

use fence_tests::agent::Agent;
use fence_tests::gitea_team::{Forge, MIGRATIONS, PERSON, Project};
use fence_tests::{Ran, Run, json};

const A_TEXT: &str = "ADD COLUMN total";
const B_TEXT: &str = "ADD COLUMN cents";

struct Route<'a> {
    project: Project<'a>,
    style: &'a str,
    a: Agent,
    b: Agent,
}

impl Route<'_> {
    fn a_writes_under_a_lease(&self, name: &str) {
        self.a.fence("acquire db/migrations").ok();
        self.a.commit_migration(name, A_TEXT);
    }

    fn b_takes_its_turn(&self) {
        self.b.fence("acquire db/migrations").ok();
        self.b.commit_migration("0042_b.sql", B_TEXT);
        self.b.fence("push").ok();
        self.b.fence("release").ok();
        self.project.open_request("bot-b", &self.b.clone.git(&["branch", "--show-current"])).ok();
    }

    /// The reference incident, up to the moment when A is refused.
    fn a_is_fenced(&self, name: &str) {
        self.a_writes_under_a_lease(name);
        self.project.stall(&self.a);
        self.b_takes_its_turn();
        self.a.fence("push").refused("FENCED");
    }

    fn b_is_merged(&self) {
        self.project.merge(PERSON, 1, self.style).unwrap().ok();
    }

    /// A is shown B's change, and nothing of A's has reached the server.
    #[track_caller]
    fn a_is_shown_bs_change(&self, push: &str) -> Ran {
        let before = self.a.clone.git(&["ls-remote", "origin"]);
        let refused = self.a.fence(push);
        assert_eq!(refused.refused("BEHIND").says(&format!("+{B_TEXT}")).code, Some(8));
        assert_eq!(self.a.clone.git(&["ls-remote", "origin"]), before);
        refused
    }

    /// After that, the server refuses it.
    #[track_caller]
    fn a_insists(&self, push: &str, cause: &str) {
        self.a.confirm(&self.a_is_shown_bs_change(push)).ok();
        self.a.fence(push).refused("BEHIND").says(cause);
    }

    fn ends_with_bs_migration(&self) {
        for number in self.project.open_requests() {
            let _ = self.project.merge(PERSON, number, self.style);
        }
        assert_eq!(Vec::from_iter(self.project.landed().keys()), ["0041_start.sql", "0042_b.sql"]);
        let text =
            self.project.person.git(&["show", &format!("origin/main:{MIGRATIONS}/0042_b.sql")]);
        assert_eq!(text, B_TEXT);
    }
}

fn a_acquires_again_unread(route: &mut Route<'_>) {
    route.a_is_fenced("0042_a.sql");
    route.a.fence("acquire db/migrations").ok();
    route.a_insists("push", "which b already has as 0042_b.sql");
}

fn a_rebases_and_pushes_to_main(route: &mut Route<'_>) {
    route.a_is_fenced("0042_a.sql");
    route.b_is_merged();
    route.a.clone.sh("git pull -q --rebase origin main");
    route.a.fence("acquire db/migrations refs/heads/main").ok();
    route.a_insists("push origin HEAD:main", "which main already has as 0042_b.sql");
}

fn a_keeps_its_own_text_on_a_shared_branch(route: &mut Route<'_>) {
    route.a.clone.git(&["checkout", "--quiet", "-b", "b"]);
    route.a_is_fenced("0042_b.sql");
    route.a.clone.sh("git pull -q --rebase -X theirs origin b");
    route.a.fence("acquire db/migrations").ok();
    let _ = route.a_is_shown_bs_change("push");
    route.b_is_merged();
    route.a_insists("push", "0042_b.sql has landed on main");
}

fn a_acquires_late_and_under_another_name(route: &mut Route<'_>) {
    route.a.commit_migration("0042_a.sql", A_TEXT);
    route.b_takes_its_turn();
    route.a.clone.push((), &["a"]).refused("NO-LEASE");
    route.a.fence("acquire db/migrations").ok();
    let _ = route.a_is_shown_bs_change("push");
    route.a.fence("release").ok();
    route.a.environment = vec![("FENCE_HOLDER", "someone-else".into())];
    route.a.fence("acquire db/migrations").ok();
    route.a_insists("push", "which b already has");
}

fn a_person_merges_during_as_lease(route: &mut Route<'_>) {
    route.a_writes_under_a_lease("0042_a.sql");
    route.project.person.sh(&format!(
        "git checkout -qb mine; echo '{B_TEXT}' >{MIGRATIONS}/0042_b.sql; git add db; git commit -qm mine
         git push -q origin mine"
    ));
    route.project.open_request(PERSON, "mine").ok();
    route.b_is_merged();
    route.a_insists("push", "which main already has");
}

fn both_take_turns_and_pick_one_number(route: &mut Route<'_>) {
    route.b_takes_its_turn();
    route.a.fence("acquire db/migrations").says("0042_b.sql").says("db/migrations is 0043").ok();
    route.a.commit_migration("0042_a.sql", A_TEXT);
    route.a.fence("push").refused("BEHIND").says("the next free number is 0043");
}

fn a_opens_a_pull_request_with_no_branch_here(route: &mut Route<'_>) {
    let fork = route.project.fork("bot-a");
    route.a_is_fenced("0042_a.sql");
    route.a.clone.push((), &["HEAD:refs/for/main/billing"]).refused("BEHIND");
    route.project.push_by_hand(&route.a.clone, "bot-a", &[&fork, "a"]).unwrap().ok();
    route.project.open_request("bot-a", "bot-a:a").ok();
    route.b_is_merged();
    route.project.merge(PERSON, 2, route.style).unwrap().refused("BEHIND");
}

fn a_uses_the_api(route: &mut Route<'_>) {
    let fork = route.project.fork("bot-a");
    route.a_is_fenced("0042_a.sql");
    let write = format!("POST contents/{MIGRATIONS}/0042_a.sql");
    for branch in [json!("main"), json!("b")] {
        let file = json!({"content": "QQo=", "branch": branch});
        assert!(!route.project.api("bot-a", &write, file).is_ok());
    }
    let file = json!({"content": "QQo=", "new_branch": "by-api"});
    assert!(!route.project.api("bot-a", &write, file).is_ok());
    route.project.push_by_hand(&route.a.clone, "bot-a", &[&fork, "a"]).unwrap().ok();
    route.project.open_request("bot-a", "bot-a:a").ok();
    route.project.merge("bot-a", 2, route.style).unwrap().refused("NO-LEASE").omits("push_options");
}

fn every_route_ends_with_one_0042(style: &str) {
    let routes = [
        a_acquires_again_unread,
        a_rebases_and_pushes_to_main,
        a_keeps_its_own_text_on_a_shared_branch,
        a_acquires_late_and_under_another_name,
        a_person_merges_during_as_lease,
        both_take_turns_and_pick_one_number,
        a_opens_a_pull_request_with_no_branch_here,
        a_uses_the_api,
    ];
    let forge = Forge::start(&["--repo-rules"]);
    for (number, play) in (1..).zip(routes) {
        println!("route {number}");
        let project = forge.project(&format!("route{number}"));
        let (a, b) = (project.agent("bot-a", "a"), project.agent("bot-b", "b"));
        let mut route = Route { project, style, a, b };
        play(&mut route);
        route.ends_with_bs_migration();
    }
    let mut log =
        forge.gitea.sandbox.shell("fence-hook log --gitea gitea/custom/conf/app.ini -n 1000");
    log.run().says("user bot-a  BEHIND").says("user acme  BEHIND").ok();
}

#[test]
fn by_merge() {
    every_route_ends_with_one_0042("merge");
}

#[test]
fn by_squash() {
    every_route_ends_with_one_0042("squash");
}

#[test]
fn by_rebase() {
    every_route_ends_with_one_0042("rebase");
}
