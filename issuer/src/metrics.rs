//! This issuer's counters, in Prometheus's text format. No label holds a scope or a holder, so
//! the number of series is fixed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use fence_common::wire::{Event, EventKind};

use crate::store::Counts;

const BUCKETS_SECONDS: [f64; 9] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1.0, 5.0];

#[derive(Default)]
pub struct Metrics {
    requests: BTreeMap<(&'static str, u16), u64>,
    events: BTreeMap<(EventKind, Option<String>), u64>,
    round_buckets: [u64; BUCKETS_SECONDS.len()],
    rounds: u64,
    round_seconds: f64,
    /// `None` while the store is failing.
    pub counts: Option<Counts>,
    pub is_out_of_memory: bool,
    pub waiters: usize,
    pub events_withheld: u64,
}

impl Metrics {
    pub fn count_request(&mut self, route: &'static str, status: u16) {
        *self.requests.entry((route, status)).or_default() += 1;
    }

    pub fn count_events(&mut self, events: &[Event]) {
        for event in events {
            *self.events.entry((event.kind, event.outcome.clone())).or_default() += 1;
        }
    }

    pub fn time_round(&mut self, took: Duration) {
        self.rounds += 1;
        self.round_seconds += took.as_secs_f64();
        for (count, bound) in self.round_buckets.iter_mut().zip(BUCKETS_SECONDS) {
            *count += u64::from(took.as_secs_f64() <= bound);
        }
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            let _ = writeln!(text, "# HELP fence_{name} {help}\n# TYPE fence_{name} {kind}");
            for (suffix, value) in samples {
                let _ = writeln!(text, "fence_{name}{suffix} {value}");
            }
        };
        let one = |value: u64| vec![(String::new(), value as f64)];
        let requests = self.requests.iter().map(|((route, status), count)| {
            (format!("{{route=\"{route}\",status=\"{status}\"}}"), *count as f64)
        });
        let events = self.events.iter().map(|((kind, outcome), count)| {
            let outcome = serde_json::json!(outcome.as_deref().unwrap_or_default());
            (format!("{{kind={},outcome={outcome}}}", serde_json::json!(kind)), *count as f64)
        });
        let grants = self
            .counts
            .iter()
            .flat_map(|counts| [("live", counts.live), ("lapsed", counts.lapsed)]);
        let grants = grants.map(|(state, count)| (format!("{{state=\"{state}\"}}"), count as f64));
        let buckets = BUCKETS_SECONDS.iter().zip(self.round_buckets);
        let rounds = buckets
            .map(|(bound, count)| (format!("_bucket{{le=\"{bound}\"}}"), count as f64))
            .chain([
                ("_bucket{le=\"+Inf\"}".to_owned(), self.rounds as f64),
                ("_sum".to_owned(), self.round_seconds),
                ("_count".to_owned(), self.rounds as f64),
            ]);
        family(
            "store_up",
            "gauge",
            "Whether the store answered last time, and had memory for grants.",
            one((self.counts.is_some() && !self.is_out_of_memory).into()),
        );
        family("grants", "gauge", "Current grants in the store.", grants.collect());
        family("waiters", "gauge", "Acquires waiting at this issuer.", one(self.waiters as u64));
        family("requests_total", "counter", "Answers, by route and status.", requests.collect());
        family("events_total", "counter", "Events that this issuer caused.", events.collect());
        family(
            "round_seconds",
            "histogram",
            "Time to decide and store one round of requests.",
            rounds.collect(),
        );
        family(
            "events_withheld_total",
            "counter",
            "Events of noisy keys that were not logged, or not kept.",
            one(self.events_withheld),
        );
        family(
            "log_drops_total",
            "counter",
            "Log writes dropped for a slow reader.",
            one(crate::log::dropped()),
        );
        text
    }
}
