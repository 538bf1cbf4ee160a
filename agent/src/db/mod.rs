//! The database's fence. A database keeps one mark, for one resource, and a record of the versions
//! applied. One module for each server sits behind [`Database`].

mod claimed;
pub mod layout;
#[cfg(feature = "mysql")]
mod mysql;
pub mod plan;
#[cfg(feature = "postgres")]
mod postgres;
mod url;

use anyhow::bail;
pub use claimed::Claimed;
use fence_common::text::first_line;
use fence_common::{Holder, Refusal, Resource, Timestamp, Token};
use plan::Step;
pub use url::{Dialect, Url};

use crate::config::variable;
use crate::holding::Held;
use crate::survey::Section;

const FORMAT: i32 = 1;
const DEFAULT_RESOURCE: &str = "db/migrations";
/// The table and the column in which other migration tools keep versions.
const OTHER_TOOLS: [(&str, &str); 2] =
    [("schema_migrations", "version"), ("alembic_version", "version_num")];

pub struct Installation<'a> {
    pub resource: Option<&'a Resource>,
    pub enforce: &'a [String],
    pub grant: &'a [String],
    pub uninstall: bool,
}

pub struct Fence {
    pub resource: Resource,
    pub mark: Option<(Token, Option<Holder>, Timestamp)>,
}

impl Fence {
    fn new(
        format: i32,
        resource: &str,
        token: Option<i64>,
        holder: Option<String>,
        at_ms: Option<i64>,
    ) -> anyhow::Result<Self> {
        if format > FORMAT {
            bail!("the database's fence is in format {format}; upgrade git-fence to use it");
        }
        let token = token.and_then(|token| Token::new(token.try_into().ok()?));
        let at = Timestamp(at_ms.unwrap_or(0).unsigned_abs());
        Ok(Self {
            resource: resource.parse()?,
            mark: token.map(|token| (token, holder.and_then(|name| name.parse().ok()), at)),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Applied {
    pub version: i64,
    pub name: String,
    pub checksum: String,
    /// How to undo it, kept because whoever rolls it back may have other files.
    pub down: Option<layout::Script>,
    pub token: u64,
    pub holder: String,
    pub at: Timestamp,
    /// It was begun outside a transaction, and did not finish.
    pub is_dirty: bool,
}

/// The columns of the table of versions, in the order of [`Applied`]'s fields.
type Row = (i64, String, String, Option<String>, i64, String, i64, bool);

impl Applied {
    fn new((version, name, checksum, down, token, holder, at_ms, is_dirty): Row) -> Self {
        let down = down.map(|stored| layout::Script::from_stored(&name, &stored));
        Self {
            version,
            name,
            checksum,
            down,
            token: token.unsigned_abs(),
            holder,
            at: Timestamp(at_ms.unsigned_abs()),
            is_dirty,
        }
    }
}

pub trait Database: Send {
    /// Runs [`Dialect::install_sql`].
    fn administer(&mut self, sql: &str) -> anyhow::Result<()>;

    /// `None` if it is not installed.
    fn fence(&mut self) -> anyhow::Result<Option<Fence>>;

    /// Raises the mark to this grant's token, once no lower one is at work. False if it is stale.
    fn claim(&mut self, held: &Held, holder: &Holder) -> anyhow::Result<bool>;

    /// In order of version.
    fn applied(&mut self) -> anyhow::Result<Vec<Applied>>;

    /// What golang-migrate, dbmate or Alembic have recorded.
    fn other_tools_versions(&mut self) -> anyhow::Result<Vec<String>>;

    /// After a claim. Where the server can, the steps commit or roll back as one.
    fn carry_out(&mut self, steps: &[Step], token: Token, holder: &Holder) -> anyhow::Result<()>;
}

/// The drivers time only the TCP connection, and a server can accept one and then say nothing.
fn in_time<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (sender, outcome) = std::sync::mpsc::channel::<anyhow::Result<T>>();
    std::thread::spawn(move || drop(sender.send(work())));
    let wait = fence_common::limits::DATABASE_CONNECT;
    outcome
        .recv_timeout(wait)
        .map_err(|_| Refusal::unavailable(format!("the database did not answer within {wait:?}")))?
}

fn blocked(by: &str, remedy: &str) -> Refusal {
    let wait = fence_common::limits::TAKEOVER_WAIT;
    Refusal::unavailable(format!("an earlier holder has kept the database for {wait:?}: {by}"))
        .with_remedy(format!("If it has stalled, a person can end it with: {remedy}"))
}

/// The database in `DATABASE_URL`, if it is fenced for one of `resources`.
pub fn present(resources: &[Resource]) -> Option<Section> {
    let url = Url::parse(&variable("DATABASE_URL")?)
        .ok()
        .filter(|_| resources.iter().any(|resource| !resource.is_ref()))?;
    let resources = resources.to_vec();
    let entries = move || -> anyhow::Result<Option<Vec<String>>> {
        let mut database = url.connect()?;
        let Some(fence) = database
            .fence()?
            .filter(|fence| resources.iter().any(|resource| resource.overlaps(&fence.resource)))
        else {
            return Ok(None);
        };
        let mut entries = database.other_tools_versions()?;
        entries.extend(database.applied()?.iter().map(
            |Applied { name, holder, token, at, is_dirty, .. }| {
                format!(
                    "{name}, by \"{holder}\" with token {token} at {at}{}",
                    if *is_dirty { " (NOT FINISHED)" } else { "" }
                )
            },
        ));
        entries.extend(fence.mark.map(|(token, holder, at)| {
            format!(
                "(last claimed by \"{}\" with token {token} at {at})",
                holder.as_ref().map_or("", Holder::as_str)
            )
        }));
        Ok(Some(entries))
    };
    let unknown = |error: anyhow::Error| Some(vec![format!("unknown: {}", first_line(&error))]);
    in_time(entries)
        .unwrap_or_else(unknown)
        .map(|entries| Section::listing("Applied in the database".into(), entries))
}
