//! The value of `--redis`. It may hold passwords, so no error repeats it.

use std::str::FromStr;

use anyhow::Context;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

const FORMS: &str = "--redis takes redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], rediss://… for TLS, or \
                     redis+sentinel://[[USER]:PASSWORD@]HOST:PORT,HOST:PORT/NAME[/DB]; \
                     percent-encode special characters in a password";
const SENTINEL_PORT: u16 = 26379;

pub enum Address {
    Direct(ConnectionInfo),
    Sentinel(Sentinels),
}

pub struct Sentinels {
    pub members: Vec<ConnectionInfo>,
    pub name: String,
    /// The master's user, password, database and TLS, with no real address.
    master: ConnectionInfo,
}

impl Sentinels {
    pub fn master_at(&self, host: String, port: u16) -> ConnectionInfo {
        let address = match self.master.addr() {
            ConnectionAddr::TcpTls { .. } => {
                ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        self.master.clone().set_addr(address)
    }
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        let parsed = match url.split_once("+sentinel://") {
            Some((scheme, rest)) => sentinels(scheme, rest).map(Self::Sentinel),
            None => url.into_connection_info().ok().map(Self::Direct),
        };
        parsed.context(FORMS)
    }
}

/// The user and password are the master's. The Sentinels' own go in the query.
fn sentinels(scheme: &str, rest: &str) -> Option<Sentinels> {
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/')?;
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (name, database) = path.split_once('/').unwrap_or((path, "0"));
    let mut sentinel_login = RedisConnectionInfo::default();
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        sentinel_login = match key.as_ref() {
            "sentinel_username" => sentinel_login.set_username(value),
            "sentinel_password" => sentinel_login.set_password(value),
            _ => return None,
        };
    }
    let member = |host: &str| {
        let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.contains(']'));
        let url = if has_port {
            format!("{scheme}://{host}")
        } else {
            format!("{scheme}://{host}:{SENTINEL_PORT}")
        };
        Some(url.into_connection_info().ok()?.set_redis_settings(sentinel_login.clone()))
    };
    Some(Sentinels {
        members: hosts.split(',').map(member).collect::<Option<_>>()?,
        name: Some(name.to_owned()).filter(|name| !name.is_empty())?,
        master: format!("{scheme}://{login}master/{database}").into_connection_info().ok()?,
    })
}
