//! From a URL and libpq's variables to a connection.

use anyhow::bail;
use fence_common::Refusal;
use fence_common::limits::DATABASE_CONNECT;
use postgres::Config;
use postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Postgres, explained, pooler, tls};
use crate::db::url::Url;
use crate::session::config::variable;

impl Postgres {
    pub fn connect(url: &Url) -> anyhow::Result<Self> {
        let mut config: Config = url
            .bare
            .parse()
            .map_err(|_| Refusal::invalid("database", "it is not a PostgreSQL URL"))?;
        let setting = |names: &[&str], name: &str| {
            url.parameter(names).map(str::to_owned).or_else(|| variable(name))
        };
        let path = url
            .parameter(&["search_path", "schema"])
            .map(|path| format!(" -c search_path={}", path.replace(' ', "")));
        let options =
            setting(&["options"], "PGOPTIONS").unwrap_or_default() + &path.unwrap_or_default();
        // PgBouncer refuses even empty ones.
        let has_options = !options.trim().is_empty();
        if has_options {
            config.options(&options);
        }
        if config.get_hosts().is_empty() {
            config.host(
                &setting(&["host", "socket"], "PGHOST").unwrap_or("/var/run/postgresql".into()),
            );
        }
        if config.get_ports().is_empty()
            && let Some(port) = setting(&["port"], "PGPORT").and_then(|port| port.parse().ok())
        {
            config.port(port);
        }
        if config.get_user().is_none()
            && let Some(user) = setting(&["user"], "PGUSER")
        {
            config.user(&user);
        }
        if config.get_password().is_none()
            && let Some(password) = setting(&["password"], "PGPASSWORD")
        {
            config.password(password);
        }
        let roots = setting(&["sslrootcert"], "PGSSLROOTCERT");
        let (mode, roots) = match setting(&["sslmode"], "PGSSLMODE").as_deref() {
            Some("disable") => (SslMode::Disable, None),
            None | Some("allow" | "prefer") => (SslMode::Prefer, roots),
            Some("require") => (SslMode::Require, roots),
            Some("verify-ca" | "verify-full") => {
                (SslMode::Require, roots.or(Some("system".into())))
            }
            Some(_) => bail!(Refusal::invalid(
                "sslmode",
                "give disable, prefer, require, verify-ca or verify-full"
            )),
        };
        config.ssl_mode(mode).connect_timeout(DATABASE_CONNECT);
        config.application_name(pooler::APPLICATION_NAME);
        let client = config.connect(MakeRustlsConnect::new(tls::config(roots.as_deref())?));
        let mut client = client.map_err(|error| match error.as_db_error() {
            Some(said) if said.message().starts_with("unsupported startup parameter") => {
                pooler::drops_options().into()
            }
            _ => explained(error).context("cannot connect to the database"),
        })?;
        let first_name = client.query_typed_one(pooler::FIRST_NAME, &[]).map_err(explained)?;
        let is_pooled = first_name.try_get::<_, &str>(0)? != pooler::APPLICATION_NAME;
        Ok(Self { client, credentials: None, is_pooled, has_options })
    }
}
