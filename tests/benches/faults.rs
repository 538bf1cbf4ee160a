//! The fault runs at full length. Start it with `tests/faults`.

use std::collections::BTreeMap;
use std::time::Instant;

use fence_tests::faults::history::Told;
use fence_tests::faults::{Pusher, Run};

/// Four runs side by side on two cores need about half of this for one turn.
const LEASE_MS: u64 = 750;

fn main() {
    let numbers: Result<Vec<u64>, _> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .map(|word| word.parse())
        .collect();
    let (pushes, seed) = match numbers.as_deref() {
        Ok([]) => (2500, fastrand::u64(..1_000_000)),
        Ok([pushes]) => (*pushes, fastrand::u64(..1_000_000)),
        Ok([pushes, seed]) if *seed < 1 << 32 => (*pushes, *seed),
        _ => {
            eprintln!("usage: tests/faults [PUSHES_IN_EACH_RUN [SEED]]");
            std::process::exit(2);
        }
    };
    println!("seed {seed}");
    let run = |pusher, connected, redis| Run {
        pusher,
        connected,
        redis,
        pushes: pushes as usize,
        lease_ms: LEASE_MS,
        seed,
    };
    // These lose updates, which takes fewer pushes to show.
    let lossy =
        [(Pusher::Unfenced, false), (Pusher::TokenAlone, false), (Pusher::TokenAlone, true)];
    let mut groups = vec![
        lossy
            .map(|(pusher, connected)| Run {
                pushes: (pushes as usize).div_ceil(2),
                ..run(pusher, connected, false)
            })
            .to_vec(),
    ];
    for pusher in [Pusher::GuardHistory, Pusher::GitFence] {
        groups.push(
            [(false, false), (false, true), (true, false), (true, true)]
                .map(|(connected, redis)| run(pusher, connected, redis))
                .into(),
        );
    }
    // A run mostly waits for its stalls, so those of a group go side by side.
    let outcomes = groups.into_iter().flat_map(|runs| {
        let threads: Vec<_> = runs
            .into_iter()
            .map(|run| {
                std::thread::spawn(move || {
                    let started = Instant::now();
                    (run, run.carry_out(), started.elapsed().as_secs())
                })
            })
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap())
    });
    let mut is_sound = true;
    let mut all_faults: BTreeMap<&str, usize> = BTreeMap::new();
    for (run, (history, faults), seconds) in outcomes {
        let broken = history.broken(run.connected || run.pusher == Pusher::GitFence);
        let (acknowledged, lost) = (history.acknowledged().count(), history.lost());
        let fenced = history.pushes.iter().filter(|push| push.told == Told::Fenced).count();
        println!(
            "{:<13}{:<11}{:<9}{acknowledged:>6} acknowledged {lost:>5} lost {fenced:>5} fenced {seconds:>5} s  {broken:?}",
            format!("{:?}", run.pusher),
            if run.connected { "connected" } else { "standalone" },
            if run.redis { "Redis" } else { "embedded" },
        );
        faults
            .into_iter()
            .for_each(|(fault, count)| *all_faults.entry(fault).or_default() += count);
        is_sound &= acknowledged >= run.pushes
            && match run.pusher {
                Pusher::Unfenced => lost > 0,
                Pusher::TokenAlone => broken.is_empty(),
                Pusher::GuardHistory | Pusher::GitFence => broken.is_empty() && lost == 0,
            };
    }
    println!("{all_faults:?}");
    std::process::exit(i32::from(!is_sound));
}
