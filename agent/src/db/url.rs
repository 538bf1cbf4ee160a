//! `DATABASE_URL`. It may hold a password, so it has no `Debug`, and no error repeats it.

use std::process::Command;

use fence_common::Refusal;

use crate::session::config::variable;
use crate::session::holding::Held;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Clone)]
pub struct Url {
    pub dialect: Dialect,
    /// As it was given, for the team's own tool.
    given: String,
    /// Without the parameters, and with a scheme that the drivers know.
    pub bare: String,
    parameters: Vec<(String, String)>,
}

/// Go's MySQL driver writes `USER@tcp(HOST:PORT)/NAME` or `USER@unix(PATH)/NAME`. Gives the usual
/// form, and the path.
fn without_gos_address(place: &str) -> (String, Option<&str>) {
    let (user, rest) = place.split_at(place.rfind('@').map_or(0, |at| at + 1));
    let inside = |network: &str| rest.strip_prefix(network)?.split_once(')');
    if let Some((address, name)) = inside("tcp(") {
        (format!("{user}{address}{name}"), None)
    } else if let Some((path, name)) = inside("unix(") {
        (format!("{user}localhost{name}"), Some(path))
    } else {
        (place.to_owned(), None)
    }
}

impl Url {
    pub fn parse(given: &str) -> Result<Self, Refusal> {
        let malformed = || {
            Refusal::invalid(
                "database",
                "give postgres://USER:PASSWORD@HOST/NAME or mysql://…, percent-encoded",
            )
        };
        let (scheme, rest) = match given.trim().split_once("://") {
            Some((scheme, rest)) => (scheme.to_lowercase(), rest),
            None if given.contains("@tcp(") || given.contains("@unix(") => {
                ("mysql".to_owned(), given.trim())
            }
            None => return Err(malformed()),
        };
        // SQLAlchemy names its driver after a `+`. Rails, Django and Go name theirs in its place.
        let (dialect, scheme) = match scheme.split('+').next() {
            Some("postgres" | "postgresql" | "postgis" | "pgx" | "pgx5") => {
                (Dialect::Postgres, "postgres")
            }
            Some("mysql" | "mysql2" | "trilogy" | "mariadb") => (Dialect::Mysql, "mysql"),
            _ => return Err(malformed()),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (place, socket) = without_gos_address(place);
        // With a raw `?` or `/` in the password, the rest of it would pass for a name and be shown.
        if place.split_once('/').is_some_and(|(_, name)| name.contains('@'))
            || (query.contains('@') && !place.contains('/'))
        {
            return Err(malformed());
        }
        let mut parameters: Vec<(String, String)> =
            form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        parameters.extend(socket.map(|path| ("socket".to_owned(), path.to_owned())));
        Ok(Self {
            dialect,
            given: given.trim().to_owned(),
            bare: format!("{scheme}://{place}"),
            parameters,
        })
    }

    /// The first of `names` that is given. Parameters that are for other tools are never asked for.
    pub fn parameter(&self, names: &[&str]) -> Option<&str> {
        self.parameters
            .iter()
            .find(|(name, _)| names.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)))
            .map(|(_, value)| value.as_str())
    }

    /// Gives a tool the database's address.
    pub fn hand_over(&self, command: &mut Command) {
        command.env("DATABASE_URL", &self.given).env("FENCE_DATABASE_URL", &self.given);
    }

    /// Adds the token and its proof, in the two ways that PostgreSQL's drivers take them.
    pub fn hand_over_token(&self, held: &Held, command: &mut Command) {
        let earlier = self
            .parameter(&["options"])
            .map(str::to_owned)
            .or_else(|| variable("PGOPTIONS"))
            .unwrap_or_default();
        let options = format!(
            "{earlier} -c git_fence.token={} -c git_fence.proof={}",
            held.token,
            held.proof.expose()
        );
        let others = self.parameters.iter().filter(|(name, _)| name != "options");
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(others)
            .append_pair("options", options.trim())
            .finish();
        let url = format!(
            "{}?{}",
            self.given.split('?').next().unwrap_or_default(),
            query.replace('+', "%20")
        );
        // A URL's own `options` would hide the variable.
        if self.parameter(&["options"]).is_some() {
            command.env("DATABASE_URL", &url);
        }
        command.env("PGOPTIONS", options.trim()).env("FENCE_DATABASE_URL", url);
    }
}
