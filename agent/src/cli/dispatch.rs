//! From a subcommand to the operation that carries it out.

use std::path::Path;

use fence_common::Refusal;

use super::args::{Cli, Command};
use super::{doctor, file, manual};
use crate::git::WorkTree;
use crate::harness::wiring::{down, setup, up};
use crate::harness::{default_holder, is_in_a_harness};
#[cfg(feature = "database")]
use crate::ops::db;
use crate::ops::report::Report;
use crate::ops::{
    acquire, audit, board, check, grant, init, push, release, review, run, show, status, timeline,
};
use crate::session::Session;

pub fn dispatch(cli: &Cli) -> anyhow::Result<Report> {
    let session =
        || Session::open(Path::new("."), &cli.holder.clone().unwrap_or_else(default_holder));
    match &cli.command {
        Command::Up(args) => up::run(&session()?, args),
        Command::Down => down::run(WorkTree::around(Path::new(".")).as_ref()),
        Command::Board => board::run(&session()?),
        Command::Init(args) => init::run(&session()?.tree, args),
        Command::Audit(args) => audit::run(&session()?.tree, args),
        Command::Acquire(args) => acquire::run(&session()?, args),
        Command::Show(args) => show::run(&session()?, args),
        Command::Push(args) => push::run(&session()?, args),
        Command::Reviewed(args) => review::confirm(&session()?, args),
        Command::Check(args) => check::run(&session()?, args, !is_in_a_harness(), cli.json),
        Command::Run(args) => run::run(&session()?, args),
        Command::Renew { ttl } => status::renew(&session()?, *ttl),
        Command::Release(args) => release::run(&session()?, args),
        Command::Status => status::run(&session()?),
        Command::Grant(command) => grant::run(&session()?, command),
        Command::Read(args) => file::read(args, cli.json),
        Command::Write(args) => match session() {
            Err(refusal) if refusal.facts.field.as_deref() == Some("folder") => {
                file::write(None, args)
            }
            session => file::write(Some(&session?), args),
        },
        Command::Timeline(args) => timeline::run(&session()?, args, cli.holder.as_deref()),
        Command::Doctor => doctor::run(&session()?),
        #[cfg(feature = "database")]
        Command::Db(args) => db::run(session, args),
        Command::Setup(args) => setup::run(&session()?.tree, args),
        Command::Harness { .. } => {
            Err(Refusal::invalid("harness", "it must be the first argument").into())
        }
        Command::Mcp => crate::mcp::serve(cli.holder.clone()),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man => manual::man_page(),
    }
}
