//! Runs `git push`, and reads what git and the server said.

use fence_common::limits::{NO_OPTIONS_KEPT, PRE_PUSH_SILENCE};
use fence_common::{Code, Proof, Refusal, Resource, UNAVAILABLE_IS_NO_VERDICT};
use fence_rules::repo::Update;

use super::remote::Remote;
use super::settings;
use fence_common::git_process::{spelt, start, without_progress};

const ACQUIRE_WHAT_IT_NAMES: &str = "Run `git fence acquire` with what it names, and read what that \
    prints. A scope is set with `git config fence.scope`.";

/// One ref's move.
pub struct Move {
    pub update: Update,
    /// Whether it lands only on the update's old tip, and replaces that if need be. If not, git
    /// takes any fast-forward, and nothing else.
    pub is_leased: bool,
}

/// One `git push`.
pub struct Sending<'a> {
    pub remote: &'a Remote<'a>,
    pub moves: &'a [Move],
    pub flags: &'a [&'a str],
    /// The user's push options.
    pub own_options: &'a [String],
    /// Ours, which are left out for a remote that takes no options.
    pub fence_options: &'a [String],
    /// It is kept out of what comes back.
    pub proof: Option<&'a Proof>,
}

impl Sending<'_> {
    /// To find that a remote takes no options costs a connection, so that is remembered for a while. A
    /// hook that is installed meanwhile makes itself known by refusing.
    pub fn send(&self) -> anyhow::Result<PushOutput> {
        let note = self.remote.tree.git_dir.join("fence-no-push-options");
        let age =
            note.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
        let is_noted = age.is_some_and(|age| age < NO_OPTIONS_KEPT)
            && std::fs::read_to_string(&note).is_ok_and(|name| name == self.remote.name);
        if is_noted && self.own_options.is_empty() {
            let output = self.send_with(&[])?;
            if output.refusal().is_none() {
                return Ok(output);
            }
        }
        let _ = std::fs::remove_file(&note);
        let output = self.send_with(&[self.own_options, self.fence_options].concat())?;
        if output.lacks_push_options() && self.own_options.is_empty() {
            let _ = std::fs::write(&note, &self.remote.name);
            return self.send_with(&[]);
        }
        Ok(output)
    }

    fn send_with(&self, options: &[String]) -> anyhow::Result<PushOutput> {
        let hex =
            |id: Option<fence_rules::ObjectId>| id.map(|id| id.to_string()).unwrap_or_default();
        let (mut leases, mut refspecs): (Vec<String>, Vec<String>) = Default::default();
        for Move { update: Update { name, old, new }, is_leased } in self.moves {
            leases.extend(is_leased.then(|| format!("--force-with-lease={name}:{}", hex(*old))));
            // This is the one form that no `+` in the remote's configuration can force.
            refspecs.push(format!("{}:{name}", hex(*new)));
        }
        let Remote { tree, destination, has_pre_push_hook, .. } = self.remote;
        let mut words = vec!["push", "--porcelain", "--progress", "--no-follow-tags"];
        words.extend(leases.iter().map(String::as_str).chain(self.flags.iter().copied()));
        words.extend(["--", destination].into_iter().chain(refspecs.iter().map(String::as_str)));
        let mut git = tree.command(&words);
        let mirror = format!("remote.{destination}.mirror");
        // An empty option clears those that are configured.
        let mut added: Vec<(&str, &str)> = vec![("push.pushOption", "")];
        added.extend(options.iter().map(|option| ("push.pushOption", option.as_str())));
        if !destination.starts_with('/') {
            added.push((&mirror, "false"));
        }
        settings::add(&mut git, &added);
        // The user's pre-push hook is not to inherit what is meant for our own commands.
        git.env_remove("GIT_LITERAL_PATHSPECS");
        let runs_a_hook = *has_pre_push_hook && !self.flags.contains(&"--no-verify");
        let silence = self.remote.silence.max(if runs_a_hook {
            PRE_PUSH_SILENCE
        } else {
            self.remote.silence
        });
        let output = start(&mut git, silence).map_err(|error| self.remote.unreachable(&error))?;
        let mut text = spelt(&[output.stderr, output.stdout].concat());
        if let Some(proof) = self.proof {
            text = text.replace(proof.expose(), "(the proof)");
        }
        let text = Vec::from_iter(without_progress(&text)).join("\n");
        Ok(PushOutput { is_ok: output.status.success(), text })
    }
}

/// What one `git push` printed, and whether it succeeded.
pub struct PushOutput {
    pub is_ok: bool,
    text: String,
}

fn bare(line: &str) -> String {
    let line = line.trim_start_matches("remote: ").trim_start_matches("GL-HOOK-ERR: ");
    line.trim_end().replace('\t', " ")
}

impl PushOutput {
    /// Git's and the server's. Git's hint, to pull and push again, is the very thing that must not
    /// be done, and is left out.
    pub fn lines(&self) -> Vec<String> {
        self.text.lines().filter(|line| !line.starts_with("hint:")).map(bare).collect()
    }

    pub fn server_lines(&self) -> impl Iterator<Item = String> {
        self.text.lines().filter(|line| line.starts_with("remote: ")).map(bare)
    }

    pub fn is_up_to_date(&self) -> bool {
        let mut results = self.text.lines().filter(|line| line.get(1..2) == Some("\t")).peekable();
        results.peek().is_some() && results.all(|line| line.starts_with('='))
    }

    /// Whether the ref of this full name is now as it was sent, or else why not.
    pub fn result_of(&self, name: &Resource) -> Result<(), String> {
        let is_about_it = |refspec: &str| {
            refspec
                .rsplit_once(':')
                .is_some_and(|(_, to)| Resource::from_ref(to.as_bytes()) == *name)
        };
        for line in self.text.lines() {
            match line.split('\t').collect::<Vec<&str>>().as_slice() {
                ["!", refspec, why] if is_about_it(refspec) => {
                    let reason = why.split_once('(').map_or(*why, |(_, reason)| reason);
                    return Err(reason.trim_end_matches(')').to_owned());
                }
                [_, refspec, _] if is_about_it(refspec) => return Ok(()),
                _ => {}
            }
        }
        Err(self.lines().first().cloned().unwrap_or_else(|| "git push failed".to_owned()))
    }

    pub fn lacks_push_options(&self) -> bool {
        !self.is_ok && self.text.contains("does not support push options")
    }

    /// The hook's refusal, rebuilt from its text.
    pub fn refusal(&self) -> Option<Refusal> {
        let lines: Vec<String> = self.server_lines().collect();
        lines.iter().enumerate().find_map(|(index, line)| {
            let mut refusal = Refusal::from_first_line(line)?;
            let details = lines[index + 1..].iter().map_while(|line| line.strip_prefix("  "));
            refusal.details = details.map(str::to_owned).collect();
            // The server's own advice is the line after the details.
            let advice = lines.get(index + 1 + refusal.details.len()).cloned();
            refusal.remedy = match refusal.code {
                // A released hook's advice is for those who lack `git fence`.
                Code::NoLease => advice
                    .filter(|advice| advice.starts_with("Run `git fence acquire"))
                    .or(Some(ACQUIRE_WHAT_IT_NAMES.into())),
                Code::Behind | Code::Denied | Code::Invalid => advice,
                Code::Unavailable => advice.filter(|advice| advice != UNAVAILABLE_IS_NO_VERDICT),
                Code::Fenced | Code::Held => None,
            };
            Some(refusal)
        })
    }
}
