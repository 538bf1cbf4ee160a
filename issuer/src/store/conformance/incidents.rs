//! What becomes an incident, and what can push one out.

use fence_common::Code;
use fence_common::wire::{PushFacts, RefChange};

use super::*;

for_both_stores!(
    only_what_went_wrong_is_an_incident,
    an_incident_gathers_refusals_and_outlives_its_grant_and_all_traffic,
    events_are_found_by_their_time,
);

fn cases(store: &mut Subject) -> Vec<Case> {
    let (mut all, mut before) = (Vec::new(), None);
    loop {
        let page = Page { before, limit: 3, ..Page::default() };
        let Outcome::Incidents { cases, next } = store.run(&command(Op::Incidents(page))) else {
            panic!()
        };
        all.extend(cases);
        if next.is_none() {
            return all;
        }
        before = next;
    }
}

fn lapsed(store: &mut Subject, name: &str) -> Token {
    let token = store.record(&command(Op::Acquire(Wanted { ttl_ms: 1, ..wanted(&[name]) }))).token;
    store.until(|store| store.says(&check(token, None)) == "lapsed");
    token
}

fn push(token: Token, commit: usize, refused: Option<Code>) -> Command {
    let change = RefChange {
        name: "refs/heads/x".parse().unwrap(),
        old: None,
        new: Some(format!("{commit:040}")),
    };
    command(Op::Check {
        grant: presented(token),
        floor: None,
        marked: None,
        writes: resources(&["x"]),
        push: Some(PushFacts { commits: vec![change], discards: Vec::new(), refused }),
        records_unknown: true,
    })
}

fn only_what_went_wrong_is_an_incident(open: Open) {
    let mut store = open(BOUNDS);
    let [released, paused, revoked, behind] = ["a", "b", "c", "d"].map(|name| store.grant(&[name]));
    let [widened, silent] = ["e", "f"].map(|name| lapsed(&mut store, name));
    store.run(&push(released, 1, None));
    store.run(&release(released, None, false));
    store.run(&check(released, None));
    store.run(&release(paused, None, true));
    store.grant(&["b"]);
    store.run(&command(Op::Acquire(Wanted {
        replaces: Some(presented(widened)),
        ..wanted(&["e", "g"])
    })));
    assert_eq!(cases(&mut store), []);

    store.grant(&["f"]);
    store.run(&command(Op::Revoke { token: revoked, reason: "stuck".into() }));
    store.run(&push(behind, 1, Some(Code::Behind)));
    store.run(&push(paused, 1, None));
    store.run(&release(behind, None, false));
    let found = cases(&mut store);
    let found: Vec<_> = found
        .iter()
        .map(|case| {
            (
                case.grant.token,
                case.grant.state.as_str(),
                case.grant.was_lost_in_silence(),
                case.refused_count,
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            (paused, "superseded", false, 1),
            (behind, "ended", false, 1),
            (revoked, "ended", false, 0),
            (silent, "superseded", true, 0)
        ]
    );
    let scopes = Scopes(Some(["other".parse().unwrap()].into()));
    for op in [Op::Incident { token: silent }, Op::Incidents(Page { limit: 9, ..Page::default() })]
    {
        let outcome = store.run(&Command { op, scopes: scopes.clone() });
        assert!(matches!(outcome, Outcome::Incidents { cases, .. } if cases.is_empty()));
    }
}

fn an_incident_gathers_refusals_and_outlives_its_grant_and_all_traffic(open: Open) {
    let mut store = open(Bounds { finished: 2, events: 5, incident_bytes: 10_000, ..BOUNDS });
    let token = lapsed(&mut store, "x");
    store.grant(&["x"]);
    store.run(&push(token, 1, None));
    store.run(&push(token, 1, Some(Code::Fenced)));
    assert_eq!(cases(&mut store)[0].refused_count, 1, "one refusal that two report");
    for _ in 0..30 {
        lapsed(&mut store, "routine");
    }
    store.run(&command(Op::Recover { floor: 0 }));
    assert!(cases(&mut store).len() < 15);
    for commit in 2..=10 {
        assert_eq!(store.says(&push(token, commit, None)), "Unknown");
    }
    let case = cases(&mut store).remove(0);
    assert_eq!((case.grant.token, case.refused.len(), case.refused_count), (token, 8, 10));
    assert_eq!(
        (case.back_at_ms, case.refused[0].code.as_str()),
        (Some(case.refused[0].at_ms), "FENCED")
    );
}

fn events_are_found_by_their_time(open: Open) {
    let mut store = open(BOUNDS);
    let mut grants = Vec::new();
    for name in ["a", "b", "c"] {
        let record = store.record(&acquire(&[name]));
        store.until(|store| store.store.run(&[]).unwrap().now > record.granted_at_ms);
        grants.push(record);
    }
    for (count, record) in grants.iter().enumerate() {
        let (events, _) = store.events(Page {
            until_ms: Some(record.granted_at_ms),
            limit: 9,
            ..Page::default()
        });
        assert_eq!((events.len(), events[0].token), (count + 1, Some(record.token)));
    }
}
