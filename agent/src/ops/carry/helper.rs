//! The remote helper. `man gitremote-helpers` has the protocol that git speaks with it.

use std::io::{self, BufRead, Write};
use std::path::Path;

use anyhow::{Context, bail};
use fence_common::Resource;
use fence_common::text::{first_line, printable};
use fence_common::wire::TOKEN_OPTION;

use crate::git::WorkTree;
use crate::git::remote::{Remote, Tips};
use crate::git::send::{Move, PushOutput, Sending};
use crate::ops::push::sequence::{self, Request};
use crate::ops::push::targets::{Force, Target};
use crate::ops::report;
use crate::session::Session;
use crate::session::config::{Config, variable};
use fence_common::git_process::{spelt, unspelt};

/// The program that git runs for a URL that starts with `fence::`.
pub const HELPER: &str = "git-remote-fence";
/// The name of the grant's remote, and its URL.
pub const REMOTE_VARIABLE: &str = "FENCE_DETOUR_REMOTE";
pub const URL_VARIABLE: &str = "FENCE_DETOUR_URL";
/// The work tree that has the grant.
pub const TREE_VARIABLE: &str = "FENCE_DETOUR_TREE";

/// One run of the helper.
struct Helper<'a> {
    config: &'a Config,
    remote: Remote<'a>,
    /// Whether it is the grant's remote. Git's rule also catches a longer URL that starts like that.
    is_the_grants: bool,
    /// The remote's refs, as git was told them.
    listed: Tips,
    flags: Vec<&'static str>,
    options: Vec<String>,
    /// The refs that `--force-with-lease` lets it rewrite.
    leased: Vec<Resource>,
    targets: Vec<Target>,
}

/// Serves git on standard input and output. `given` is the remote or the URL that the pusher named,
/// and `url` is where that leads, less any password.
pub fn serve(given: String, url: String) -> anyhow::Result<()> {
    // Git starts a helper at the top of the pushing command's repository, and names its git folder.
    let top = std::env::current_dir()?;
    let tree =
        WorkTree { git_dir: top.join(std::env::var_os("GIT_DIR").unwrap_or(".git".into())), top };
    let config = Config::read(&tree, Some(&given)).or_else(|_| Config::read(&tree, None))?;
    let mut remote = config.remote_named(&given);
    if config.url_of(&given).is_none() {
        remote.name = variable(REMOTE_VARIABLE).unwrap_or_default();
    }
    let bare = |url: &str| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    let is_the_grants = variable(URL_VARIABLE).is_some_and(|granted| bare(&granted) == bare(&url));
    // The user's pre-push hook has run by the time that git calls on us.
    let flags = vec!["--no-verify", "--recurse-submodules=no"];
    let (listed, options, leased, targets) = Default::default();
    let mut helper =
        Helper { config: &config, remote, is_the_grants, listed, flags, options, leased, targets };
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
            _ => bail!("under `git fence run`, this URL is only for pushing"),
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
        let has_a_token =
            options.iter().any(|option| option.starts_with(&format!("{TOKEN_OPTION}=")));
        let is_carried = self.is_the_grants && !flags.contains(&"--dry-run") && !has_a_token;
        if let (true, Some(top), Some(holder)) =
            (is_carried, variable(TREE_VARIABLE), variable("FENCE_HOLDER"))
        {
            // The grant is where the run began, and the commits are here.
            let session = Session {
                tree: remote.tree.clone(),
                folder: remote.tree.top.clone(),
                ..Session::open(Path::new(&top), &holder)?
            };
            let request = Request {
                targets,
                flags,
                options,
                discards: &[],
                acquires: false,
                acquires_refs: true,
            };
            let sent = sequence::push(&session, self.config, remote, &request)?;
            sent.warnings.iter().for_each(|warning| report::note(warning));
            return Ok(sent.output);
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
