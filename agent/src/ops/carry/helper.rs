//! The remote helper. `man gitremote-helpers` has the protocol that git speaks with it.

use std::io::{self, BufRead, Write};
use std::path::Path;

use anyhow::{Context, bail};
use fence_common::Resource;
use fence_common::text::{first_line, printable};
use fence_common::wire::{PROOF_OPTION, TOKEN_OPTION};

use crate::git::WorkTree;
use crate::git::remote::{Remote, THE_CLONE, Tips};
use crate::git::send::{Move, PushOutput, Sending};
use crate::ops::merge::Merges;
use crate::ops::push::sequence::{self, Request};
use crate::ops::push::targets::{Force, Target};
use crate::ops::report;
use crate::review::record::digest;
use crate::session::Session;
use crate::session::config::{Config, variable};
use fence_common::git_process::{spelt, unspelt};

/// The program that git runs for a URL that starts with `fence::`.
pub const HELPER: &str = "git-remote-fence";
/// After `git-fence`, for the same in an agent's shell. An alias leads there, so it need be on no PATH.
pub const FOR_AN_AGENT: &str = "remote-helper";
/// The name of the grant's remote, and its URL.
pub const REMOTE_VARIABLE: &str = "FENCE_DETOUR_REMOTE";
pub const URL_VARIABLE: &str = "FENCE_DETOUR_URL";
/// The work tree that has the grant.
pub const TREE_VARIABLE: &str = "FENCE_DETOUR_TREE";

/// One run of the helper.
struct Helper<'a> {
    config: &'a Config,
    remote: Remote<'a>,
    /// Whose push it is. With nobody's, it is sent as it is given.
    session: Option<Session>,
    is_an_agents: bool,
    /// The remote's refs, as git was told them.
    listed: Tips,
    flags: Vec<&'static str>,
    options: Vec<String>,
    /// The refs that `--force-with-lease` lets it rewrite.
    leased: Vec<Resource>,
    targets: Vec<Target>,
}

/// Serves git on standard input and output. `given` is the remote or the URL that the pusher named,
/// and `url` is where that leads, less any password. `agent` is the holder, outside `git fence run`.
pub fn serve(given: String, url: String, agent: Option<String>) -> anyhow::Result<()> {
    // Git starts a helper at the top of the pushing command's repository, and names its git folder.
    let top = std::env::current_dir()?;
    let tree =
        WorkTree { git_dir: top.join(std::env::var_os("GIT_DIR").unwrap_or(".git".into())), top };
    let bare = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    let mut config = Config::read(&tree, None)?;
    let mut remote_name = config.url_of(&given).map(|_| given.clone());
    let mut session: Option<Session> = None;
    if let Some(holder) = agent.as_ref().filter(|_| config.enrolment.is_some()) {
        let agents = session.insert(Session::in_tree(tree.clone(), holder.parse()?));
        if let Some(granted_on) =
            agents.store.read()?.unfenced_grant().and_then(|held| held.remote.as_ref())
        {
            config = Config::read(&tree, Some(granted_on))?;
        }
        let is_it = |name: &&str| config.url_of(name).is_some_and(|its| bare(&its) == bare(&given));
        let known =
            config.remotes().into_iter().find(is_it).or((given == THE_CLONE).then_some(THE_CLONE));
        remote_name = remote_name.or(known.map(str::to_owned));
    } else if let (Some(top), Some(holder)) = (variable(TREE_VARIABLE), variable("FENCE_HOLDER"))
        // Git's rule also catches a longer URL that starts like that of the grant's remote.
        && variable(URL_VARIABLE).is_some_and(|granted| bare(&granted) == bare(&url))
    {
        // The grant is where the run began, and the commits are here.
        session = Some(Session {
            tree: tree.clone(),
            folder: tree.top.clone(),
            ..Session::open(Path::new(&top), &holder)?
        });
        config = Config::read(&tree, remote_name.as_deref())?;
        remote_name = remote_name.or(variable(REMOTE_VARIABLE));
    }
    let name = remote_name.unwrap_or_else(|| format!("url-{}", digest([&given])));
    let (remote, is_an_agents) = (Remote { name, ..config.remote_named(&given) }, agent.is_some());
    // The user's pre-push hook has run by the time that git calls on us.
    let flags = vec!["--no-verify", "--recurse-submodules=no"];
    let (listed, options, leased, targets) = Default::default();
    let mut helper = Helper {
        config: &config,
        remote,
        session,
        is_an_agents,
        listed,
        flags,
        options,
        leased,
        targets,
    };
    for line in io::stdin().lock().split(b'\n') {
        let line = spelt(&line?);
        let answer = match line.split_once(' ').unwrap_or((&line, "")) {
            ("capabilities", _) => "push\noption\nobject-format\n\n".to_owned(),
            ("option", option) => helper.set(option)?.to_owned(),
            ("list", _) => helper.list()?,
            ("push", refspec) => {
                helper.add(refspec)?;
                continue;
            }
            ("", _) if helper.targets.is_empty() => break,
            ("", _) => helper.push(),
            _ => bail!("a URL that starts with fence:: is only for pushing"),
        };
        io::stdout().write_all(unspelt(&answer).as_encoded_bytes())?;
        io::stdout().flush()?;
    }
    Ok(())
}

impl Helper<'_> {
    fn set(&mut self, option: &str) -> anyhow::Result<&'static str> {
        let (name, quoted) = option.split_once(' ').unwrap_or((option, ""));
        let (value, _) = gix_quote::ansi_c::undo(quoted.into()).ok().context("bad option")?;
        match (name, spelt(&value).as_str()) {
            ("dry-run", "true") => self.flags.push("--dry-run"),
            ("atomic", "true") => self.flags.push("--atomic"),
            ("pushcert", "true") => self.flags.push("--signed"),
            ("pushcert", "if-asked") => self.flags.push("--signed=if-asked"),
            ("push-option", text) => self.options.push(text.to_owned()),
            // Git has checked the lease against the list, and we rewrite only what was listed.
            ("cas", lease) => self
                .leased
                .extend(lease.split(':').next().map(|name| Resource::from_ref(name.as_bytes()))),
            ("force-if-includes" | "object-format" | "progress" | "verbosity", _) => {}
            _ => return Ok("unsupported\n"),
        }
        Ok("ok\n")
    }

    fn list(&mut self) -> anyhow::Result<String> {
        let format = self.remote.tree.output(&["rev-parse", "--show-object-format"])?;
        self.listed = self.remote.list()?;
        let refs: String = self.listed.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        Ok(format!(":object-format {format}\n{refs}\n"))
    }

    fn add(&mut self, refspec: &str) -> anyhow::Result<()> {
        let (source, name) = refspec.rsplit_once(':').context("git sent no refspec")?;
        let name = Resource::from_ref(name.as_bytes());
        let force = match source {
            _ if self.leased.contains(&name) => Force::Listed,
            _ if source.is_empty() || source.starts_with('+') => Force::Any,
            _ => Force::None,
        };
        let listed = self.listed.get(&name).copied();
        self.targets.push(Target {
            listed,
            force,
            ..Target::new(self.remote.tree, source.trim_start_matches('+'), name)?
        });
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
        let result_of = |Target { name, .. }: Target| {
            match sent.as_ref().map_err(first_line).and_then(|output| output.result_of(&name)) {
                Ok(()) => format!("ok {name}\n"),
                // What is written back is unspelt, so an escape must not look like a byte.
                Err(why) => format!("error {name} {}\n", printable(&why).replace("\\x", "%")),
            }
        };
        self.targets.drain(..).map(result_of).collect::<String>() + "\n"
    }

    fn send(&self) -> anyhow::Result<PushOutput> {
        let (remote, targets, flags, options) =
            (&self.remote, &self.targets, &self.flags, &self.options);
        let is_among = |names: &[&str], option: &String| {
            option.split_once('=').is_some_and(|(name, _)| names.contains(&name))
        };
        let has_a_token = options.iter().any(|option| is_among(&[TOKEN_OPTION], option));
        match self.session.as_ref().filter(|_| !flags.contains(&"--dry-run")) {
            Some(session) if remote.is_the_clone() => {
                for (target, commit) in targets.iter().filter_map(|it| Some((it, it.object?))) {
                    Merges::default().judge(
                        session,
                        &target.name,
                        (target.local_branch.as_ref().map_or("", Resource::as_str), commit),
                    )?;
                }
            }
            // A run's command may bring a grant of its own. An agent would use that as a way round.
            Some(session) if self.is_an_agents || !has_a_token => {
                let mut options = options.clone();
                options.retain(|option| !is_among(&[TOKEN_OPTION, PROOF_OPTION], option));
                let request = Request {
                    explains: false,
                    targets,
                    flags,
                    options: &options,
                    discards: &[],
                    acquires: self.is_an_agents,
                    acquires_refs: true,
                    presents_the_grant: !self.is_an_agents
                        || self.config.remote.as_ref() == Some(&remote.name),
                };
                let sent = sequence::push(session, self.config, remote, &request)?;
                sent.warnings.iter().for_each(|warning| report::note(warning));
                return Ok(sent.output);
            }
            _ => {}
        }
        let as_given = |target: &Target| Move {
            update: target.against(&self.listed),
            is_leased: target.force != Force::None,
        };
        let moves = &Vec::from_iter(targets.iter().map(as_given));
        Sending { remote, moves, flags, own_options: options, fence_options: &[], proof: None }
            .send()
    }
}
