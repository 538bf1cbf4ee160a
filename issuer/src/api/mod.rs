//! The routes: from an HTTP request to work for the worker, and from its outcome to an answer.

mod access;
pub mod answers;
mod bodies;
mod incidents;
mod queries;
pub mod secrets;
mod task;

use fence_common::{Code, Refusal};
pub use task::{Secret, Task};

use crate::edge::{Answer, Incoming};
use crate::keys::{Keys, Role, key_id};
use crate::store::Op;

const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const ANY_KEY: &[Role] = &[Role::Agent, Role::Hook, Role::Admin];
const HOLDERS: &[Role] = &[Role::Agent, Role::Admin];

enum Handler {
    Post(fn(&[u8]) -> Result<Task, Refusal>),
    Get(fn(&str) -> Result<Task, Refusal>),
    Health,
    Metrics,
    Asset(&'static str, &'static str),
}

struct Route {
    path: &'static str,
    /// Whose keys open it. Empty if it needs none.
    roles: &'static [Role],
    handler: Handler,
}

const fn route(path: &'static str, roles: &'static [Role], handler: Handler) -> Route {
    Route { path, roles, handler }
}

/// A module of the status page.
macro_rules! script {
    ($name:literal) => {
        route(
            concat!("/", $name),
            &[],
            Handler::Asset(SCRIPT, include_str!(concat!("../../assets/", $name))),
        )
    };
}

const ROUTES: &[Route] = &[
    route("/v1/acquire", HOLDERS, Handler::Post(bodies::acquire)),
    route("/v1/renew", HOLDERS, Handler::Post(bodies::renew)),
    route("/v1/release", HOLDERS, Handler::Post(bodies::release)),
    route("/v1/check", ANY_KEY, Handler::Post(bodies::check)),
    route("/v1/refused", &[Role::Hook, Role::Admin], Handler::Post(bodies::refused)),
    route("/v1/revoke", &[Role::Admin], Handler::Post(bodies::revoke)),
    route("/v1/leases", ANY_KEY, Handler::Get(queries::leases)),
    route("/v1/events", ANY_KEY, Handler::Get(queries::events)),
    route("/v1/incidents", ANY_KEY, Handler::Get(queries::incidents)),
    route("/metrics", ANY_KEY, Handler::Metrics),
    route("/healthz", &[], Handler::Health),
    route("/openapi.json", &[], Handler::Asset(JSON, include_str!("../../assets/openapi.json"))),
    route(
        "/",
        &[],
        Handler::Asset("text/html; charset=utf-8", include_str!("../../assets/status.html")),
    ),
    route(
        "/status.css",
        &[],
        Handler::Asset("text/css; charset=utf-8", include_str!("../../assets/status.css")),
    ),
    script!("status.js"),
    script!("status-address.js"),
    script!("status-data.js"),
    script!("status-dom.js"),
    script!("status-grants.js"),
    script!("status-history.js"),
    script!("status-incidents.js"),
    script!("status-lengths.js"),
    script!("status-search.js"),
    script!("status-timeline.js"),
];

impl Route {
    fn method(&self) -> &'static str {
        if matches!(self.handler, Handler::Post(_)) { "POST" } else { "GET" }
    }
}

pub enum Routed {
    Answer(Answer),
    Task(Box<Task>),
    Metrics,
}

/// The route's name for the metrics, and what to do.
pub fn dispatch(request: &Incoming, keys: Option<&Keys>) -> (&'static str, Routed) {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let Some(route) = ROUTES.iter().find(|route| route.path == path) else {
        let refusal =
            Refusal::invalid("path", "there is no such route").with_remedy("See /openapi.json.");
        return ("other", Routed::Answer(Answer::refusal(refusal).with_status(404)));
    };
    (route.path, handle(route, request, query, keys).unwrap_or_else(Routed::Answer))
}

fn handle(
    route: &Route,
    request: &Incoming,
    query: &str,
    keys: Option<&Keys>,
) -> Result<Routed, Answer> {
    if request.method != route.method() {
        let refusal =
            Refusal::invalid("method", format!("{} takes {}", route.path, route.method()));
        return Err(Answer {
            allow: Some(route.method()),
            ..Answer::refusal(refusal).with_status(405)
        });
    }
    let caller = access::caller(request, route.roles, keys)?;
    let mut task = match route.handler {
        Handler::Asset(content_type, content) => {
            return Ok(Routed::Answer(Answer::ok(content_type, content.into())));
        }
        Handler::Metrics => return Ok(Routed::Metrics),
        Handler::Health => Task::new(Op::Ping, Secret::None),
        Handler::Post(parse) => parse(&request.body).map_err(Answer::refusal)?,
        Handler::Get(parse) => parse(query).map_err(Answer::refusal)?,
    };
    let denied = |cause: String| Answer::refusal(Refusal::new(Code::Denied, cause));
    let scope = match &task.command.op {
        Op::Check { floor: Some(_), .. } if caller.role == Role::Agent => {
            return Err(denied("only a hook or admin key may send `floor`".into()));
        }
        Op::Acquire(wanted) => Some(&wanted.scope),
        Op::Leases(page) | Op::Events(page) | Op::Incidents(page) => page.scope.as_ref(),
        _ => None,
    };
    if let Some(scope) = scope.filter(|scope| !caller.scopes.include(Some(scope))) {
        return Err(denied(format!("this key is not for the scope {scope}")));
    }
    if let Op::Acquire(wanted) = &mut task.command.op {
        wanted.key_id = key_id(&caller.key_hash).map(str::to_owned);
    }
    (task.command.scopes, task.key_hash) = (caller.scopes, caller.key_hash);
    Ok(Routed::Task(Box::new(task)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_openapi_document_lists_exactly_the_routes() {
        let spec: serde_json::Value =
            serde_json::from_str(include_str!("../../assets/openapi.json")).unwrap();
        let documented: BTreeSet<_> = spec["paths"]
            .as_object()
            .unwrap()
            .iter()
            .flat_map(|(path, item)| {
                item.as_object().unwrap().iter().map(|(method, operation)| {
                    (
                        path.clone(),
                        method.to_uppercase(),
                        operation["security"] == serde_json::json!([]),
                    )
                })
            })
            .collect();
        let served = ROUTES
            .iter()
            .map(|r| (r.path.to_owned(), r.method().to_owned(), r.roles.is_empty()))
            .collect();
        assert_eq!(documented, served);
    }
}
