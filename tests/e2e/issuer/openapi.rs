//! Holds the served OpenAPI document against real requests and answers.

use std::collections::BTreeSet;

use fence_tests::issuer::wanting;
use fence_tests::{Grant, Issuer, Sandbox, Value, json};

struct Auditor {
    issuer: Issuer,
    spec: Value,
    /// The schemas' properties that no message has had yet.
    unseen: BTreeSet<String>,
}

impl Auditor {
    fn resolved(&self, node: &Value) -> Value {
        node["$ref"].as_str().map_or(node, |path| self.spec.pointer(&path[1..]).unwrap()).clone()
    }

    /// Stricter than JSON Schema: a field that is not documented fails.
    fn hold(&mut self, value: &Value, node: &Value) {
        let schema = self.resolved(node);
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let is_listed = schema["enum"].as_array().is_some_and(|values| values.contains(value));
        assert!(is_listed || schema["type"].to_string().contains(kind), "{value} is not {schema}");
        for required in schema["required"].as_array().into_iter().flatten() {
            assert!(value.get(required.as_str().unwrap()).is_some(), "{value} lacks {required}");
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            assert!(schema["properties"].get(name).is_some(), "{name} is not documented");
            self.unseen.remove(&format!(
                "{}.{name}",
                node["$ref"].as_str().unwrap_or_default().rsplit('/').next().unwrap()
            ));
            self.hold(field, &schema["properties"][name]);
        }
        value.as_array().into_iter().flatten().for_each(|item| self.hold(item, &schema["items"]));
    }

    #[track_caller]
    fn call(&mut self, target: &str, body: Option<Value>, status: u16) -> Value {
        let reply = self
            .issuer
            .begin(target, body.as_ref().map(Value::to_string).as_deref())
            .unwrap()
            .receive()
            .unwrap();
        assert_eq!(reply.status, status, "{}", reply.text);
        let path = target.split('?').next().unwrap();
        let operation =
            self.spec["paths"][path][if body.is_some() { "post" } else { "get" }].clone();
        if status != 400
            && let Some(body) = body
        {
            self.hold(&body, &operation["requestBody"]["content"]["application/json"]["schema"]);
        }
        let response = self.resolved(&operation["responses"][status.to_string()]);
        let (media_type, content) = response["content"].as_object().unwrap().iter().next().unwrap();
        assert!(reply.head.contains(&format!("Content-Type: {media_type}")), "{}", reply.head);
        if let Some(schema) = content.get("schema") {
            self.hold(&reply.body, schema);
        }
        reply.body
    }
}

#[test]
fn the_document_describes_what_is_really_sent_and_answered() {
    let sandbox = Sandbox::default();
    let key = Issuer::keygen(&sandbox, "admin", "*");
    let mut issuer = Issuer::start(&sandbox, &["--data", "issuer", "--keys", "keys.toml"]);
    issuer.key = Some(key);
    let spec = issuer.get("/openapi.json").ok();
    let properties =
        spec["components"]["schemas"].as_object().unwrap().iter().flat_map(|(name, schema)| {
            schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(move |(field, _)| format!("{name}.{field}"))
        });
    let mut audit = Auditor { unseen: properties.collect(), issuer, spec: spec.clone() };
    let many = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    let first = Grant::from(&audit.call("/v1/acquire", Some(wanting("a", &["a"], json!({}))), 200));
    let options = json!({"ttl_ms": 60_000, "wait_ms": 1, "request_id": "r".repeat(22), "replaces": first.with(json!({}))});
    let grant = Grant::from(&audit.call("/v1/acquire", Some(wanting("a", &many, options)), 200));
    audit.call("/v1/acquire", Some(wanting("b", &["a"], json!({}))), 409);
    audit.call("/v1/acquire", Some(json!({})), 400);
    audit.call("/v1/renew", Some(first.with(json!({}))), 410);
    audit.call("/v1/renew", Some(grant.with(json!({"ttl_ms": 60_000}))), 200);
    let [old, new] = ["1".repeat(40), "2".repeat(40)];
    let check = json!({
        "floor": 1,
        "writes": ["a"],
        "marked": {"scope": "shop", "resource": "a"},
        "push": {
            "commits": [{"ref": "refs/heads/x", "old": old, "new": new}],
            "discards": [old],
            "refused": "BEHIND",
        },
    });
    audit.call("/v1/check", Some(grant.with(check)), 200);
    let _waiter = audit
        .issuer
        .begin("/v1/acquire", Some(&wanting("b", &["a"], json!({"wait_ms": 60_000})).to_string()));
    audit.issuer.wait_for_waiters(1);
    audit.call("/v1/leases?scope=shop&after=0&limit=1", None, 200);
    audit.call("/v1/leases", None, 200);
    audit.call(
        "/v1/release",
        Some(grant.with(json!({"resources": ["i"], "resumable": false}))),
        200,
    );
    audit.call("/v1/revoke", Some(json!({"token": grant.token, "reason": "test"})), 200);
    let silent = audit.issuer.grant("c", &["z"]);
    audit.issuer.lapse(&silent);
    audit.issuer.grant("d", &["z"]);
    audit.call("/v1/check", Some(silent.with(json!({"writes": ["z"]}))), 410);
    let report = json!({"token": silent.token, "writes": ["z"], "push": {"refused": "FENCED"}});
    audit.call("/v1/refused", Some(report), 200);
    audit.call("/v1/events?before=3", None, 200);
    for (path, _) in
        spec["paths"].as_object().unwrap().iter().filter(|(_, item)| item.get("get").is_some())
    {
        audit.call(path, None, 200);
    }
    assert_eq!(audit.unseen, BTreeSet::new(), "documented, but never seen");
}
