//! Headless Chromium, driven over WebDriver.

use serde_json::{Value, json};

use crate::http::{Connection, request};
use crate::sandbox::{free_port, is_root};
use crate::{Run, Running, Sandbox, eventually};

pub struct Browser {
    port: u16,
    session: String,
    _driver: Running,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let port = free_port();
        let mut driver = sandbox.command("chromedriver");
        let driver = driver
            .arg(format!("--port={port}"))
            .env("TZ", "UTC")
            .start_logging_to(&sandbox.path("driver.log"));
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
            "--window-size=1200,1000",
        ];
        flags.extend(is_root().then_some("--no-sandbox"));
        eventually("chromedriver listens", || Connection::open(port).ok());
        let mut browser = Self { port, session: "/session".into(), _driver: driver };
        let created = browser.send(
            "",
            Some(json!({"capabilities": {"alwaysMatch": {"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}}}})),
        );
        browser.session = format!("/session/{}", created["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn send(&self, path: &str, body: Option<Value>) -> Value {
        let request = request(
            &format!("{}{path}", self.session),
            "",
            body.map(|body| body.to_string()).as_deref(),
        );
        Connection::open(self.port).unwrap().send(request).unwrap().receive().unwrap().ok()["value"]
            .take()
    }

    pub fn open(&self, url: &str) {
        self.send("/url", Some(json!({"url": url})));
    }

    /// The value of a JavaScript expression, awaited if it is a promise.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.send(
            "/execute/sync",
            Some(json!({"script": format!("return {expression}"), "args": []})),
        )
    }

    /// The text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({})].map(e => e.innerText ?? e.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// Types `text` and presses Enter.
    pub fn enter(&self, selector: &str, text: &str) {
        let found =
            self.send("/element", Some(json!({"using": "css selector", "value": selector})));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.send(
            &format!("/element/{id}/value"),
            Some(json!({"text": format!("{text}\u{e007}")})),
        );
    }

    /// Presses keys, wherever the focus is. WebDriver spells Tab as U+E004 and Enter as U+E007.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)});
        self.send("/actions", Some(json!({"actions": [keyboard]})));
    }

    /// Drags a `mouse` or a `touch` across an element, between two shares of its width.
    pub fn drag(&self, pointer: &str, selector: &str, shares: [f64; 2]) {
        let place = self.evaluate(&format!(
            "(e => (e.scrollIntoView(), e.getBoundingClientRect()))(document.querySelector({}))",
            json!(selector)
        ));
        let [left, top, width] = ["x", "y", "width"].map(|name| place[name].as_f64().unwrap());
        let [start, stop] = shares.map(|share| {
            let (x, y) = ((left + width * share) as i64, top as i64 + 30);
            json!({"type": "pointerMove", "x": x, "y": y, "duration": 100})
        });
        let [down, up] =
            ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0}));
        let source = json!({
            "type": "pointer",
            "id": pointer,
            "parameters": {"pointerType": pointer},
            "actions": [start, down, stop, up],
        });
        self.send("/actions", Some(json!({"actions": [source]})));
    }

    /// Lays the page out for a screen of this size.
    pub fn resize(&self, width: u32, height: u32) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send(
            "/goog/cdp/execute",
            Some(json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen})),
        );
    }

    /// Waits until an element that matches holds `text`.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) {
        eventually(&format!("{selector} says {text:?}"), || {
            self.texts(selector).iter().any(|found| found.contains(text)).then_some(())
        });
    }

    /// A PNG, in base64.
    pub fn screenshot(&self) -> String {
        self.send("/screenshot", None).as_str().unwrap().to_owned()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let quit = format!("DELETE {} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", self.session);
        let _ =
            Connection::open(self.port).and_then(|mut connection| connection.send(quit)?.receive());
    }
}
