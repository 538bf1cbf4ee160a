use fence_tests::agent::Team;
use fence_tests::browser::Browser;
use fence_tests::issuer::wanting;
use fence_tests::{Grant, Issuer, Run, Sandbox, Value, eventually, json};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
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
    let health_says = |text: &str| browser.wait_for("#health", text);
    let is_red = || browser.evaluate("health.matches('.bad')") == true;
    health_says("needs a key");
    assert!(!is_red(), "a first visit is no failure");
    browser.enter("#key", "fence_wrong");
    health_says("not known");
    assert!(is_red());
    let sign_out = || {
        browser.enter("#sign-out", "");
        health_says("needs a key");
        let left = "[sessionStorage.length, document.body.textContent.includes('agent-c')]";
        assert_eq!(browser.evaluate(left), json!([0, false]));
    };
    browser.enter("#key", &key);
    health_says("Updated");

    assert_eq!(
        browser.texts("#grants td")[..4],
        ["2", MARKUP, "shop", "<b>bold</b>, db/migrations"]
    );
    let waiter = browser.texts("#waiting td");
    assert_eq!(waiter[0], "agent-c");
    assert!(
        waiter[4].starts_with(MARKUP) && waiter[4].contains("fence-issuer revoke 2"),
        "{waiter:?}"
    );
    browser.wait_for("#advice", "counts 1 silence that lost a lease");
    assert_eq!(browser.texts(".lane > title"), ["agent-a", MARKUP]);
    assert_eq!(browser.texts(".lane:has(rect.silent):has(path.fenced) > title"), ["agent-a"]);
    assert_eq!(browser.texts("#times td:last-child"), ["1", "2", "1"]);
    assert_eq!(
        browser.evaluate("[document.title, document.querySelectorAll('img, b').length]"),
        json!(["git-fence issuer", 0])
    );
    let elsewhere = "performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(elsewhere), 0);

    Issuer::keygen(&sandbox, "admin", "*");
    sandbox.shell(&browser.texts("#waiting code")[0]).run().ok();
    browser.wait_for("#grants td", "agent-c");

    sign_out();
    browser.enter("#key", &Issuer::keygen(&sandbox, "agent", "blog"));
    browser.wait_for("#grants td", "None in any scope that this key may see.");
    assert_eq!(browser.texts(".lane, #incidents li"), [""; 0]);
    sign_out();
    browser.enter("#key", &key);
    browser.wait_for("#grants td", "agent-c");

    browser.enter("#scope", "other");
    browser.wait_for("#grants td", "None in other.");
    issuer.process.kill();
    health_says("Not up to date");
    browser.wait_for("#notice", "The issuer cannot be reached.");
    browser.wait_for("#notice", "from the last update, at 20");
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
    browser.wait_for("#grants td", "None in any scope.");
}

#[test]
fn the_page_and_the_timeline_name_the_commits_and_show_no_refused_push_as_a_write() {
    let Team { issuer, a, .. } = &Team::without_a_hook();
    let grant = issuer.grant("a", &["db"]);
    let [old, new] = ["1".repeat(40), "2".repeat(40)];
    for push in [
        json!({"commits": [{"ref": "refs/heads/x", "new": old}]}),
        json!({"commits": [{"ref": "refs/heads/x", "new": old}], "refused": "BEHIND"}),
        json!({"commits": [{"ref": "refs/heads/y", "old": old, "new": new}], "discards": [old]}),
    ] {
        issuer.post("check", &grant.with(json!({"writes": ["db"], "push": push}))).ok();
    }
    let timeline = a.fence("timeline");
    timeline.says("!! BEHIND writing db (x created at 111111111111)");
    timeline.says("writes db (y from 111111111111 to 222222222222; discards 111111111111)");
    assert_eq!(timeline.ok().matches(" writes ").count(), 1);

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

/// With `FENCE_SCREENSHOTS` set to a folder, the tests leave pictures there to be looked at.
pub fn keep_a_picture(browser: &Browser, sandbox: &Sandbox, name: &str) {
    if let Ok(folder) = std::env::var("FENCE_SCREENSHOTS") {
        sandbox.shell(&format!("base64 -d >'{folder}/{name}.png'")).feed(browser.screenshot()).ok();
    }
}

/// A stalls, B takes over and pushes, and A's push is refused.
pub fn play_the_incident(post: impl Fn(&str, Value) -> Value) -> Grant {
    let push = |grant: &Grant, commit: &str| {
        let commits = json!([{"ref": "refs/heads/billing", "old": "c0".repeat(20), "new": commit.repeat(20)}]);
        post(
            "check",
            grant.with(json!({"writes": ["db/migrations"], "push": {"commits": commits}})),
        )
    };
    let a = Grant::from(&post(
        "acquire",
        wanting("agent-a", &["db/migrations"], json!({"ttl_ms": 100})),
    ));
    let b = Grant::from(&post(
        "acquire",
        wanting("agent-b", &["db/migrations"], json!({"wait_ms": 60_000})),
    ));
    push(&b, "b2");
    assert_eq!(push(&a, "a1")["error"]["code"], "FENCED");
    a
}

/// Presses Tab until the focus is on what matches `selector`.
fn tab_to(browser: &Browser, selector: &str) {
    let is_there = || {
        browser.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true
    };
    for _ in 0..60 {
        if is_there() {
            return;
        }
        browser.press(TAB);
    }
    panic!("the keyboard does not reach {selector}");
}

#[test]
fn on_each_store_and_over_tls_an_incident_has_an_address_and_the_keyboard_is_enough() {
    let sandbox = Sandbox::default();
    sandbox.make_certificates();
    let (issuers, _redis) =
        Issuer::on_each_store(&sandbox, &["--tls-cert", "tls.pem", "--tls-key", "tls.key"]);
    let browser = Browser::start(&sandbox);
    for issuer in issuers {
        let url = issuer.url.replace("http", "https");
        let post = |route: &str, body: Value| {
            let mut curl = sandbox.command("curl");
            curl.args([
                "-s",
                "--cacert",
                "ca.pem",
                &format!("{url}/v1/{route}"),
                "-d",
                &body.to_string(),
            ])
            .run()
            .json()
        };
        browser.open(&url);
        browser.wait_for("#empty:not([hidden])", &format!("FENCE_ISSUER={url}\ngit fence acquire"));
        let a = play_the_incident(post);
        let other = post("acquire", wanting("agent-c", &["docs"], json!({"scope": "blog"})));
        post("revoke", json!({"token": other["token"], "reason": "its machine is gone"}));
        browser.wait_for("#incidents a", "its machine is gone");
        browser.wait_for("text.revoked", "its machine is gone");
        assert_eq!(
            browser.evaluate("[...scopes.options].map(option => option.value)"),
            json!(["blog", "shop"])
        );

        tab_to(&browser, "#q");
        browser.press(&format!("agent-b{ENTER}"));
        eventually("the search is applied", || {
            (browser.texts("#incidents a").len() == 1).then_some(())
        });
        tab_to(&browser, "#incidents a");
        browser.press(ENTER);
        browser.wait_for("#incident h2", "of silence, and its push was refused as FENCED");
        assert_eq!(browser.evaluate("location.search"), format!("?incident={}&q=agent-b", a.token));
        let from_the_api = format!(
            "fetch('v1/incidents?token={}').then(r => r.json()).then(p => p.incidents[0].story)",
            a.token
        );
        assert_eq!(json!(browser.texts("#incident li")), browser.evaluate(&from_the_api));
        browser.wait_for("#incident code", &"a1".repeat(20));

        let axis = browser.texts("text.time");
        tab_to(&browser, "#zoom-in");
        browser.press(ENTER);
        let zoomed =
            eventually("it zooms", || Some(browser.texts("text.time")).filter(|now| *now != axis));
        browser.open(browser.evaluate("location.href").as_str().unwrap());
        eventually("the address gives the same view", || {
            (browser.texts("text.time") == zoomed).then_some(())
        });
    }
}

#[test]
fn after_5000_more_events_from_200_holders_the_incident_is_still_told_and_drawn() {
    let issuer = Issuer::fresh();
    let a = play_the_incident(|route, body| issuer.post(route, &body).body);
    let holder = |number: usize| format!("{}{number}", "a-rather-long-name/".repeat(10));
    let acquire = |number: usize| {
        wanting(
            &holder(number),
            &[&format!("{}{number}", "src/".repeat(12))],
            json!({"ttl_ms": 600_000}),
        )
    };
    let grants = issuer.flood("acquire", 200, acquire);
    issuer.flood("renew", 5200, |number| Grant::from(&grants[number % 200].body).with(json!({})));

    let browser = Browser::start(&issuer.sandbox);
    for width in [1200, 375] {
        browser.resize(width, 1400);
        browser.open(&issuer.url);
        browser.wait_for("#incidents li", "\"agent-a\" came back after");
        browser.wait_for("#coverage", "more holders are left out");
        keep_a_picture(&browser, &issuer.sandbox, &format!("crowd-{width}"));
        browser.enter("#coverage a", "");
        eventually("every holder has a lane", || {
            (browser.texts(".lane").len() > 200).then_some(())
        });
        let names: std::collections::BTreeSet<String> =
            browser.texts(".lane .name").into_iter().collect();
        assert!(names.len() > 200, "long names are cut so that they look alike");
        let overflows = "[document.documentElement, ...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)";
        assert_eq!(browser.evaluate(overflows), false);

        browser.open(&format!("{}/?incident={}", issuer.url, a.token));
        browser.wait_for(".lane:has(rect.silent):has(path.fenced) > title", "agent-a");
        let share = "document.querySelector('rect.silent').getBBox().width / timeline.clientWidth";
        assert!(browser.evaluate(share).as_f64() > Some(0.4), "the silence is a sliver");
        keep_a_picture(&browser, &issuer.sandbox, &format!("incident-{width}"));
    }
}

#[test]
fn a_refresh_keeps_selected_text_and_notices_a_new_store() {
    let mut issuer = Issuer::fresh();
    issuer.grant("of-the-old-store", &["x"]);
    let browser = Browser::start(&issuer.sandbox);
    browser.open(&issuer.url);
    browser.wait_for("#grants td", "of-the-old-store");
    browser.evaluate("getSelection().selectAllChildren(grants.rows[0].cells[1])");
    issuer.grant("later", &["y"]);
    browser.wait_for("#grants td", "later");
    assert_eq!(browser.evaluate("getSelection().toString()"), "of-the-old-store");

    issuer.process.kill();
    std::fs::remove_dir_all(issuer.sandbox.path("issuer")).unwrap();
    issuer.restart();
    issuer.flood("acquire", 3, |number| {
        wanting("of-the-new-store", &[&number.to_string()], json!({}))
    });
    browser.wait_for("#notice", "store was replaced");
    eventually("only the new store is shown", || {
        (browser.texts(".lane > title") == ["of-the-new-store"]).then_some(())
    });
}
