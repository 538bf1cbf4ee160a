//! The connection to the Redis master: found, checked, timed, and made again when it breaks.
//!
//! The redis crate's own Sentinel client sets no timeouts, and one hung Sentinel would hang it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use fence_common::limits::REDIS_DEADLINE;
use redis::{
    Client, Connection, ConnectionAddr, ConnectionInfo, InfoDict, RedisError, RedisResult,
    TlsCertificates,
};

use super::address::Address;
use crate::log;

/// How long a master that the Sentinels have replaced may still be used. It does not know yet.
const ASK_SENTINELS_EVERY: Duration = Duration::from_millis(100);
const SENTINEL_DEADLINE: Duration = Duration::from_millis(250);

pub enum Failure {
    /// It may pass by itself.
    Away(String),
    /// Redis is there, and will not do as it is set up.
    Refused(String),
}

pub struct Link {
    address: Address,
    ca: Option<Vec<u8>>,
    master: Option<(ConnectionAddr, Connection)>,
    sentinel: Option<Connection>,
    asked_at: Instant,
    has_warned: bool,
}

impl Link {
    pub fn new(address: Address, ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let read = |path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let ca = ca_file.map(read).transpose()?;
        Ok(Self {
            address,
            ca,
            master: None,
            sentinel: None,
            asked_at: Instant::now(),
            has_warned: false,
        })
    }

    /// Runs `call` once. It is never repeated, because a call whose answer was lost may have run.
    pub fn with<T>(
        &mut self,
        call: impl FnOnce(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, Failure> {
        let (address, mut connection) = self.take_master()?;
        let answer = call(&mut connection).map_err(|error| failure(&address, &error))?;
        self.master = Some((address, connection));
        Ok(answer)
    }

    fn take_master(&mut self) -> Result<(ConnectionAddr, Connection), Failure> {
        let is_trusted = matches!(self.address, Address::Direct(_))
            || self.asked_at.elapsed() < ASK_SENTINELS_EVERY;
        if let Some(master) = self.master.take_if(|_| is_trusted) {
            return Ok(master);
        }
        let known = self.master.take();
        let info = self.find_master()?;
        let address = info.addr().clone();
        if let Some(master) = known.filter(|(known, _)| *known == address) {
            return Ok(master);
        }
        let mut connection =
            connect(info, self.ca.as_deref(), REDIS_DEADLINE).map_err(|e| failure(&address, &e))?;
        let about: InfoDict =
            redis::cmd("INFO").query(&mut connection).map_err(|error| match error.code() {
                Some("NOPERM" | "ERR") => Failure::Refused(format!(
                    "Redis at {address} refuses the issuer the INFO command, by which it notices a \
                     restart or a failover. Allow it, as with `+info` in the ACL: {error}"
                )),
                _ => failure(&address, &error),
            })?;
        if about.get("cluster_enabled") == Some(1_u8) {
            return Err(Failure::Refused(format!(
                "Redis at {address} is a Cluster, which is not supported: all keys share one slot, \
                 so use one server, with Sentinel for failover"
            )));
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            unsafe_settings(&about, &mut connection).into_iter().for_each(log::warn);
        }
        Ok((address, connection))
    }

    /// An issuer that reaches no Sentinel may be on the wrong side of a partition, so it stops.
    fn find_master(&mut self) -> Result<ConnectionInfo, Failure> {
        let sentinels = match &mut self.address {
            Address::Direct(info) => return Ok(info.clone()),
            Address::Sentinel(sentinels) => sentinels,
        };
        let started = Instant::now();
        let mut last = Failure::Away("no Sentinel is given".into());
        for _ in 0..sentinels.members.len() {
            let member = &sentinels.members[0];
            let mut ask = || -> RedisResult<Option<(String, u16)>> {
                let mut connection = match self.sentinel.take() {
                    Some(connection) => connection,
                    None => connect(member.clone(), self.ca.as_deref(), SENTINEL_DEADLINE)?,
                };
                let master = redis::cmd("SENTINEL")
                    .arg("get-master-addr-by-name")
                    .arg(&sentinels.name)
                    .query(&mut connection)?;
                self.sentinel = Option::is_some(&master).then_some(connection);
                Ok(master)
            };
            last = match ask() {
                Ok(Some((host, port))) => {
                    self.asked_at = Instant::now();
                    return Ok(sentinels.master_at(host, port));
                }
                Ok(None) => Failure::Refused(format!(
                    "the Sentinel at {} knows no master named {}",
                    member.addr(),
                    sentinels.name
                )),
                Err(error) => failure(member.addr(), &error),
            };
            sentinels.members.rotate_left(1);
            if started.elapsed() + SENTINEL_DEADLINE > REDIS_DEADLINE {
                break;
            }
        }
        Err(last)
    }
}

fn connect(info: ConnectionInfo, ca: Option<&[u8]>, deadline: Duration) -> RedisResult<Connection> {
    // Each step of the handshake has a timeout of its own, so the fewer the better.
    let settings = info.redis_settings().clone().set_skip_set_lib_name();
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    let info = info.set_redis_settings(settings).set_tcp_settings(tcp);
    let client = match ca {
        Some(pem) => Client::build_with_tls(
            info,
            TlsCertificates { client_tls: None, root_cert: Some(pem.to_vec()) },
        )?,
        None => Client::open(info)?,
    };
    let connection = client.get_connection_with_timeout(deadline)?;
    connection.set_read_timeout(Some(deadline))?;
    connection.set_write_timeout(Some(deadline))?;
    Ok(connection)
}

fn failure(address: &ConnectionAddr, error: &RedisError) -> Failure {
    let text = error.to_string();
    let is_ours_to_mend = matches!(
        error.kind(),
        redis::ErrorKind::AuthenticationFailed | redis::ErrorKind::InvalidClientConfig
    ) || matches!(
        error.code(),
        Some(
            "NOAUTH"
                | "NOPERM"
                | "WRONGPASS"
                | "WRONGTYPE"
                | "FENCEFORMAT"
                | "FENCEIDENTITY"
                | "ERR"
        )
    ) || text.contains("certificate");
    if error.is_timeout() {
        Failure::Away(format!("Redis at {address} did not answer in time"))
    } else if is_ours_to_mend {
        Failure::Refused(format!("Redis at {address} refuses the issuer: {text}"))
    } else {
        Failure::Away(format!("Redis at {address} is away: {text}"))
    }
}

fn unsafe_settings(about: &InfoDict, connection: &mut Connection) -> Vec<&'static str> {
    let policy: String = about.get("maxmemory_policy").unwrap_or_default();
    let mut warnings: Vec<&'static str> = Vec::new();
    if policy.starts_with("allkeys") {
        warnings.push(
            "Redis may evict the issuer's keys (maxmemory-policy is allkeys-*), and each eviction \
             ends every grant. Set maxmemory-policy to noeviction.",
        );
    }
    // Hosted services often forbid CONFIG, and then there is nothing to say.
    let setting: RedisResult<Vec<String>> =
        redis::cmd("CONFIG").arg("GET").arg("appendfsync").query(connection);
    if about.get("aof_enabled") == Some(0_u8)
        || setting.is_ok_and(|pair| pair.last().is_some_and(|value| value != "always"))
    {
        warnings.push(
            "Redis does not sync each write (appendonly yes, appendfsync always). Tokens still \
             rise by its clock, but a crash loses recent events, and a counter that a floor had \
             raised.",
        );
    }
    warnings
}
