//! Random commands, held against a model small enough to be obviously right. A failure names its
//! seed, and `FENCE_SEED` replays it.

use super::*;

for_both_stores!(random_commands_agree_with_the_model, acquires_in_one_round_see_each_other);

const NAMES: [&str; 7] = ["a", "a/b", "a/b/c", "a/b-c", "a/b0", "ab", "d"];

struct Grant {
    token: Token,
    names: Vec<&'static str>,
    state: &'static str,
}

fn covers(wide: &str, name: &str) -> bool {
    format!("{name}/").starts_with(&format!("{wide}/"))
}

impl Grant {
    fn is_current(&self) -> bool {
        matches!(self.state, "live" | "lapsed")
    }

    fn overlaps(&self, names: &[&str]) -> bool {
        self.is_current()
            && self.names.iter().any(|a| names.iter().any(|b| covers(a, b) || covers(b, a)))
    }

    /// What a renewal or a check is told, if it leaves a current grant in `state`.
    fn verdict(&mut self, state: &'static str) -> String {
        if !self.is_current() {
            return format!("fenced, {}", self.state);
        }
        self.state = state;
        state.to_owned()
    }
}

fn random_commands_agree_with_the_model(open: Open) {
    let seeds = std::env::var("FENCE_SEED")
        .map_or(0..4, |seed| seed.parse().map(|seed| seed..seed + 1).unwrap());
    for seed in seeds {
        let (mut store, mut random, mut grants) =
            (open(BOUNDS), fastrand::Rng::with_seed(seed), Vec::new());
        for step in 0..400 {
            let (said, expected) = match grants.len() {
                0 => take(&mut store, &mut random, &mut grants),
                _ if random.u8(..5) < 2 => take(&mut store, &mut random, &mut grants),
                count => act(
                    &mut store,
                    &mut grants[random.usize(count.saturating_sub(5)..count)],
                    &mut random,
                ),
            };
            assert!(
                said.starts_with(&expected),
                "seed {seed}, step {step}: {said:?}, not {expected:?}"
            );
        }
    }
}

fn take(
    store: &mut Subject,
    random: &mut fastrand::Rng,
    grants: &mut Vec<Grant>,
) -> (String, String) {
    let mut names = vec![NAMES[random.usize(..6)]];
    names.extend(random.bool().then_some("d"));
    if grants.iter().any(|grant| grant.state == "live" && grant.overlaps(&names)) {
        return (store.says(&acquire(&names)), "held".into());
    }
    let record = store.record(&acquire(&names));
    assert!(grants.iter().all(|grant| grant.token < record.token), "Rising");
    grants
        .iter_mut()
        .filter(|grant| grant.overlaps(&names))
        .for_each(|grant| grant.state = "superseded");
    grants.push(Grant { token: record.token, names, state: "live" });
    (record.state.as_str().into(), "live".into())
}

fn act(store: &mut Subject, grant: &mut Grant, random: &mut fastrand::Rng) -> (String, String) {
    let token = grant.token;
    let (command, state) = match random.u8(..7) {
        0 => return (store.says(&renew(token, None)), grant.verdict("live")),
        1 => return (store.says(&check(token, None)), grant.verdict(grant.state)),
        2 | 3 => (release(token, None, true), "lapsed"),
        4 => (command(Op::Revoke { token, reason: "test".into() }), "ended"),
        5 => (release(token, None, false), "ended"),
        _ => {
            grant.names.retain(|name| *name != "d");
            (release(token, Some(&["d"]), false), grant.state)
        }
    };
    grant.verdict(state);
    (store.says(&command), grant.state.into())
}

fn acquires_in_one_round_see_each_other(open: Open) {
    let (mut store, mut random) = (open(BOUNDS), fastrand::Rng::with_seed(0));
    let overlap = |a: &str, b: &str| covers(a, b) || covers(b, a);
    for turn in 0..300 {
        let names: Vec<&str> = (0..5).map(|_| NAMES[random.usize(..7)]).collect();
        let commands: Vec<Command> =
            names.iter().map(|name| acquire(&[&format!("{turn}/{name}")])).collect();
        let round = store.store.run(&Vec::from_iter(&commands)).unwrap();
        let mut held: Vec<&str> = Vec::new();
        for (name, outcome) in names.iter().zip(round.outcomes) {
            let is_free = !held.iter().any(|other| overlap(name, other));
            assert_eq!(matches!(outcome, Outcome::Done { .. }), is_free, "{name} in {names:?}");
            if let Outcome::Done { record } = outcome {
                assert_eq!(store.record(&check(record.token, None)), *record, "what is stored");
                held.push(name);
            }
        }
        let page =
            Page { after: Some(round.events[0].id - 1), limit: held.len(), ..Page::default() };
        assert_eq!(store.events(page).0, round.events);
    }
}
