//! The honest team at full length, on Gitea or on a laptop. Start it with `tests/faults honest` or `laptop`.

mod long_run;

use fence_tests::faults::honest::laptop::LaptopRun;
use fence_tests::faults::honest::{HonestRun, Rules, Tally};

fn main() {
    let is_a_laptop = std::env::var_os("FENCE_ON_A_LAPTOP").is_some();
    let (merges, seed) = long_run::arguments(if is_a_laptop { "laptop" } else { "honest" }, 500);
    let part = |is_fenced: bool, merges: usize, seed: u64| {
        if is_a_laptop {
            // The seeds of two parts in a row are 50 apart.
            return LaptopRun { is_up: is_fenced, has_a_remote: seed % 100 < 50, merges, seed }
                .carry_out();
        }
        HonestRun { rules: if is_fenced { Rules::FromInit } else { Rules::Version1 }, merges, seed }
            .carry_out()
    };
    let fenced = carry_out(true, merges, seed, part);
    // The control fails, which takes fewer merges to show.
    let control = carry_out(false, merges.div_ceil(5), seed, part);
    let is_sound = !control.breaks.is_empty()
        && fenced.merges >= merges
        && fenced.breaks.is_empty()
        && 50 * fenced.needless.len() <= fenced.operations;
    std::process::exit(i32::from(!is_sound));
}

fn carry_out(
    is_fenced: bool,
    merges: usize,
    seed: u32,
    part: impl Fn(bool, usize, u64) -> Tally + Sync,
) -> Tally {
    long_run::in_parts(
        (merges, seed),
        |merges, seed| part(is_fenced, merges, seed),
        |total: &mut Tally, tally| {
            if is_fenced {
                tally.needless.iter().for_each(|refusal| println!("Needless: {refusal}"));
                tally.breaks.iter().for_each(|how| println!("Broke main: {how}"));
            }
            total.add(tally);
            let Tally { merges, operations, refused, diffs, needless, breaks, moves } = &*total;
            println!(
                "{}, so far: {merges} merges, of which {} broke main; {operations} operations, of which \
             {refused} were refused, {} needlessly; {diffs} diffs read; {moves:?}",
                if is_fenced { "Fenced" } else { "The control" },
                breaks.len(),
                needless.len(),
            );
        },
    )
}
