//! From a URL to a connection.

use std::path::PathBuf;

use anyhow::bail;
use fence_common::Refusal;
use fence_common::limits::DATABASE_CONNECT;
use mysql::{Conn, DriverError, Opts, OptsBuilder, SslOpts};

use super::{Mysql, OUR_SETTINGS, explained};
use crate::db::url::Url;

impl Mysql {
    pub fn connect(url: &Url) -> anyhow::Result<Self> {
        let given = Opts::from_url(&url.bare)
            .map_err(|_| Refusal::invalid("database", "it is not a MySQL URL"))?;
        let Some(name) = given.get_db_name().map(str::to_owned) else {
            bail!(Refusal::invalid("database", "the URL must end in /NAME"));
        };
        let roots = url.parameter(&["ssl-ca", "sslca", "sslrootcert"]).map(PathBuf::from);
        let verified = SslOpts::default().with_root_cert_path(roots);
        let mode = url.parameter(&["ssl-mode", "ssl_mode", "sslmode", "tls"]);
        // Prisma, Node's drivers and JDBC ask for TLS in these ways.
        let mode = mode.or(url.parameter(&["sslaccept", "ssl", "useSSL"]));
        let mode = mode.map(|mode| mode.to_lowercase().replace('-', "_"));
        let is_optional = matches!(mode.as_deref(), Some("preferred" | "prefer"));
        let tls = match mode.as_deref() {
            None if verified.root_cert_path().is_some() => Some(verified),
            None | Some("disabled" | "disable" | "false") => None,
            Some(
                "preferred"
                | "prefer"
                | "required"
                | "require"
                | "skip_verify"
                | "accept_invalid_certs",
            ) => Some(verified.with_danger_accept_invalid_certs(true)),
            Some("verify_ca" | "verify_identity" | "verify_full" | "true" | "strict") => {
                Some(verified)
            }
            Some(_) => bail!(Refusal::invalid(
                "ssl-mode",
                "give DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
            )),
        };
        let options = OptsBuilder::from_opts(given)
            .prefer_socket(false)
            .socket(url.parameter(&["socket"]))
            .tcp_connect_timeout(Some(DATABASE_CONNECT))
            .init(vec![OUR_SETTINGS]);
        let connection = match Conn::new(options.clone().ssl_opts(tls)) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if is_optional => {
                Conn::new(options)
            }
            outcome => outcome,
        };
        let connection = connection
            .map_err(|error| explained(error).context("cannot connect to the database"))?;
        Ok(Self { connection, name, has_run_a_script: false })
    }
}
