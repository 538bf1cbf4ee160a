use fence_tests::agent::Team;
use fence_tests::browser::Browser;
use fence_tests::issuer::wanting;
use fence_tests::{Issuer, Sandbox, eventually, json};

const MARKUP: &str = "<img src=x onerror=\"document.title='run'\">";

#[test]
fn the_page_shows_the_incident_behind_a_key_and_keeps_markup_as_text() {
    let sandbox = Sandbox::default();
    let key = Issuer::keygen(&sandbox, "agent", "*");
    let mut issuer = Issuer::start(&sandbox, &["--data", "issuer", "--keys", "keys.toml"]);
    issuer.key = Some(key.clone());
    let a = issuer.grant("agent-a", &["db/migrations"]);
    issuer.lapse(&a);
    let b = issuer.grant(MARKUP, &["db/migrations", "<b>bold</b>"]);
    issuer.check(&b).ok();
    issuer.check(&a).refused(410, "FENCED");
    let _waiter = issuer.begin(
        "/v1/acquire",
        Some(&wanting("agent-c", &["db"], json!({"wait_ms": 600_000})).to_string()),
    );
    issuer.wait_for_waiters(1);

    let browser = Browser::start(&sandbox);
    browser.open(&issuer.url);
    let health_says =
        |text: &str| eventually(text, || browser.texts("#health")[0].contains(text).then_some(()));
    health_says("needs a key");
    browser.enter("#key", "fence_wrong");
    health_says("not known");
    browser.enter("#key", &key);
    health_says("Updated");

    assert_eq!(
        browser.texts("#grants td")[..4],
        ["2", MARKUP, "shop", "<b>bold</b>, db/migrations"]
    );
    assert_eq!(browser.texts("#waiting td")[0], "agent-c");
    assert_eq!(browser.texts(".lane > title"), [MARKUP, "agent-a"]);
    assert_eq!(browser.texts(".lane:has(rect.silent):has(path.fenced) > title"), ["agent-a"]);
    assert_eq!(browser.texts("#times td:last-child"), ["1", "1"]);
    assert_eq!(
        browser.evaluate("[document.title, document.querySelectorAll('img, b').length]"),
        json!(["git-fence issuer", 0])
    );
    let elsewhere = "performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(elsewhere), 0);

    browser.enter("#scope", "other");
    eventually("the scope is applied", || (browser.texts("#grants td") == ["None."]).then_some(()));
    issuer.process.kill();
    health_says("Not up to date");
}

#[test]
fn without_keys_the_page_works_and_another_site_cannot_drive_the_issuer() {
    let (issuer, other_site) = (Issuer::fresh(), Issuer::fresh());
    let browser = Browser::start(&issuer.sandbox);
    browser.open(&format!("http://localhost:{}/healthz", other_site.port));
    let body = json!(wanting("a page", &["x"], json!({})).to_string());
    browser.evaluate(&format!(
        "fetch('{}/v1/acquire', {{method: 'POST', mode: 'no-cors', body: {body}}}).then(() => 0)",
        issuer.url
    ));
    assert!(issuer.get("/metrics").text.contains(r#"route="/v1/acquire",status="403"} 1"#));
    browser.open(&issuer.url);
    eventually("the page loads", || (browser.texts("#grants td") == ["None."]).then_some(()));
}

#[test]
fn the_page_and_the_timeline_name_the_commits_and_show_no_refused_push_as_a_write() {
    let Team { issuer, a, .. } = &Team::without_a_hook();
    let grant = issuer.grant("a", &["db"]);
    let [old, new] = ["1".repeat(40), "2".repeat(40)];
    for push in [
        json!({"commits": [{"ref": "refs/heads/x", "new": old}], "refused": "BEHIND"}),
        json!({"commits": [{"ref": "refs/heads/y", "old": old, "new": new}], "discards": [old]}),
    ] {
        issuer.post("check", &grant.with(json!({"writes": ["db"], "push": push}))).ok();
    }
    let timeline = a.fence("timeline");
    timeline.says("!! BEHIND writing db (x created at 111111111111)");
    timeline.says("writes db (y from 111111111111 to 222222222222; discards 111111111111)");
    assert_eq!(timeline.ok().matches("writes").count(), 1);

    let browser = Browser::start(&issuer.sandbox);
    browser.open(&issuer.url);
    eventually("the page loads", || browser.texts("#health")[0].contains("Updated").then_some(()));
    assert_eq!(
        browser.texts("path.refused > title"),
        ["token 33, BEHIND: db\nrefs/heads/x from nothing to 111111111111"]
    );
    let passed = "token 33, passed: db\nrefs/heads/y from 111111111111 to 222222222222\n\
                  discards 111111111111";
    assert_eq!(browser.texts("circle.ok > title"), [passed]);
}
