//! Installs a database's fence, and migrates under it.

use std::path::PathBuf;

use fence_common::{Refusal, Resource};
use serde_json::json;

use super::report::Report;
use super::run::Supervised;
use super::supervise;
use crate::db::plan::{self, Action};
use crate::db::{self, Url, layout, other_tools, renumbering};
use crate::review::record::Record;
use crate::session::Session;
use crate::session::writes::Attempt;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// postgres://… or mysql://…. Prefer the variable, which `ps` does not show
    #[arg(
        long,
        global = true,
        env = "DATABASE_URL",
        hide_env_values = true,
        value_name = "URL",
        alias = "url"
    )]
    database_url: Option<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Create the fence's objects in the database. Safe to repeat
    Install(Install),
    /// Apply, roll back or re-apply SQL files under your grant
    Migrate(Migrate),
    /// Run your own migration tool under your grant
    Run(Supervised),
}

#[derive(Debug, clap::Args)]
struct Install {
    /// What a grant must cover to change this database [default: db/migrations]
    #[arg(long)]
    resource: Option<Resource>,
    /// PostgreSQL: refuse this role's DDL without the present token. Needs a superuser (repeatable)
    #[arg(long, value_name = "ROLE")]
    enforce: Vec<String>,
    /// PostgreSQL: let this role use the fence, if another installs it (repeatable)
    #[arg(long, value_name = "ROLE")]
    grant: Vec<String>,
    /// Print the SQL for a DBA, and run nothing
    #[arg(long)]
    print: bool,
    /// Remove the fence's objects, and its record of applied versions
    #[arg(long, conflicts_with_all = ["resource", "enforce", "grant"])]
    uninstall: bool,
}

#[derive(Debug, clap::Args)]
struct Migrate {
    #[arg(default_value = "up")]
    action: Action,
    /// For `up` and `baseline` the last version, for `down` the lowest to roll back, for `redo` the one
    #[arg(required_if_eq("action", "baseline"))]
    version: Option<i64>,
    /// The folder of SQL files [default: the database's resource, from the top of the work tree]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Knowingly roll back or re-apply this version, which another token applied (repeatable)
    #[arg(long, value_name = "VERSION")]
    adopt: Vec<i64>,
}

pub fn run(session: impl Fn() -> Result<Session, Refusal>, args: &Args) -> anyhow::Result<Report> {
    let given = args.database_url.as_deref().filter(|url| !url.is_empty());
    let url = || {
        let missing = || {
            Refusal::invalid("database", "none is given")
                .with_remedy("Set DATABASE_URL, or give --database-url.")
        };
        Url::parse(given.ok_or_else(missing)?)
    };
    // This holds for `install` too, since moving or removing the fence is no way round it.
    if !matches!(&args.command, Command::Install(install) if install.print)
        && let Ok(session) = session()
    {
        session.unfenced_for(&Attempt::default())?;
        Record::require_reviewed(&session.tree)?;
    }
    match &args.command {
        Command::Install(install) if install.print => {
            let dialect = if given.is_some() { url()?.dialect } else { db::Dialect::Postgres };
            let sql = db::install_sql(dialect, &install.options())?;
            Ok(Report::new(json!({"sql": sql}), sql.lines().map(str::to_owned).collect()))
        }
        Command::Install(install) => {
            let url = url()?;
            let mut database = db::connect(&url)?;
            // Refuses a newer format before anything is changed.
            database.fence()?;
            database.administer(&db::install_sql(url.dialect, &install.options())?)?;
            let resource = database.fence()?.map(|fence| fence.resource);
            let line = resource.as_ref().map_or(
                "The fence is removed from the database.".to_owned(),
                |resource| {
                    format!("The database is fenced. Migrating it takes a grant on {resource}.")
                },
            );
            Ok(Report::new(json!({"resource": resource}), vec![line]))
        }
        Command::Migrate(migrate) => self::migrate(&session()?, &url()?, migrate),
        Command::Run(supervised) => {
            let (session, url) = (session()?, url()?);
            let mut claimed = db::Claimed::begin(&session, &url)?;
            let mut command = supervised.command();
            url.hand_over(&mut command);
            if claimed.database.takes_a_tools_token()? {
                url.hand_over_token(&claimed.held, &mut command);
            }
            claimed.claim()?;
            let exit_code = supervise::run(&session, &mut command, supervised.max)?;
            // The tool reports a refusal in its own way. The fence says whether there was one.
            if exit_code != 0 {
                claimed.explain_failure()?;
            }
            Ok(Report { exit_code, ..Report::default() })
        }
    }
}

impl Install {
    fn options(&self) -> db::Installation<'_> {
        db::Installation {
            resource: self.resource.as_ref(),
            enforce: &self.enforce,
            grant: &self.grant,
            uninstall: self.uninstall,
        }
    }
}

fn migrate(session: &Session, url: &Url, args: &Migrate) -> anyhow::Result<Report> {
    let mut claimed = db::Claimed::begin(session, url)?;
    let folder =
        args.dir.clone().unwrap_or_else(|| session.tree.top.join(claimed.resource.as_str()));
    let files = layout::read(&folder)?;
    claimed.claim()?;
    let applied = claimed.database.applied()?;
    let tools = if args.action == Action::Up { claimed.database.other_tools()? } else { vec![] };
    let moves = renumbering::find(&files, &applied, &session.holder);
    let request = plan::Request {
        action: args.action,
        version: args.version,
        adopt: &args.adopt,
        token: claimed.held.token,
        widened_from: &claimed.held.widened_from,
    };
    let make_a_plan = || -> Result<Vec<Vec<plan::Step>>, Refusal> {
        // Rolling back goes by the records, whatever the files are called now.
        if args.action != Action::Down {
            renumbering::require_unedited(&moves, &applied, &request)?;
        }
        match args.action {
            Action::Down => {}
            Action::Renumber => renumbering::require_room(&moves, &applied)?,
            Action::Up | Action::Redo | Action::Baseline => renumbering::require_none(&moves)?,
        }
        let units = plan::units(&request, &files, &applied)?;
        let steps = units.concat();
        if applied.is_empty() {
            other_tools::require_none(&tools)?;
        }
        other_tools::require_not_run(&tools, &steps)?;
        if args.action != Action::Renumber {
            claimed.database.require_able_to_run(&steps)?;
        }
        Ok(units)
    };
    let units = make_a_plan().map_err(|refusal| claimed.refuse(refusal))?;
    let done = if args.action == Action::Renumber {
        claimed.renumber(&moves)?;
        moves.iter().map(renumbering::Move::describe).collect()
    } else {
        carry_out(&mut claimed, &units)?
    };
    let lines = if done.is_empty() { vec!["Nothing to do.".to_owned()] } else { done.clone() };
    Ok(Report::new(json!({"token": claimed.held.token, "done": done}), lines))
}

/// Gives a line for each step. An error says which steps had been done before it.
fn carry_out(
    claimed: &mut db::Claimed<'_>,
    units: &[Vec<plan::Step>],
) -> anyhow::Result<Vec<String>> {
    let mut done: Vec<String> = Vec::new();
    for unit in units {
        claimed.carry_out(unit).map_err(|error| match error.downcast::<Refusal>() {
            Ok(refusal) => refusal.into(),
            Err(error) if done.is_empty() => error,
            Err(error) => anyhow::anyhow!(
                "{error:#}\nBefore that: {}.",
                fence_common::text::listed(&done, 10)
            ),
        })?;
        done.extend(unit.iter().map(plan::Step::describe));
    }
    Ok(done)
}
