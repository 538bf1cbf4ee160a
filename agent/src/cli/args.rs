//! The subcommands and their flags.

use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};

use super::file;
use crate::harness::handle;
use crate::harness::wiring::{setup, up};
#[cfg(feature = "database")]
use crate::ops::db;
use crate::ops::{acquire, audit, check, grant, init, push, release, review, run, show, timeline};

/// Take turns on a shared repository, and be told when your turn is over.
#[derive(Parser)]
#[command(
    name = "git-fence",
    version,
    after_help = "\
Exit codes: 2 INVALID, 3 FENCED, 4 HELD, 5 UNAVAILABLE, 6 NO-LEASE, 7 DENIED, 8 BEHIND, 1 anything else.
Settings: FENCE_ISSUER or fence.issuer, FENCE_KEY_FILE or fence.keyFile, FENCE_CA_FILE or fence.caFile, \
FENCE_PROXY or fence.proxy, fence.scope."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON instead of text
    #[arg(long, global = true, help_heading = "Common")]
    pub json: bool,
    /// Who you are [default: $FENCE_HOLDER, the harness's session, or $USER]
    #[arg(long, global = true, help_heading = "Common")]
    pub holder: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Protect the agents in every work tree of this clone. It needs no server
    Up(up::Args),
    /// Take out all that `up` has made
    Down,
    /// List every work tree: its branch, its agent, what it holds and what it has changed
    Board,
    /// Find the folders of migrations and their tools, and write the rules file
    Init(init::Args),
    /// List what the rules would have refused in the default branch's history
    Audit(audit::Args),
    /// Take resources and the current branch, and show what is there now
    Acquire(acquire::Args),
    /// Show what is there now, and who put it there
    Show(show::Args),
    /// Push or delete branches and tags under your grant, without dropping anyone's commits
    Push(push::Args),
    /// Confirm that you have read the changes that your work missed
    Reviewed(review::Args),
    /// Judge a commit by the rules file, with no issuer. For CI and merge queues
    Check(check::Args),
    /// Run a command under a grant, and stop it if the grant is lost
    Run(run::Args),
    /// Extend your lease
    Renew {
        /// The new length of the lease
        #[arg(long, value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
    },
    /// Give up some resources, or all
    Release(release::Args),
    /// Ask the issuer what you hold
    Status,
    /// Hand a grant to another holder, or take one over
    #[command(subcommand)]
    Grant(grant::Command),
    /// Print a shared file, and on standard error its SHA-256
    Read(file::ReadArgs),
    /// Replace a shared file with standard input, unless it has changed
    Write(file::WriteArgs),
    /// Line up what happened to a resource or a holder
    Timeline(timeline::Args),
    /// Check the settings, the issuer and the remote
    Doctor,
    /// Fence a database's migrations
    #[cfg(feature = "database")]
    Db(db::Args),
    /// Wire a harness's hooks, MCP server and instructions into this work tree
    Setup(setup::Args),
    /// Handle one harness event from standard input. The harness runs this
    Harness {
        /// `summary` removes the lease claims from a compaction summary
        #[arg(value_parser = PossibleValuesParser::new(handle::choices()))]
        harness: String,
    },
    /// Serve these commands as MCP tools, on standard input and output
    Mcp,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

impl Cli {
    /// Exits if the arguments are wrong, or ask for help.
    pub fn from_arguments() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            // The parser repeats what it was given, and a misplaced URL may hold a password.
            let text = error.to_string();
            if error.use_stderr() && text.contains("://") && text.contains('@') {
                let advice = "a URL is out of place; set DATABASE_URL, or give --database-url\n";
                clap::Error::raw(error.kind(), advice).exit()
            }
            error.exit()
        })
    }
}
