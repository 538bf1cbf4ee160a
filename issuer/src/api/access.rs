//! Who is asking, and may they?

use std::net::IpAddr;

use fence_common::{Code, Refusal};

use crate::edge::{Answer, Incoming};
use crate::keys::{Caller, Keys, Role, Scopes};

pub fn caller(request: &Incoming, roles: &[Role], keys: Option<&Keys>) -> Result<Caller, Answer> {
    let anyone =
        Caller { key_hash: Default::default(), role: Role::Admin, scopes: Scopes::default() };
    let denied = |cause: &str, remedy: &str| {
        Answer::refusal(Refusal::new(Code::Denied, cause).with_remedy(remedy))
    };
    if roles.is_empty() {
        return Ok(anyone);
    }
    let Some(keys) = keys else {
        if may_be_a_web_page(request) {
            return Err(denied(
                "an issuer without keys answers only programs that address it as localhost or \
                 127.0.0.1",
                "To reach it from a web page, through a proxy or by another name, start it with \
                 --keys.",
            ));
        }
        if request.is_proxied {
            return Err(denied(
                "an issuer without keys does not answer through a proxy, since anyone who reaches \
                 the proxy could take or revoke grants",
                "Make keys with `fence-issuer keygen --keys FILE`, and serve with --keys FILE.",
            ));
        }
        return Ok(anyone);
    };
    let key = request.authorization.as_deref().and_then(|value| value.split_once(' '));
    let key =
        key.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key.trim());
    let Some(caller) = key.and_then(|key| keys.caller(key)) else {
        let cause = if key.is_some() {
            "the key is not known to this issuer"
        } else {
            "this issuer needs a key"
        };
        let remedy =
            "Send `Authorization: Bearer KEY`. An admin makes keys with `fence-issuer keygen`.";
        return Err(denied(cause, remedy).with_status(401));
    };
    if !roles.contains(&caller.role) {
        let names: Vec<String> =
            roles.iter().map(|role| format!("{role:?}").to_lowercase()).collect();
        let remedy = format!("Use a key with the role {}.", names.join(" or "));
        return Err(denied("this key's role does not allow that", &remedy));
    }
    Ok(caller.clone())
}

/// Any page that the operator has open can send requests to localhost. A browser marks those with
/// `Origin`, and a page that points its own name at 127.0.0.1 still shows that name in `Host`.
fn may_be_a_web_page(request: &Incoming) -> bool {
    let is_local = |host: &str| {
        let name = match host.strip_prefix('[') {
            Some(bracketed) => bracketed.split(']').next(),
            None => host.split(':').next(),
        };
        name.is_some_and(|name| {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        })
    };
    request.has_origin || !request.host.as_deref().is_none_or(is_local)
}
