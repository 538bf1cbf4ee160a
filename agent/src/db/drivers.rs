//! Picks the module for a server, among those that this program was built with.

use fence_common::Refusal;

use super::database::{Database, Installation};
use super::url::{Dialect, Url};

pub fn install_sql(dialect: Dialect, installation: &Installation<'_>) -> anyhow::Result<String> {
    match dialect {
        #[cfg(feature = "postgres")]
        Dialect::Postgres => Ok(super::postgres::install_sql(installation)),
        #[cfg(feature = "mysql")]
        Dialect::Mysql => super::mysql::install_sql(installation),
        #[allow(unreachable_patterns)]
        _ => Err(not_built(dialect)),
    }
}

pub fn connect(url: &Url) -> anyhow::Result<Box<dyn Database>> {
    let url = url.clone();
    in_time(move || handshake(&url))
}

fn handshake(url: &Url) -> anyhow::Result<Box<dyn Database>> {
    match url.dialect {
        #[cfg(feature = "postgres")]
        Dialect::Postgres => Ok(Box::new(super::postgres::Postgres::connect(url)?)),
        #[cfg(feature = "mysql")]
        Dialect::Mysql => Ok(Box::new(super::mysql::Mysql::connect(url)?)),
        #[allow(unreachable_patterns)]
        _ => Err(not_built(url.dialect)),
    }
}

fn not_built(dialect: Dialect) -> anyhow::Error {
    let problem = format!("this git-fence was built without its {dialect:?} feature");
    Refusal::invalid("database", problem).into()
}

/// The drivers time only the TCP connection, and a server can accept one and then say nothing.
pub fn in_time<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (sender, outcome) = std::sync::mpsc::channel::<anyhow::Result<T>>();
    std::thread::spawn(move || drop(sender.send(work())));
    let wait = fence_common::limits::DATABASE_CONNECT;
    outcome
        .recv_timeout(wait)
        .map_err(|_| Refusal::unavailable(format!("the database did not answer within {wait:?}")))?
}
