//! The team run at full length. Start it with `tests/faults team`.

use std::sync::Mutex;

use fence_tests::faults::team::{Rules, Tally, TeamRun};

/// Nobody deletes a branch, so a long run starts afresh this often, with the next seed.
const MERGES_PER_REPOSITORY: usize = 50;
const SIDE_BY_SIDE: usize = 2;

fn main() {
    let words = std::env::args().skip(1).filter(|word| word != "--bench");
    let numbers: Result<Vec<u32>, _> = words.map(|word| word.parse()).collect();
    let (merges, seed) = match numbers.as_deref() {
        Ok([]) => (1000, fastrand::u32(..1_000_000)),
        Ok([merges]) => (*merges, fastrand::u32(..1_000_000)),
        Ok([merges, seed]) => (*merges, *seed),
        _ => {
            eprintln!("usage: tests/faults team [MERGES [SEED]]");
            std::process::exit(2);
        }
    };
    println!("seed {seed}");
    // The control fails, which takes fewer merges to show.
    let control = carry_out(Rules::TokensAlone, merges.div_ceil(50) as usize, seed);
    let fenced = carry_out(Rules::FromInit, merges as usize, seed);
    let is_sound = control.duplicates > 0
        && fenced.merges >= merges as usize
        && fenced.duplicates == 0
        && fenced.changed_by_a_push == 0;
    std::process::exit(i32::from(!is_sound));
}

fn carry_out(rules: Rules, merges: usize, seed: u32) -> Tally {
    let runs = Mutex::new((0..merges).step_by(MERGES_PER_REPOSITORY).map(|done| TeamRun {
        rules,
        merges: MERGES_PER_REPOSITORY.min(merges - done),
        seed: u64::from(seed) + done as u64,
    }));
    let next_run = || runs.lock().unwrap().next();
    let tally = Mutex::new(Tally::default());
    std::thread::scope(|scope| {
        for _ in 0..SIDE_BY_SIDE {
            scope.spawn(|| {
                while let Some(run) = next_run() {
                    let outcome = run.carry_out();
                    let mut tally = tally.lock().unwrap();
                    tally.add(outcome);
                    println!("{rules:?}, so far: {tally:?}");
                }
            });
        }
    });
    tally.into_inner().unwrap()
}
