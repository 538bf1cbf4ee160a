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

impl Url {
    pub fn parse(given: &str) -> Result<Self, Refusal> {
        let malformed = || {
            Refusal::invalid(
                "database",
                "give postgres://USER:PASSWORD@HOST/NAME or mysql://…, percent-encoded",
            )
        };
        let (scheme, rest) = given.trim().split_once("://").ok_or_else(malformed)?;
        // SQLAlchemy names its driver after a `+`.
        let (dialect, scheme) = match scheme.split('+').next() {
            Some("postgres" | "postgresql") => (Dialect::Postgres, "postgres"),
            Some("mysql" | "mariadb") => (Dialect::Mysql, "mysql"),
            _ => return Err(malformed()),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // With a raw `?` or `/` in the password, the rest of it would pass for a name and be shown.
        if place.split_once('/').is_some_and(|(_, name)| name.contains('@'))
            || (query.contains('@') && !place.contains('/'))
        {
            return Err(malformed());
        }
        let parameters = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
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
            .find(|(name, _)| names.contains(&name.as_str()))
            .map(|(_, value)| value.as_str())
    }

    /// Gives a tool the token and its proof, in the two ways that PostgreSQL's drivers take them.
    pub fn hand_over(&self, held: &Held, command: &mut Command) {
        command.env("DATABASE_URL", &self.given);
        if self.dialect != Dialect::Postgres {
            return;
        }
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
