use fence_common::Code;
use fence_common::limits::FLOOR_MAX;
use fence_common::wire::{EventKind, Marked, PushFacts, RefChange};

use super::*;

for_both_stores!(
    overlap_goes_by_whole_segments_within_a_scope,
    a_lapsed_grant_is_current_until_something_it_covers_is_granted,
    a_number_without_its_proof_is_nothing,
    a_request_id_repeats_a_current_grant,
    replacing_widens_or_leaves_intact,
    release_is_whole_partial_or_resumable_and_safe_to_repeat,
    a_floor_raises_the_counter_only_with_a_proof,
    recover_ends_every_grant,
    scopes_bound_what_a_caller_reaches,
    events_tell_the_story_in_pages,
    a_checks_event_tells_of_its_push,
    the_store_stays_bounded,
    old_grants_are_forgotten_in_time,
);

fn overlap_goes_by_whole_segments_within_a_scope(open: Open) {
    let mut store = open(BOUNDS);
    store.grant(&["db/migrations"]);
    for name in ["db", "db/migrations", "db/migrations/0042.sql"] {
        assert_eq!(store.says(&acquire(&["free", name])), "held db/migrations");
    }
    for name in ["free", "db/migrations2", "db/migrations.d", "db/migration", "DB"] {
        assert_eq!(store.says(&acquire(&[name])), "live", "{name}");
    }
    let elsewhere = Wanted { scope: "acme".parse().unwrap(), ..wanted(&["db", "shop"]) };
    assert_eq!(store.says(&command(Op::Acquire(elsewhere))), "live");
}

fn a_lapsed_grant_is_current_until_something_it_covers_is_granted(open: Open) {
    let mut store = open(BOUNDS);
    let a = store.record(&command(Op::Acquire(Wanted { ttl_ms: 1, ..wanted(&["x", "y"]) }))).token;
    store.until(|store| store.says(&check(a, None)) == "lapsed");
    assert_eq!(store.record(&renew(a, Some(600_000))).token, a);
    assert_eq!(store.says(&acquire(&["x"])), "held x");

    store.run(&renew(a, Some(1)));
    store.until(|store| store.says(&check(a, None)) == "lapsed");
    let b = store.grant(&["x/part"]);
    store.run(&release(b, None, false));
    assert_eq!(store.says(&renew(a, None)), "fenced, superseded");
    let Wanted { holder, .. } = wanted(&[]);
    let ending = Ending::Superseded {
        resource: "x".parse().unwrap(),
        winning_token: b,
        holder,
        widened: false,
    };
    assert_eq!(store.record(&check(a, None)).ending.as_deref(), Some(&ending));
    assert!(store.grant(&["y"]) > b && b > a);
}

fn a_number_without_its_proof_is_nothing(open: Open) {
    let mut store = open(BOUNDS);
    let token = store.grant(&["x"]);
    let grant = Presented { token, proof_hash: Some("another".into()) };
    for op in [
        Op::Renew { grant: grant.clone(), ttl_ms: None },
        Op::Release { grant: grant.clone(), resources: None, resumable: false },
        Op::Check {
            grant: grant.clone(),
            floor: Some(FLOOR_MAX),
            marked: None,
            writes: Vec::new(),
            push: None,
            records_unknown: true,
        },
        Op::Acquire(Wanted { replaces: Some(grant), ..wanted(&["x", "y"]) }),
    ] {
        assert_eq!(store.says(&command(op)), "Unknown");
    }
    assert_eq!(store.says(&check(token, None)), "live");
    assert!(store.grant(&["y"]).get() < FLOOR_MAX);
}

fn a_request_id_repeats_a_current_grant(open: Open) {
    let mut store = open(BOUNDS);
    let old = store.grant(&["x"]);
    let request = |fingerprint: &str, repeat_only: bool| {
        let (request_key, fingerprint) = (Some("key".into()), Some(fingerprint.into()));
        let replaces = if repeat_only { None } else { Some(presented(old)) };
        command(Op::Acquire(Wanted {
            request_key,
            fingerprint,
            replaces,
            repeat_only,
            ..wanted(&["x", "y"])
        }))
    };
    assert_eq!(store.says(&request("same", true)), "NotRepeated");
    let first = store.record(&request("same", false));
    assert_eq!(store.record(&request("same", false)), first, "it is looked up before `replaces`");
    assert_eq!(store.record(&request("same", true)), first);
    assert_eq!(store.says(&request("other", false)), "RequestDiffers");
    store.run(&release(first.token, None, false));
    assert_eq!(store.says(&request("same", false)), "fenced, ended");

    let waiter =
        command(Op::Acquire(Wanted { request_key: Some("gone".into()), ..wanted(&["z"]) }));
    let token = store.record(&waiter).token;
    assert_eq!(store.says(&command(Op::Abandon { token })), "ended");
    assert!(store.record(&waiter).token > token, "a waiter that comes back starts afresh");
}

fn replacing_widens_or_leaves_intact(open: Open) {
    let mut store = open(BOUNDS);
    let (old, _) = (store.grant(&["db/a"]), store.grant(&["taken"]));
    let replace =
        |names| command(Op::Acquire(Wanted { replaces: Some(presented(old)), ..wanted(names) }));
    assert_eq!(store.says(&replace(&["db/a", "taken"])), "held taken");
    assert_eq!(store.says(&replace(&["other"])), "NotWider");
    assert_eq!(store.says(&check(old, None)), "live");
    assert_eq!(store.says(&replace(&["db"])), "live");
    assert_eq!(store.says(&replace(&["db"])), "fenced, superseded");
}

fn release_is_whole_partial_or_resumable_and_safe_to_repeat(open: Open) {
    let mut store = open(BOUNDS);
    let token = store.grant(&["a/x", "b", "c"]);
    assert_eq!(store.says(&release(token, Some(&["b/part"]), false)), "NotWhole");
    for _ in 0..2 {
        assert_eq!(
            store.record(&release(token, Some(&["a"]), false)).resources,
            resources(&["b", "c"])
        );
    }
    store.grant(&["a"]);
    for _ in 0..2 {
        assert_eq!(store.says(&release(token, None, true)), "lapsed");
    }
    assert_eq!(store.says(&renew(token, None)), "live");
    let round = store.store.run(&[&release(token, Some(&["b", "c"]), false)]).unwrap();
    assert_eq!(round.freed, Some(vec![token]));
    assert_eq!(store.says(&release(token, None, false)), "ended");
    assert_eq!(store.says(&renew(token, None)), "fenced, ended");
}

fn a_floor_raises_the_counter_only_with_a_proof(open: Open) {
    let mut store = open(BOUNDS);
    let token = store.grant(&["x"]);
    assert_eq!(store.says(&check(token, Some(FLOOR_MAX - 7))), "live");
    assert_eq!(store.grant(&["y"]).get(), FLOOR_MAX - 6, "all 16 digits are kept");
    let marked = |scope: &str, resource: &str| {
        let marked =
            Some(Marked { scope: scope.parse().unwrap(), resource: resource.parse().unwrap() });
        command(Op::Check {
            grant: presented(token),
            floor: Some(FLOOR_MAX - 9),
            marked,
            writes: Vec::new(),
            push: None,
            records_unknown: true,
        })
    };
    assert_eq!(store.says(&marked("acme/shop", "y")), "live");
    assert_eq!(store.says(&marked("acme/other", "x")), "live");
    assert_eq!(store.says(&marked("acme/shop", "x")), "fenced, superseded");
    assert_eq!(store.grant(&["x"]).get(), FLOOR_MAX - 5);
}

fn recover_ends_every_grant(open: Open) {
    let mut store = open(BOUNDS);
    let token = store.grant(&["x"]);
    assert_eq!(store.store.run(&[&command(Op::Recover { floor: FLOOR_MAX })]).unwrap().freed, None);
    store.run(&command(Op::Recover { floor: 1 }));
    assert_eq!(store.says(&check(token, None)), "Unknown");
    assert_eq!(store.grant(&["x"]).get(), FLOOR_MAX + 1);
}

fn scopes_bound_what_a_caller_reaches(open: Open) {
    let mut store = open(BOUNDS);
    let token = store.grant(&["x"]);
    for (pattern, is_in) in
        [("acme/shop", true), ("acme/*", true), ("acme", false), ("acme/shop2*", false)]
    {
        let scopes = Scopes(Some([pattern.parse().unwrap()].into()));
        let limited = |command: Command| Command { scopes: scopes.clone(), ..command };
        assert_eq!(
            store.says(&limited(renew(token, None))),
            if is_in { "live" } else { "OutOfScope" }
        );
        let page = Page { limit: 10, ..Page::default() };
        let leases = store.run(&limited(command(Op::Leases(page.clone()))));
        assert!(matches!(leases, Outcome::Leases { records, .. } if records.is_empty() != is_in));
        let events = store.run(&limited(command(Op::Events(page))));
        assert!(
            matches!(events, Outcome::Events { events, .. } if events.iter().any(|event| event.token.is_some()) == is_in)
        );
    }
}

fn events_tell_the_story_in_pages(open: Open) {
    let mut store = open(BOUNDS);
    let a = store.grant(&["x", "y"]);
    store.run(&release(a, Some(&["y"]), false));
    store.run(&release(a, None, true));
    store.run(&renew(a, None));
    store.run(&check(a, None));
    store.run(&renew(a, Some(1)));
    store.until(|store| store.store.run(&[]).unwrap().counts == Counts { live: 0, lapsed: 1 });
    let b = store.grant(&["x"]);
    store.run(&check(a, None));
    store.run(&command(Op::Revoke { token: b, reason: "stuck".into() }));

    let first = Page { scope: "acme/shop".parse().ok(), limit: 4, ..Page::default() };
    let read = |store: &mut Subject, page: &dyn Fn(u64) -> Page, start| {
        let (mut all, mut next) = (Vec::new(), Some(start));
        while let Some(cursor) = next {
            let events;
            (events, next) = store.events(page(cursor));
            assert!(events.len() <= 4);
            all.extend(events);
        }
        all
    };
    let events = read(&mut store, &|after| Page { after: Some(after), ..first.clone() }, 0);
    let backwards = read(
        &mut store,
        &|before| Page { before: Some(before), ..first.clone() },
        Token::MAX.get(),
    );
    assert!(events.iter().eq(backwards.iter().rev()));
    let story: Vec<_> = events
        .iter()
        .map(|event| (event.kind, event.token.unwrap(), event.outcome.as_deref()))
        .collect();
    use EventKind::*;
    assert_eq!(
        story,
        [
            (Grant, a, None),
            (Release, a, Some("partial")),
            (Release, a, Some("resumable")),
            (Resume, a, None),
            (Check, a, Some("ok")),
            (Renew, a, None),
            (Lapse, a, None),
            (Supersede, a, None),
            (Grant, b, None),
            (Check, a, Some("fenced")),
            (Revoke, b, None),
        ]
    );
    assert_eq!((&events[1].resources, events[9].winning_token), (&resources(&["y"]), Some(b)));
    assert!(events[5].gap_ms.is_some() && events[7].held_ms.is_some());
}

fn a_checks_event_tells_of_its_push(open: Open) {
    let mut store = open(BOUNDS);
    let token = store.grant(&["x"]);
    let name = "refs/heads/\"é\"".parse().unwrap();
    let commits = vec![RefChange { name, old: None, new: Some("1".repeat(40)) }];
    let pushes = [
        None,
        Some(PushFacts::default()),
        Some(PushFacts { commits, discards: Vec::new(), refused: Some(Code::Behind) }),
        Some(PushFacts { discards: vec!["2".repeat(64)], ..PushFacts::default() }),
    ];
    for (grant, verdict) in [(token, "live"), (Token::MAX, "Unknown")] {
        for push in &pushes {
            let op = Op::Check {
                grant: presented(grant),
                floor: None,
                marked: None,
                writes: Vec::new(),
                push: push.clone(),
                records_unknown: true,
            };
            assert_eq!(store.says(&command(op)), verdict);
            let newest = Page { before: Some(Token::MAX.get()), limit: 1, ..Page::default() };
            assert_eq!(store.events(newest).0[0].push, *push);
        }
    }
}

fn the_store_stays_bounded(open: Open) {
    let mut store = open(Bounds { live: 3, lapsed: 2, finished: 2, events: 5, ..BOUNDS });
    for resumable in [true, false] {
        let mut tokens = Vec::new();
        for number in 0..6 {
            tokens.push(store.grant(&[&format!("{resumable}/{number}")]));
            store.run(&release(tokens[number], None, resumable));
        }
        let known: Vec<bool> =
            tokens.iter().map(|token| store.says(&check(*token, None)) != "Unknown").collect();
        assert_eq!(known, [false, false, false, false, true, true]);
    }
    let outcomes = ["a", "b", "c", "d"].map(|name| store.says(&acquire(&[name])));
    assert_eq!(outcomes, ["live", "live", "live", "Full"]);
    assert_eq!(store.events(Page { limit: 100, ..Page::default() }).0.len(), 5);
}

fn old_grants_are_forgotten_in_time(open: Open) {
    let mut store = open(Bounds { retain_ms: 20, ..BOUNDS });
    let [live, lapsed, ended] = ["a", "b", "c"].map(|name| store.grant(&[name]));
    store.run(&release(lapsed, None, true));
    store.run(&release(ended, None, false));
    store.until(|store| {
        [lapsed, ended].iter().all(|token| store.says(&check(*token, None)) == "Unknown")
    });
    assert_eq!(store.says(&check(live, None)), "live");
}

#[test]
fn redis_works_where_a_script_may_not_call_info() {
    a_lapsed_grant_is_current_until_something_it_covers_is_granted(|bounds| {
        Subject::redis_with(bounds, Redis::forbid_info_in_the_script)
    });
}
