//! What the status page says where it has nothing to show, and how a reader gets about in it.

use fence_tests::browser::Browser;
use fence_tests::issuer::wanting;
use fence_tests::{Issuer, Sandbox, eventually, json};

use super::page::{keep_a_picture, play_the_incident};

#[test]
fn an_empty_list_is_no_all_clear_after_a_recovery_or_for_an_unknown_scope() {
    let mut issuer = Issuer::fresh();
    let grant = issuer.grant("agent-a", &["db"]);
    issuer.process.kill();
    Issuer::admin(&issuer.sandbox, &["recover", "--floor", "32", "--data", "issuer"]).ok();
    issuer.restart();
    let browser = Browser::start(&issuer.sandbox);
    browser.open(&issuer.url);
    browser.wait_for("#overview:not([hidden])", "because an admin recovered the store");
    issuer.post("check", &grant.with(json!({"writes": ["db"]}))).refused(410, "FENCED");
    browser.wait_for("#overview", "1 write was refused under a token that the issuer did not know");
    keep_a_picture(&browser, &issuer.sandbox, "recovered");

    issuer.grant("agent-a", &["db"]);
    browser.enter("#scope", "shpo");
    browser.wait_for("#overview", "The issuer has no record of a scope named shpo.");
    browser.open(&format!("{}/?scope=Shop.git", issuer.url));
    browser.wait_for("#grants td", "agent-a");
    assert!(!browser.texts("#overview")[0].contains("no record of a scope"));
}

#[test]
fn an_incidents_page_shows_who_waits_in_every_scope_and_claims_nothing_of_what_a_key_cannot_see() {
    let sandbox = Sandbox::default();
    let [of_blog, of_all] = ["blog", "*"].map(|scope| Issuer::keygen(&sandbox, "agent", scope));
    let mut issuer = Issuer::start(&sandbox, &["--data", "issuer", "--keys", "keys.toml"]);
    issuer.key = Some(of_all.clone());
    let lost = play_the_incident(|route, body| issuer.post(route, &body).body);
    let in_blog = |holder: &str| {
        wanting(holder, &["docs"], json!({"scope": "blog", "ttl_ms": 600_000, "wait_ms": 600_000}))
    };
    issuer.post("acquire", &in_blog("agent-c")).ok();
    let _waiter = issuer.begin("/v1/acquire", Some(&in_blog("agent-d").to_string()));
    issuer.wait_for_waiters(1);

    let browser = Browser::start(&sandbox);
    browser.open(&format!("{}/?incident={}", issuer.url, lost.token));
    browser.wait_for("#health", "needs a key");
    keep_a_picture(&browser, &sandbox, "first-visit");
    browser.enter("#key", &of_all);
    browser.wait_for("#waiting td", "agent-d");
    keep_a_picture(&browser, &sandbox, "waiting-elsewhere");

    browser.enter("#sign-out", "");
    browser.wait_for("#health", "needs a key");
    browser.enter("#key", &of_blog);
    browser.wait_for("#incident", "It may be in a scope that this key is not for");
    assert!(!browser.texts("#incident")[0].contains("went wrong"));
}

#[test]
fn a_search_takes_what_the_page_prints_and_outlasts_a_visit_to_an_incident() {
    let issuer = Issuer::fresh();
    let lost = play_the_incident(|route, body| issuer.post(route, &body).body);
    let odd = issuer.grant("say \"hi\"", &["docs"]);
    issuer.post("revoke", &json!({"token": odd.token, "reason": "stuck"})).ok();
    let browser = Browser::start(&issuer.sandbox);
    for (text, holder) in [
        (r#""say \u{22}hi\u{22}""#, "say \"hi\""),
        ("\"stuck\"", "say \"hi\""),
        (&format!("token {}", lost.token), "agent-a"),
        (&"a1".repeat(6), "agent-a"),
        ("\"agent-a\"", "agent-a"),
    ] {
        browser.open(&format!("{}/?from=1000&to=2000", issuer.url));
        browser.wait_for("#health", "Updated");
        browser.enter("#q", text);
        eventually(text, || (browser.texts("#incidents li a").len() == 1).then_some(()));
        browser.wait_for(".lane > title", holder);
    }
    browser.enter("#incidents li a", "");
    browser.wait_for("#incident a", "All incidents");
    browser.enter("#incident a", "");
    browser.wait_for("#overview:not([hidden]) a", "agent-a");
    assert_eq!(browser.evaluate("q.value"), "\"agent-a\"");
    assert_eq!(browser.texts("#incidents li a").len(), 1);
}

#[test]
fn selected_text_holds_nothing_back() {
    let issuer = Issuer::fresh();
    let lost = play_the_incident(|route, body| issuer.post(route, &body).body);
    let browser = Browser::start(&issuer.sandbox);
    browser.open(&issuer.url);
    browser.wait_for("#incidents a", "agent-a");
    browser.enter("#incidents a", "");
    browser.wait_for("#incident li", "was granted");
    browser.evaluate("getSelection().selectAllChildren(incident.querySelector('li'))");
    issuer.post("check", &lost.with(json!({"writes": ["db"]}))).refused(410, "FENCED");
    browser.wait_for("#incident h2", "2 of its writes");
    assert_eq!(browser.evaluate("getSelection().toString().includes('was granted')"), true);
    browser.evaluate("history.back()");
    eventually("the incident has gone", || (browser.texts("#incident") == [""]).then_some(()));
}

#[test]
fn a_drag_zooms_by_mouse_and_by_touch() {
    let issuer = Issuer::fresh();
    play_the_incident(|route, body| issuer.post(route, &body).body);
    let browser = Browser::start(&issuer.sandbox);
    for pointer in ["mouse", "touch"] {
        browser.open(&issuer.url);
        browser.wait_for(".lane > title", "agent-a");
        // Leftwards, since a browser takes a swipe to the right for Back.
        browser.drag(pointer, "#timeline", [0.6, 0.3]);
        eventually(&format!("a drag by {pointer} zooms"), || {
            browser.evaluate("location.search").as_str()?.contains("from=").then_some(())
        });
    }
}
