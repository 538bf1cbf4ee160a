//! Timing, and saying what was measured.

use std::process::Command;
use std::time::Instant;

use fence_tests::Run;

/// Milliseconds.
#[derive(Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn percentile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((share * sorted.len() as f64).ceil() as usize).max(1) - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(0.5)
    }
}

pub fn time(command: &mut Command) -> f64 {
    let started = Instant::now();
    command.run().ok();
    started.elapsed().as_secs_f64() * 1000.0
}

/// Runs the variants in turn, round after round, so that a change in the machine's mood falls on
/// all alike. The first is the baseline, and a ratio is the median of the rounds' own ratios.
/// `measure` is given the variant's position and the round.
pub fn compare(
    names: &[&str],
    rounds: usize,
    mut measure: impl FnMut(usize, usize) -> f64,
) -> Vec<f64> {
    let mut samples: Vec<Samples> = names.iter().map(|_| Samples::default()).collect();
    for round in 0..rounds {
        for variant in (0..names.len()).map(|offset| (round + offset) % names.len()) {
            samples[variant].0.push(measure(variant, round));
        }
    }
    let medians: Vec<f64> = samples.iter().map(Samples::median).collect();
    for (name, own) in names.iter().zip(&samples) {
        let ratios =
            Samples(own.0.iter().zip(&samples[0].0).map(|(own, base)| own / base).collect());
        println!(
            "{name:<44}{:>10.2} ms{:>8.3}x   (median of {rounds})",
            own.median(),
            ratios.median()
        );
    }
    medians
}

pub fn megabytes(kilobytes: u64) -> String {
    format!("{:.1} MB", kilobytes as f64 / 1000.0)
}
