//! The remote helper. `man gitremote-helpers` has the protocol that git speaks with it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use fence_common::limits::GRANT_LOCK_WAIT;
use fence_common::text::{first_line, printable};
use fence_common::wire::{DISCARD_OPTION, PushFacts, RefChange, TOKEN_OPTION};
use fence_common::{Code, Resource};

use crate::git::remote::Remote;
use crate::git::send::{Move, PushOutput, Sending};
use crate::git::{WorkTree, settings, start};
use crate::ops::push::{self, tips};
use crate::ops::report;
use crate::session::config::{Config, variable};
use crate::session::holding::{Branch, Held};
use crate::session::{Session, code_of};

/// The program that git runs for a URL that starts with `fence::`.
pub const HELPER: &str = "git-remote-fence";
/// The URL of the grant's remote.
pub const URL_VARIABLE: &str = "FENCE_DETOUR_URL";
/// The work tree that has the grant.
pub const TREE_VARIABLE: &str = "FENCE_DETOUR_TREE";

/// Git as the pushing command had it, in that command's repository.
fn git(arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(arguments).env("LC_ALL", "C").stdin(Stdio::null());
    settings::leave_out_the_detour(&mut git);
    git
}

fn answer_of(arguments: &[&str]) -> anyhow::Result<String> {
    let output = start(&mut git(arguments))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// One run of the helper.
#[derive(Default)]
struct Helper {
    url: String,
    /// The remote's refs, as git was told them.
    listed: BTreeMap<String, String>,
    flags: Vec<&'static str>,
    options: Vec<String>,
    /// The refs that `--force-with-lease` lets it rewrite.
    leased: Vec<String>,
    moves: Vec<Move>,
}

/// Serves git on standard input and output, as the helper for `url`.
pub fn serve(url: String) -> anyhow::Result<()> {
    // The user's pre-push hook has run by the time that git calls on us.
    let flags = vec!["--no-verify", "--recurse-submodules=no"];
    let mut helper = Helper { url, flags, ..Helper::default() };
    let mut output = io::stdout();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let answer = match line.split_once(' ').unwrap_or((&line, "")) {
            ("capabilities", _) => "push\noption\nobject-format\n\n".to_owned(),
            ("option", option) => helper.set(option)?.to_owned(),
            ("list", _) => helper.list()?,
            ("push", refspec) => {
                helper.add(refspec)?;
                continue;
            }
            ("", _) if helper.moves.is_empty() => break,
            ("", _) => helper.push(),
            _ => bail!("under `git fence run`, this URL is only for pushing"),
        };
        output.write_all(answer.as_bytes())?;
        output.flush()?;
    }
    Ok(())
}

impl Helper {
    fn set(&mut self, option: &str) -> anyhow::Result<&'static str> {
        match option.split_once(' ').unwrap_or((option, "")) {
            ("dry-run", "true") => self.flags.push("--dry-run"),
            ("atomic", "true") => self.flags.push("--atomic"),
            ("pushcert", "true") => self.flags.push("--signed"),
            ("pushcert", "if-asked") => self.flags.push("--signed=if-asked"),
            ("push-option", quoted) => {
                let (text, _) =
                    gix_quote::ansi_c::undo(quoted.into()).ok().context("bad option")?;
                self.options.push(text.to_string());
            }
            // Git has checked the lease against the list, and we rewrite only what was listed.
            ("cas", lease) => self.leased.extend(lease.split(':').next().map(str::to_owned)),
            ("force-if-includes" | "object-format" | "progress" | "verbosity", _) => {}
            _ => return Ok("unsupported\n"),
        }
        Ok("ok\n")
    }

    fn list(&mut self) -> anyhow::Result<String> {
        let format = answer_of(&["rev-parse", "--show-object-format"])?;
        let mut answer = format!(":object-format {format}\n");
        for line in answer_of(&["ls-remote", "--refs", "--", &self.url])?.lines() {
            let (id, name) = line.split_once('\t').context("git listed a ref with no name")?;
            self.listed.insert(name.to_owned(), id.to_owned());
            answer.push_str(&format!("{id} {name}\n"));
        }
        Ok(answer + "\n")
    }

    fn add(&mut self, refspec: &str) -> anyhow::Result<()> {
        let (source, name) = refspec.rsplit_once(':').context("git sent no refspec")?;
        let (from, mut to) = (self.listed.get(name).cloned(), None::<String>);
        let revision = source.trim_start_matches('+');
        if !revision.is_empty() {
            to = Some(answer_of(&["rev-parse", "--verify", "--end-of-options", revision])?);
        }
        let may_rewrite =
            source.starts_with('+') || self.leased.iter().any(|leased| leased == name);
        self.moves.push(Move { name: name.to_owned(), from, to, may_rewrite });
        Ok(())
    }

    fn push(&mut self) -> String {
        let sent = self.send();
        let said: Vec<String> = match &sent {
            Ok(output) => output.server_lines().map(|line| format!("remote: {line}")).collect(),
            Err(error) => report::describe(error).lines().map(str::to_owned).collect(),
        };
        for line in said {
            let _ = writeln!(io::stderr(), "{}", printable(&line));
        }
        let result_of = |Move { name, .. }: Move| {
            let result =
                sent.as_ref().map_err(first_line).and_then(|output| output.result_of(&name));
            match result {
                Ok(()) => format!("ok {name}\n"),
                Err(why) => format!("error {name} {}\n", printable(&why)),
            }
        };
        self.moves.drain(..).map(result_of).collect::<String>() + "\n"
    }

    fn send(&self) -> anyhow::Result<PushOutput> {
        let plain = Sending {
            remote: &self.url,
            moves: &self.moves,
            flags: &self.flags,
            own_options: &self.options,
            fence_options: &[],
            proof: None,
        };
        let token = format!("{TOKEN_OPTION}=");
        // Git's rule also catches a longer URL that starts like the grant's.
        let is_carried = variable(URL_VARIABLE).is_some_and(|url| is_same_url(&url, &self.url))
            && !self.flags.contains(&"--dry-run")
            && !self.options.iter().any(|option| option.starts_with(&token));
        let (true, Some(top), Some(holder)) =
            (is_carried, variable(TREE_VARIABLE), variable("FENCE_HOLDER"))
        else {
            return plain.send(git);
        };
        let session = Session::open(Path::new(&top), &holder)?;
        let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
        let Some(held) = session.unfenced()? else { return plain.send(git) };
        let config = Config::read(&session.tree, held.remote.as_deref())?;
        let remote = config.open_remote().context("this repository has no remote")?;
        let (names, facts) = self.facts();
        session.announce_push(&held, &names, &facts)?;
        let report = |code: Code| session.report_refused(&held, &names, facts.clone(), code);
        self.require_reviewed(&session, &remote, &held)
            .inspect_err(|error| report(code_of(error).unwrap_or(Code::Unavailable)))?;
        let mut fence_options = held.push_options();
        // The hook cannot know that commits which came under an earlier token are this holder's own.
        for change in self.moves.iter().filter(|change| change.may_rewrite || change.to.is_none()) {
            let tip = push::harmless_discard(&session, &remote, &held, change);
            fence_options.extend(tip.map(|tip| format!("{DISCARD_OPTION}={tip}")));
        }
        let output = Sending { fence_options: &fence_options, proof: Some(&held.proof), ..plain }
            .send(git)?;
        if let Some(refusal) = output.refusal() {
            report(refusal.code);
            session.remember_if_overtaken(&held, refusal);
        } else if !output.is_ok && self.moves.len() == 1 {
            // Of several refs, some may have landed.
            report(Code::Denied);
        }
        self.record(&session, &remote, &output)?;
        Ok(output)
    }

    fn facts(&self) -> (Vec<Resource>, PushFacts) {
        let change_of = |Move { name, from, to, .. }: &Move| RefChange {
            name: Resource::from_ref(name.as_bytes()),
            old: from.clone(),
            new: to.clone(),
        };
        let commits: Vec<RefChange> = self.moves.iter().map(change_of).collect();
        let names: Vec<Resource> = commits.iter().map(|change| change.name.clone()).collect();
        (names, PushFacts { commits, ..PushFacts::default() })
    }

    fn require_reviewed(
        &self,
        session: &Session,
        remote: &Remote<'_>,
        held: &Held,
    ) -> anyhow::Result<()> {
        let here = WorkTree::around(Path::new("."));
        if here.is_none_or(|tree| tree.top != session.tree.top) {
            return Ok(());
        }
        let pushed =
            self.moves.iter().filter_map(|one| Some((one.name.as_str(), one.to.as_deref()?)));
        match push::unreviewed(session, remote, held, pushed)? {
            Some(refusal) => Err(refusal.into()),
            None => Ok(()),
        }
    }

    /// What landed on a tip that the holder knew is its own work, as after `git fence push`.
    fn record(
        &self,
        session: &Session,
        remote: &Remote<'_>,
        output: &PushOutput,
    ) -> anyhow::Result<()> {
        for Move { name, from, to, .. } in &self.moves {
            let known = tips::known(session, remote, name)?.at(from.as_deref());
            if let (Some(mut recorded), Ok(())) = (known, output.result_of(name)) {
                recorded.tip = to.clone();
                let branch = Branch { recorded, attempted: None };
                session
                    .store
                    .update(|holding| drop(holding.branches.insert(name.clone(), branch)))?;
            }
        }
        Ok(())
    }
}

fn is_same_url(one: &str, other: &str) -> bool {
    let bare = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    bare(one) == bare(other)
}
