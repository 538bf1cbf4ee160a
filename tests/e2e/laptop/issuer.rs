//! The local issuer.

use std::os::unix::fs::PermissionsExt;

use fence_tests::laptop::{Laptop, SQL};
use fence_tests::{Run, Sandbox, eventually, program};

fn token(laptop: &Laptop) -> u64 {
    let granted = laptop.person("git fence acquire label --json").json();
    laptop.person("git fence release").ok();
    granted["token"].as_u64().unwrap()
}

#[test]
fn twenty_agents_that_start_at_once_get_one_issuer() {
    let laptop = Laptop::new(false, &format!("{SQL}; git config fence.issuer local"));
    let start = |n: u32| {
        laptop.shell("shop", &format!("git fence --holder h{n} acquire label-{n} --json")).start()
    };
    let agents = Vec::from_iter((0..20).map(start));
    let mut tokens = Vec::from_iter(
        agents.into_iter().map(|agent| agent.finish().json()["token"].as_u64().unwrap()),
    );
    tokens.sort_unstable();
    assert_eq!(tokens, Vec::from_iter(1..=20));
    assert_eq!(laptop.person("ps -eww -o args | grep -c \"[s]erve --keys $HOME/\"").ok(), "1");
}

#[test]
fn tokens_rise_and_grants_last_through_a_kill_and_an_upgrade() {
    let laptop = Laptop::up(false, SQL);
    let a = laptop.session("a", "a");
    a.write("db/0042_a.sql").ok();
    let first = token(&laptop);
    laptop.kill_the_issuer();
    laptop.person("git fence acquire db --wait 0s").refused("HELD");
    let (second, old) = (token(&laptop), laptop.issuer());
    laptop
        .person("touch -d yesterday ~/.local/share/git-fence/bin/*; git fence doctor")
        .says("another build")
        .ok();
    laptop.person("git fence up").says("bin/fence-issuer").ok();
    assert!(laptop.issuer().is_some_and(|new| Some(new) != old));
    assert!(first < second && second < token(&laptop));
    a.shell("git fence status").says("holds db").ok();
}

#[test]
fn its_key_goes_to_no_stranger_that_has_its_port_after_a_reboot() {
    let laptop = Laptop::up(false, SQL);
    laptop.kill_the_issuer();
    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    stranger.set_nonblocking(true).unwrap();
    std::fs::write(
        laptop.home("issuer/address"),
        format!("http://{}\n", stranger.local_addr().unwrap()),
    )
    .unwrap();
    assert_eq!(token(&laptop), 1);
    assert!(stranger.accept().is_err());
}

#[test]
fn the_board_names_its_page_and_only_its_user_has_the_key() {
    let laptop = Laptop::up(false, SQL);
    let board = laptop.person("git fence board --json").json();
    let (page, key) = (board["status_page"].as_str().unwrap(), board["key_file"].as_str().unwrap());
    let get = |options: &str, route: &str| {
        laptop.person(&format!("curl -s {options} {page}{route}")).ok()
    };
    assert!(get("", "").contains("<html") && get("", "v1/leases").contains("needs a key"));
    assert!(
        get(&format!("-H \"Authorization: Bearer $(cat {key})\""), "v1/leases")
            .contains("\"leases\"")
    );
    assert_eq!(laptop.home("issuer").metadata().unwrap().permissions().mode() & 0o077, 0);
    laptop.person("git fence board").omits(laptop.sandbox.read(key).trim()).says(page).ok();
}

#[test]
fn it_stops_when_it_is_idle() {
    let laptop = Laptop::up(false, SQL);
    laptop
        .person(&format!("ps -ww -o args -p {}", laptop.issuer().unwrap()))
        .says("--stop-when-idle 600s")
        .ok();
    let sandbox = Sandbox::default();
    let mut serve = sandbox.command(program("fence-issuer"));
    let mut issuer =
        serve.args(["serve", "--listen", "127.0.0.1:0", "--stop-when-idle", "100ms"]).start();
    eventually("it stops", || issuer.has_exited().then_some(()));
    issuer.finish().says("is listening").ok();
}

#[test]
fn a_store_that_is_damaged_is_named_and_holds_up_no_edit() {
    let laptop = Laptop::up(false, SQL);
    laptop.kill_the_issuer();
    std::fs::write(laptop.home("issuer/store/grants.redb"), "junk").unwrap();
    laptop
        .person("git fence acquire db")
        .refused("INVALID")
        .says("grants.redb")
        .omits("Trying again is safe");
    laptop.session("a", "a").write("db/0042_a.sql").says("goes on without a turn").ok();
}

#[test]
fn with_no_remote_the_work_trees_share_a_scope_and_no_other_clone_does() {
    let laptop = Laptop::up(false, SQL);
    laptop.shell("a", "git fence acquire db").run().ok();
    laptop.shell("b", "git fence --holder b acquire db --wait 0s").run().refused("HELD");
    laptop.shell("", "git init -q other/shop; cd other/shop; put db/1.sql; git fence up; git fence acquire db --wait 0s").run().ok();
}

#[test]
fn a_work_tree_that_is_removed_gives_up_its_grants() {
    for removal in ["git worktree remove --force ../a", "rm -r ../a"] {
        let laptop = Laptop::up(true, SQL);
        let [a, b] = laptop.sessions();
        a.write("db/0042_a.sql").ok();
        b.write("db/0042_b.sql").refused("HELD");
        laptop.person(removal).ok();
        b.write("db/0042_b.sql").says("is 0042").ok();
    }
}
