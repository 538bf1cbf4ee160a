//! The team run at full length. Start it with `tests/faults team`.

mod long_run;

use fence_tests::faults::team::{Rules, Tally, TeamRun};

fn main() {
    let (merges, seed) = long_run::arguments("team", 1000);
    // The control fails, which takes fewer merges to show.
    let control = carry_out(Rules::TokensAlone, merges.div_ceil(50), seed);
    let fenced = carry_out(Rules::FromInit, merges, seed);
    let is_sound = control.duplicates > 0
        && fenced.merges >= merges
        && fenced.duplicates == 0
        && fenced.changed_by_a_push == 0;
    std::process::exit(i32::from(!is_sound));
}

fn carry_out(rules: Rules, merges: usize, seed: u32) -> Tally {
    let run = |merges, seed| TeamRun { rules, merges, seed }.carry_out();
    long_run::in_parts((merges, seed), run, |total, tally| {
        total.add(tally);
        println!("{rules:?}, so far: {total:?}");
    })
}
