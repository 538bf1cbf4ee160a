//! What the long runs of a team share: their arguments, and running them in parts.

use std::sync::Mutex;

/// A long run starts a new repository this often, with the next seed.
const MERGES_PER_REPOSITORY: usize = 50;
const SIDE_BY_SIDE: usize = 2;

/// The number of merges and the seed. It exits if they are no numbers.
pub fn arguments(name: &str, merges: u32) -> (usize, u32) {
    let words = std::env::args().skip(1).filter(|word| word != "--bench");
    let numbers: Result<Vec<u32>, _> = words.map(|word| word.parse()).collect();
    let (merges, seed) = match numbers.as_deref() {
        Ok([]) => (merges, fastrand::u32(..1_000_000)),
        Ok([merges]) => (*merges, fastrand::u32(..1_000_000)),
        Ok([merges, seed]) => (*merges, *seed),
        _ => {
            eprintln!("usage: tests/faults {name} [MERGES [SEED]]");
            std::process::exit(2);
        }
    };
    println!("seed {seed}");
    (merges as usize, seed)
}

/// Gives `run` the merges and the seed of each part, and `add` each part's tally.
pub fn in_parts<T: Default + Send>(
    (merges, seed): (usize, u32),
    run: impl Fn(usize, u64) -> T + Sync,
    add: impl Fn(&mut T, T) + Sync,
) -> T {
    let (starts, total) =
        (Mutex::new((0..merges).step_by(MERGES_PER_REPOSITORY)), Mutex::new(T::default()));
    let next_start = || starts.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..SIDE_BY_SIDE {
            scope.spawn(|| {
                while let Some(done) = next_start() {
                    let tally = run(
                        MERGES_PER_REPOSITORY.min(merges - done),
                        u64::from(seed) + done as u64,
                    );
                    add(&mut total.lock().unwrap(), tally);
                }
            });
        }
    });
    total.into_inner().unwrap()
}
