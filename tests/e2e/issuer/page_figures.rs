//! The status page's figures are facts about grants, and do not depend on the view.

use fence_tests::browser::Browser;
use fence_tests::{Grant, Issuer, Value, eventually, json};

use super::page::keep_a_picture;

/// Opens a view, and waits until it is drawn.
fn visit(browser: &Browser, issuer: &Issuer, query: &str) {
    browser.open(&format!("{}/?{query}", issuer.url));
    browser.wait_for("#health", "Updated");
}

/// The holder falls silent, is overtaken, and comes back by a renewal, which leaves no event.
/// Returns its incident.
fn lose_in_silence(issuer: &Issuer, holder: &str, at_least_ms: u64) -> (Grant, Value) {
    let lost = issuer.grant(holder, &[holder]);
    issuer.lapse(&lost);
    issuer.grant("winner", &[holder]);
    let page = || issuer.get(&format!("/v1/incidents?token={}", lost.token)).ok();
    let from = page()["incidents"][0]["silence"]["from_ms"].as_u64().unwrap();
    eventually("the silence is long", || {
        (page()["now_ms"].as_u64()? > from + at_least_ms).then_some(())
    });
    issuer.post("renew", &lost.with(json!({}))).refused(410, "FENCED");
    let incident = page()["incidents"][0].take();
    (lost, incident)
}

#[test]
fn a_silence_has_one_length_at_every_zoom_and_after_its_events_are_out_of_reach() {
    let issuer = Issuer::fresh();
    let (lost, incident) = lose_in_silence(&issuer, "agent-a", 1200);
    issuer.check(&lost).refused(410, "FENCED");
    let (_, rest) = incident["title"].as_str().unwrap().split_once("during ").unwrap();
    let length = rest.strip_suffix(" of silence").unwrap();
    let [from, lapse, back] = ["from_ms", "lapsed_at_ms", "back_at_ms"]
        .map(|name| incident["silence"][name].as_u64().unwrap());
    let browser = Browser::start(&issuer.sandbox);
    let is_the_same_everywhere = || {
        let ranges = [(from, from + 50), (from, lapse + 1), (lapse + 500, back - 200)];
        let zooms = ranges.map(|(from, to)| format!("from={from}&to={to}"));
        for zoom in zooms.iter().map(String::as_str).chain([""]) {
            for page in [String::new(), format!("incident={}", lost.token), "q=agent-a".into()] {
                visit(&browser, &issuer, &format!("{page}&{zoom}"));
                let titles = browser.texts("rect.silent > title");
                let is_right = |title: &String| title.ends_with(&format!("silent for {length}"));
                assert!(matches!(&titles[..], [it] if is_right(it)), "{page}&{zoom}: {titles:?}");
            }
        }
    };
    is_the_same_everywhere();
    visit(&browser, &issuer, &format!("incident={}", lost.token));
    assert_eq!(browser.texts("text.gap"), [format!("silent {length}")]);
    assert_eq!(browser.texts("#times tr:last-child td")[4], length);

    let busy = issuer.grant("busy", &["other"]);
    issuer.flood("renew", 5100, |_| busy.with(json!({})));
    is_the_same_everywhere();
}

#[test]
fn a_silence_that_cost_nothing_has_one_length_too() {
    let issuer = Issuer::fresh();
    let grant = issuer.grant("agent-a", &["db"]);
    issuer.lapse(&grant);
    issuer.post("renew", &grant.with(json!({"ttl_ms": 600_000}))).ok();
    let events = issuer.get("/v1/events").ok();
    let lapse = events["events"][2]["at_ms"].as_u64().unwrap();
    let browser = Browser::start(&issuer.sandbox);
    let titles = |query: &str| {
        visit(&browser, &issuer, query);
        browser.texts("rect.silent > title")
    };
    let whole = titles("");
    assert!(whole[0].contains("silent for "), "{whole:?}");
    for to in [lapse - 30, lapse] {
        assert_eq!(titles(&format!("from={}&to={to}", lapse - 60)), whole);
    }
}

#[test]
fn the_lease_lengths_follow_neither_the_zoom_nor_the_list_of_incidents() {
    let issuer = Issuer::fresh();
    let (first, incident) = lose_in_silence(&issuer, "first", 600);
    for number in 0..10 {
        lose_in_silence(&issuer, &format!("later-{number}"), 0);
    }
    let browser = Browser::start(&issuer.sandbox);
    let table = |query: &str| {
        visit(&browser, &issuer, query);
        browser.texts("#times td, #advice")
    };
    let (whole, start) = (table(""), incident["granted_at_ms"].as_u64().unwrap());
    assert_eq!(whole.last().unwrap(), "11");
    let zoom = format!("from={start}&to={}", start + 50);
    for query in [&zoom, "refused=true", "q=later-3", &format!("incident={}", first.token)] {
        assert_eq!(table(query), whole, "{query}");
    }
}

#[test]
fn grants_that_one_holder_has_at_once_are_drawn_apart_each_under_its_own_label() {
    let issuer = Issuer::fresh();
    for name in ["db/migrations", "docs"] {
        issuer.grant("agent-a", &[name]);
    }
    lose_in_silence(&issuer, "agent-b", 1000);
    let browser = Browser::start(&issuer.sandbox);
    visit(&browser, &issuer, "q=agent-a");
    keep_a_picture(&browser, &issuer.sandbox, "two-grants");
    let from_the_top = "[...document.querySelectorAll('.lane rect.held, .lane text:not(.name)')]
        .sort((a, b) => a.getBoundingClientRect().y - b.getBoundingClientRect().y)
        .map(e => e.textContent.split(' in ')[0])";
    assert_eq!(
        browser.evaluate(from_the_top),
        json!(["1 · db/migrations", "token 1: db/migrations", "2 · docs", "token 2: docs"])
    );
    assert_eq!(browser.texts(".lane > title"), ["agent-a"]);
}
