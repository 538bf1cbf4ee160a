//! Connection poolers, such as PgBouncer. Behind one, the session passes to another client whenever
//! a transaction ends, with all that was set on it. So our token, proof and locks last for one
//! transaction, no statement is prepared under a name, and what needs more than that is refused.

use fence_common::Refusal;

use super::steps::transactional_part;
use crate::db::plan::Step;

pub const APPLICATION_NAME: &str = "git-fence";

/// The name that the session was opened with. A pooler opens sessions itself, and sets each
/// client's name afterwards. A plain TCP proxy passes ours on.
pub const FIRST_NAME: &str = "SELECT reset_val FROM pg_settings WHERE name = 'application_name'";

/// What else a script may leave on a session, beside its settings.
pub const CLEAN_UP: &str =
    "CLOSE ALL; DEALLOCATE ALL; UNLISTEN *; DISCARD TEMP; SELECT pg_advisory_unlock_all()";

pub fn refusal(because: &str) -> Refusal {
    Refusal::invalid("database", format!("it is behind a connection pooler, and {because}"))
        .with_remedy(
            "Nothing was changed. Give PostgreSQL's own address, in DATABASE_URL or with \
             --database-url.",
        )
}

pub fn drops_options() -> Refusal {
    refusal("the URL's `options`, `schema` or `search_path`, or PGOPTIONS, do not get through one")
}

pub fn require_transactions(steps: &[Step]) -> Result<(), Refusal> {
    let mut scripts = steps.iter().filter_map(|step| step.script.as_ref());
    match scripts.find(|script| transactional_part(script).is_none()) {
        None => Ok(()),
        Some(script) => Err(refusal(&format!(
            "{} runs outside a transaction, which takes a session of its own",
            script.file
        ))),
    }
}
