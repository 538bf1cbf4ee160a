//! Short fault runs. `tests/faults` makes the long ones.

use fence_tests::faults::honest::laptop::LaptopRun;
use fence_tests::faults::honest::{self, HonestRun};
use fence_tests::faults::team::{Rules, TeamRun};
use fence_tests::faults::{Pusher, Run};

const LEASE_MS: u64 = 500;

fn seed() -> u64 {
    std::env::var("FENCE_SEED").map_or(1, |seed| seed.parse().unwrap())
}

fn nothing_is_lost(pusher: Pusher, connected: bool, redis: bool) {
    let run = Run { pusher, connected, redis, pushes: 40, lease_ms: LEASE_MS, seed: seed() };
    let (history, faults) = run.carry_out();
    assert_eq!(faults.contains_key("had Sentinel replace the master"), redis);
    let broken = history.broken(connected || pusher == Pusher::GitFence);
    assert!(
        history.acknowledged().count() >= 40 && history.lost() == 0 && broken.is_empty(),
        "{run:?}: {} lost, {broken:?}",
        history.lost()
    );
    assert_eq!(history.landed_in_part > 0, pusher == Pusher::GuardHistory);
}

#[test]
fn the_control_loses_updates() {
    let run = Run {
        pusher: Pusher::Unfenced,
        connected: false,
        redis: false,
        pushes: 20,
        lease_ms: LEASE_MS,
        seed: seed(),
    };
    let (history, _) = run.carry_out();
    // The opening decides this: the first push to be acknowledged is overwritten by the second.
    let first = history.acknowledged().next().unwrap();
    assert!(!history.surviving.contains(&first.number) && history.lost() > 0, "{history:?}");
    assert!(history.broken(false).contains_key("Fenced"), "{history:?}");
}

#[test]
fn raw_force_under_guard_history_loses_none() {
    nothing_is_lost(Pusher::GuardHistory, false, false);
    nothing_is_lost(Pusher::GuardHistory, true, true);
}

#[test]
fn git_fence_push_loses_none() {
    nothing_is_lost(Pusher::GitFence, true, false);
    nothing_is_lost(Pusher::GitFence, false, true);
}

#[test]
fn a_team_with_tokens_alone_gives_main_a_number_twice() {
    let tally = TeamRun { rules: Rules::TokensAlone, merges: 3, seed: seed() }.carry_out();
    assert!(tally.duplicates > 0, "{tally:?}");
}

#[test]
fn a_team_under_the_rules_from_init_does_not() {
    let tally = TeamRun { rules: Rules::FromInit, merges: 15, seed: seed() }.carry_out();
    println!("{tally:?}");
    assert!(
        tally.merges >= 15 && tally.duplicates == 0 && tally.changed_by_a_push == 0,
        "{tally:?}"
    );
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn an_honest_team_breaks_main_under_version_1() {
    let tally = HonestRun { rules: honest::Rules::Version1, merges: 2, seed: seed() }.carry_out();
    assert!(tally.breaks.iter().any(|how| how.contains("Conflicting migrations")), "{tally:#?}");
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn an_honest_team_does_not_under_the_rules_from_init() {
    let tally = HonestRun { rules: honest::Rules::FromInit, merges: 15, seed: seed() }.carry_out();
    println!("{tally:#?}");
    assert!(tally.merges >= 15 && tally.refused > 0 && tally.breaks.is_empty(), "{tally:#?}");
    assert!(50 * tally.needless.len() <= tally.operations, "{tally:#?}");
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn an_honest_laptop_breaks_main_until_it_is_up() {
    for has_a_remote in [true, false] {
        let run = LaptopRun { is_up: true, has_a_remote, merges: 8, seed: seed() };
        let (control, tally) =
            (LaptopRun { is_up: false, merges: 3, ..run }.carry_out(), run.carry_out());
        println!("{tally:#?}");
        assert!(!control.breaks.is_empty(), "{control:#?}");
        assert!(tally.merges >= 8 && tally.refused > 0 && tally.breaks.is_empty(), "{tally:#?}");
        assert!(50 * tally.needless.len() <= tally.operations, "{tally:#?}");
    }
}
