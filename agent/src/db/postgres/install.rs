//! The SQL that creates and removes the fence's objects.

use postgres_protocol::escape::{escape_identifier, escape_literal};

use crate::db::database::{DEFAULT_RESOURCE, FORMAT, Installation};

pub fn install_sql(installation: &Installation<'_>) -> String {
    let mut parts: Vec<String> = vec!["BEGIN;".into()];
    if installation.uninstall {
        parts.push("DROP SCHEMA IF EXISTS git_fence_enforce CASCADE;".into());
        parts.push("DROP SCHEMA IF EXISTS git_fence CASCADE;".into());
        return parts.join("\n") + "\nCOMMIT;";
    }
    let resource = escape_literal(
        installation.resource.map_or(DEFAULT_RESOURCE, |resource| resource.as_str()),
    );
    let on_conflict = if installation.resource.is_some() {
        "UPDATE SET resource = excluded.resource"
    } else {
        "NOTHING"
    };
    parts.push(include_str!("fence.sql").into());
    parts.push(format!(
        "INSERT INTO git_fence.fence (format, resource) VALUES ({FORMAT}, {resource}) \
         ON CONFLICT (only_row) DO {on_conflict};"
    ));
    parts.extend(
        (!installation.enforce.is_empty()).then(|| format!("\n{}", include_str!("enforce.sql"))),
    );
    for role in
        installation.grant.iter().chain(installation.enforce).map(|role| escape_identifier(role))
    {
        parts.push(format!("GRANT EXECUTE ON FUNCTION git_fence.claim(text) TO {role};"));
        parts.push(format!("GRANT INSERT, UPDATE, DELETE ON git_fence.migrations TO {role};"));
    }
    for role in installation.enforce {
        parts.push(format!(
            "INSERT INTO git_fence_enforce.roles VALUES ({}) ON CONFLICT DO NOTHING;",
            escape_literal(role)
        ));
    }
    parts.join("\n") + "\nCOMMIT;"
}
