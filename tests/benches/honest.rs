//! The honest team at full length. Start it with `tests/faults honest`.

mod long_run;

use fence_tests::faults::honest::{HonestRun, Rules, Tally};

fn main() {
    let (merges, seed) = long_run::arguments("honest", 500);
    let fenced = carry_out(Rules::FromInit, merges, seed);
    // The control fails, which takes fewer merges to show.
    let control = carry_out(Rules::Version1, merges.div_ceil(5), seed);
    let is_sound = !control.breaks.is_empty()
        && fenced.merges >= merges
        && fenced.breaks.is_empty()
        && 50 * fenced.needless.len() <= fenced.operations;
    std::process::exit(i32::from(!is_sound));
}

fn carry_out(rules: Rules, merges: usize, seed: u32) -> Tally {
    let run = |merges, seed| HonestRun { rules, merges, seed }.carry_out();
    long_run::in_parts((merges, seed), run, |total: &mut Tally, tally| {
        if rules == Rules::FromInit {
            tally.needless.iter().for_each(|refusal| println!("Needless: {refusal}"));
            tally.breaks.iter().for_each(|how| println!("Broke main: {how}"));
        }
        total.add(tally);
        let Tally { merges, operations, refused, diffs, needless, breaks, moves } = &*total;
        println!(
            "{rules:?}, so far: {merges} merges, of which {} broke main; {operations} operations, of which \
             {refused} were refused, {} needlessly; {diffs} diffs read; {moves:?}",
            breaks.len(),
            needless.len(),
        );
    })
}
