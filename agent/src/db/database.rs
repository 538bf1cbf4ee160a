//! What each server's module must do, and what those modules share.

use anyhow::bail;
use fence_common::{Holder, Refusal, Resource, Timestamp, Token};

use super::applied::Applied;
use super::other_tools::OtherTool;
use super::plan::Step;
use super::renumbering::Move;
use crate::session::holding::Held;

pub const FORMAT: i32 = 1;
pub const DEFAULT_RESOURCE: &str = "db/migrations";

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
    pub fn new(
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

pub trait Database: Send {
    /// Runs the SQL that installs or removes the fence.
    fn administer(&mut self, sql: &str) -> anyhow::Result<()>;

    /// `None` if it is not installed.
    fn fence(&mut self) -> anyhow::Result<Option<Fence>>;

    /// Raises the mark to this grant's token, once no lower one is at work. False if it is stale.
    fn claim(&mut self, held: &Held, holder: &Holder) -> anyhow::Result<bool>;

    /// In order of version.
    fn applied(&mut self) -> anyhow::Result<Vec<Applied>>;

    /// What other migration tools have recorded.
    fn other_tools(&mut self) -> anyhow::Result<Vec<OtherTool>>;

    /// Whether a tool is to be handed the token. Refuses if it needs one that cannot reach the server.
    fn takes_a_tools_token(&mut self) -> anyhow::Result<bool>;

    /// Refuses steps that this connection cannot carry out safely.
    fn require_able_to_run(&self, steps: &[Step]) -> Result<(), Refusal>;

    /// After a claim. The records move as one, and still say who applied them.
    fn renumber(&mut self, moves: &[Move], token: Token) -> anyhow::Result<()>;

    /// After a claim. Where the server can, the steps commit or roll back as one.
    fn carry_out(&mut self, steps: &[Step], token: Token, holder: &Holder) -> anyhow::Result<()>;
}

pub fn blocked(by: &str, remedy: &str) -> Refusal {
    let wait = fence_common::limits::TAKEOVER_WAIT;
    Refusal::unavailable(format!("an earlier holder has kept the database for {wait:?}: {by}"))
        .with_remedy(format!("If it has stalled, a person can end it with: {remedy}"))
}
