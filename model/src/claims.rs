//! What the docs claim and what they admit, and the searches that bear each out.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use stateright::{Checker, Model, Path};

use crate::commits::Commits;
use crate::hook::Hook;
use crate::promises::Promise::{self, *};
use crate::setup::Safeguard::{self, *};
use crate::setup::Server::{self, *};
use crate::setup::Setup;
use crate::state::{Landing, State};
use crate::steps::{Attempt, NO_BREACH, Shared, Step, System};
use crate::workloads::{HISTORY, NUMBERS, ONE_REF, SERIAL, TOKENS, TRUNKS, Workload};

/// Each kind of server, and whether its hook asks the issuer. One without marks always does.
const SERVERS: [(Server, bool); 8] = [
    (Git, false),
    (Git, true),
    (GitLab, false),
    (GitLab, true),
    (GitLabWithALongStall, true),
    (GitLabWithALockHook, true),
    (GitLabWithPreReceiveAlone, true),
    (WithoutMarks, true),
];
/// How often the forge merges, beside the pushes.
const MERGES: u8 = 2;
/// Each counterexample is found within this many pushes.
const PUSHES_TO_BREAK: u8 = 3;

/// The table of `docs/servers.md`.
fn is_claimed(promise: Promise, setup: Setup) -> bool {
    match promise {
        Fenced => matches!(setup.server, Git | GitLab | GitLabWithALockHook),
        Harmless => !matches!(setup.server, GitLabWithPreReceiveAlone | GitLabWithALockHook),
        Genuine => setup.is_connected,
        _ => true,
    }
}

/// The windows that the docs admit, with nothing taken out.
const WINDOWS: [(Workload, Server, bool, Promise); 14] = [
    (TOKENS, Git, false, Genuine),
    (TOKENS, Git, true, NoMarkWithoutAWrite),
    (TOKENS, GitLab, true, NoMarkWithoutAWrite),
    (TOKENS, GitLabWithALongStall, true, Fenced),
    (TOKENS, GitLabWithALockHook, true, Harmless),
    (TOKENS, GitLabWithPreReceiveAlone, true, Fenced),
    (TOKENS, GitLabWithPreReceiveAlone, true, Harmless),
    (TOKENS, WithoutMarks, true, Fenced),
    (ONE_REF, GitLabWithAReturningRef, true, Fenced),
    (ONE_REF, GitLabWithALongStall, true, Fenced),
    (ONE_REF, GitLabWithPreReceiveAlone, true, Fenced),
    (ONE_REF, WithoutMarks, true, Fenced),
    (NUMBERS, Git, true, UniqueAcrossBranches),
    (SERIAL, Git, true, OneLine),
];

/// What breaks when one safeguard is taken out.
const NEEDED: [(Workload, Server, Safeguard, Promise); 16] = [
    (TOKENS, Git, SyncedGrants, Rising),
    (TOKENS, Git, Leases, Exclusive),
    (TOKENS, Git, SecondComparison, Fenced),
    (TOKENS, GitLab, SecondComparison, Fenced),
    (TOKENS, Git, Flights, Fenced),
    (TOKENS, GitLab, Flights, Fenced),
    (ONE_REF, Git, SecondComparison, Fenced),
    (TOKENS, Git, SyncedMarks, Fenced),
    (HISTORY, Git, HistoryRule, Kept),
    (HISTORY, Git, NoTrustInTheRestOfThePush, Kept),
    (TRUNKS, Git, TrunksInOrder, Kept),
    (HISTORY, Git, OldTipCompared, Kept),
    (NUMBERS, Git, OrderRules, Unique),
    (NUMBERS, Git, MergesJudged, Unique),
    (SERIAL, Git, OrderRules, Serial),
    (SERIAL, Git, MergesJudged, Serial),
];

/// Searches every state within `pushes`, for each workload or `only` one. False if a promise breaks.
pub fn confirm_guarantees(pushes: u8, only: Option<&str>) -> bool {
    let mut all_hold = true;
    for workload in [TOKENS, HISTORY, TRUNKS, NUMBERS, SERIAL] {
        if only.is_some_and(|name| name != workload.name) {
            continue;
        }
        let shared = share(workload, None);
        for (server, is_connected) in SERVERS {
            let setup = Setup { server, is_connected, without: None };
            let mut watched = workload.promises.to_vec();
            watched.retain(|promise| is_claimed(*promise, setup));
            let shared = Arc::clone(&shared);
            let system = System { setup, workload, pushes, merges: MERGES, watched, shared };
            let started = Instant::now();
            let checker = system.clone().checker().spawn_dfs().join();
            let (states, seconds) = (checker.unique_state_count(), started.elapsed().as_secs());
            if checker.discovery(NO_BREACH).is_none() {
                println!("holds: {} ({states} states, {seconds} s)", title(&system));
            } else {
                all_hold = false;
                println!("BROKEN: {}", title(&system));
                print_a_counterexample(system);
            }
        }
        println!("the rules judged {} different pushes", shared.lock().unwrap().hook.verdicts());
    }
    all_hold
}

/// Looks for a way through each window, and past each missing safeguard. False if one has none.
pub fn find_counterexamples(only: Option<&str>) -> bool {
    let windows = WINDOWS.map(|(workload, server, is_connected, promise)| {
        (workload, Setup { server, is_connected, without: None }, promise)
    });
    let needed = NEEDED.map(|(workload, server, safeguard, promise)| {
        (workload, Setup { server, is_connected: true, without: Some(safeguard) }, promise)
    });
    let mut all_are_found = true;
    for (workload, setup, promise) in windows.into_iter().chain(needed) {
        if only.is_some_and(|name| name != workload.name) {
            continue;
        }
        let (watched, shared) = (vec![promise], share(workload, setup.without));
        let system =
            System { setup, workload, pushes: PUSHES_TO_BREAK, merges: MERGES, watched, shared };
        println!("breaks, as it should: {}", title(&system));
        all_are_found &= print_a_counterexample(system);
    }
    all_are_found
}

fn share(workload: Workload, without: Option<Safeguard>) -> Arc<Mutex<Shared>> {
    let file = format!("version = 1\n{}", workload.rules);
    let mut rules = fence_rules::file::parse(file.as_bytes()).unwrap();
    match without {
        Some(HistoryRule) => rules.guard_history = false,
        Some(OrderRules) => {
            rules.guard_numbers.clear();
            rules.guard_path.append(&mut rules.guard_serial);
        }
        _ => {}
    }
    Arc::new(Mutex::new(Shared { commits: Commits::new(), hook: Hook::new(rules) }))
}

fn title(System { setup, workload, watched, .. }: &System) -> String {
    let mode = if setup.is_connected { "connected" } else { "standalone" };
    let without = setup.without.map(|gone| format!(", without {gone:?}")).unwrap_or_default();
    format!("{watched:?} for {} on {:?}, {mode}{without}", workload.name, setup.server)
}

/// Prints one with as few pushes and steps as there can be. False if there is none.
fn print_a_counterexample(system: System) -> bool {
    let search = |pushes: u8| -> Option<Path<State, Step>> {
        System { pushes, ..system.clone() }.checker().spawn_bfs().join().discovery(NO_BREACH)
    };
    let Some(path) = (1..=system.pushes).find_map(search) else {
        println!("    NONE FOUND");
        return false;
    };
    let mut broken = system.watched.clone();
    broken.retain(|promise| path.last_state().record.broken & promise.bit() != 0);
    for (state, step) in path.into_vec() {
        match step {
            Some(step) => println!("    {}", describe(&state, &step)),
            None => println!("    which breaks {broken:?}"),
        }
    }
    true
}

fn describe(state: &State, step: &Step) -> String {
    let of = |landing: &Landing| {
        format!("the update of {:?} by {:?}", landing.update.name, landing.sender.author)
    };
    match step {
        Step::Grant(names) => format!("the issuer grants {names:?}"),
        Step::Lapse(position) => {
            format!("the lease of token {} runs out", state.issuer.grants[*position].token)
        }
        Step::PreReceive(Attempt { author, edits, built_on, begun_at }) => {
            let age = match (*built_on == state.tips, *begun_at == state.tips) {
                (true, _) => "",
                (false, true) => ", built on earlier refs",
                (false, false) => ", built on earlier refs and stalled since",
            };
            format!("pre-receive passes {edits:?} by {author:?}{age}")
        }
        Step::Refuse(landing) => format!("the forge refuses {}", of(landing)),
        Step::Clear(landing) => format!("{} comes to git's or Gitaly's next hook", of(landing)),
        Step::Forget(landing) => format!("{} stalls until nobody waits for it", of(landing)),
        Step::Land(landing) => format!("{} lands", of(landing)),
        Step::Fail(landing) => format!("git fails {}", of(landing)),
        Step::Crash => "everything crashes".to_owned(),
    }
}
