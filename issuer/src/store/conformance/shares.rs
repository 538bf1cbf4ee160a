//! What one key can and cannot do to another.

use super::*;

for_both_stores!(
    a_key_is_refused_at_its_share_and_others_are_not,
    a_keys_short_grants_push_out_only_its_own,
    events_are_bounded_in_bytes_and_a_hushed_keys_are_short,
);

fn by(key: &str, name: &str) -> Command {
    command(Op::Acquire(Wanted { key_id: Some(key.into()), ..wanted(&[name]) }))
}

fn limit_met(store: &mut Subject, command: &Command) -> Option<Limit> {
    match store.run(command) {
        Outcome::Full { limit } => Some(limit),
        _ => None,
    }
}

fn a_key_is_refused_at_its_share_and_others_are_not(open: Open) {
    let one = wanted(&["a1"]).weight();
    for (bounds, of_key, of_all) in [
        (
            Bounds { grant_bytes: 16 * one, ..BOUNDS },
            Limit::BytesOfKey(2 * one),
            Limit::Bytes(16 * one),
        ),
        (Bounds { live: 16, ..BOUNDS }, Limit::LiveOfKey(2), Limit::Live(16)),
    ] {
        let mut store = open(bounds);
        let mut tokens = Vec::new();
        for key in ["a", "b", "c", "d", "e", "f", "g", "h"] {
            tokens.extend([1, 2].map(|n| store.record(&by(key, &format!("{key}{n}"))).token));
            assert_eq!(limit_met(&mut store, &by(key, "zz")), Some(of_key));
        }
        assert_eq!(limit_met(&mut store, &by("i", "zz")), Some(of_all));
        store.run(&release(tokens[0], None, false));
        assert_eq!(store.says(&by("a", "zz")), "live");
    }
}

fn a_keys_short_grants_push_out_only_its_own(open: Open) {
    let bytes = 32 * wanted(&["a10"]).weight();
    for bounds in
        [Bounds { lapsed: 16, finished: 16, ..BOUNDS }, Bounds { grant_bytes: bytes, ..BOUNDS }]
    {
        let mut store = open(bounds);
        let mut give_up = |key: &str, number: usize| {
            let token = store.record(&by(key, &format!("{key}{number}"))).token;
            store.run(&release(token, None, number.is_multiple_of(2)));
            token
        };
        let quiet = [give_up("q", 10), give_up("q", 11)];
        let noisy: Vec<Token> = (10..99).map(|number| give_up("n", number)).collect();
        assert_eq!(quiet.map(|token| store.says(&check(token, None))), ["lapsed", "fenced, ended"]);
        let ends = [noisy[0], noisy[1], noisy[88]];
        assert_eq!(
            ends.map(|token| store.says(&check(token, None))),
            ["Unknown", "Unknown", "lapsed"]
        );
    }
}

fn events_are_bounded_in_bytes_and_a_hushed_keys_are_short(open: Open) {
    let mut store = open(Bounds { event_bytes: 5000, ..BOUNDS });
    for number in 0..20 {
        let names = ["a", "b", "c"].map(|name| format!("{name}{number:0800}"));
        store.grant(&names.each_ref().map(String::as_str));
    }
    let (events, _) = store.events(Page { limit: 100, ..Page::default() });
    assert_eq!(events.len(), 5);
    assert_eq!((events[0].resources.len(), events[0].more_resources), (1, Some(2)));

    store.store.hush(vec!["n".into()]);
    let token = store.record(&by("n", "x")).token;
    let round = store
        .store
        .run(&[&check(token, None), &renew(token, None), &by("n", "y"), &by("q", "z")])
        .unwrap();
    assert_eq!(
        round.events.iter().map(|event| event.resources.len()).collect::<Vec<_>>(),
        [0, 0, 1]
    );
}
