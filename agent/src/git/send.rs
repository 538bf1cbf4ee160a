//! Runs `git push`, and reads what git and the server said.

use std::process::Command;

use fence_common::{Code, Proof, Refusal, UNAVAILABLE_IS_NO_VERDICT};

use super::settings;
use super::work_tree::start;

const ACQUIRE_WHAT_IT_NAMES: &str = "Run `git fence acquire` with what it names, and read what that \
    prints. A scope is set with `git config fence.scope`.";

/// One ref's move, from the tip that it must still be at.
pub struct Move {
    pub name: String,
    /// `None` creates the ref.
    pub from: Option<String>,
    /// `None` deletes it.
    pub to: Option<String>,
    /// Without this, git refuses all but a fast-forward.
    pub may_rewrite: bool,
}

/// One `git push`.
pub struct Sending<'a> {
    /// A remote's name, or a URL.
    pub remote: &'a str,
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
    /// `git` makes the command that runs git with the given arguments.
    pub fn send(&self, git: impl Fn(&[&str]) -> Command) -> anyhow::Result<PushOutput> {
        let output = self.send_with(&git, &[self.own_options, self.fence_options].concat())?;
        if output.lacks_push_options() && self.own_options.is_empty() {
            return self.send_with(&git, &[]);
        }
        Ok(output)
    }

    fn send_with(
        &self,
        git: impl Fn(&[&str]) -> Command,
        options: &[String],
    ) -> anyhow::Result<PushOutput> {
        let mut git = git(&["push", "--porcelain", "--no-follow-tags"]);
        for Move { name, from, .. } in self.moves.iter().filter(|one| one.may_rewrite) {
            git.arg(format!("--force-with-lease={name}:{}", from.as_deref().unwrap_or_default()));
        }
        git.args(self.flags).args(["--", self.remote]);
        for Move { name, to, .. } in self.moves {
            // This is the one form that no `+` in the remote's configuration can force.
            git.arg(format!("{}:{name}", to.as_deref().unwrap_or_default()));
        }
        let mirror = format!("remote.{}.mirror", self.remote);
        // An empty option clears those that are configured.
        let mut added: Vec<(&str, &str)> = vec![("push.pushOption", "")];
        added.extend(options.iter().map(|option| ("push.pushOption", option.as_str())));
        if !self.remote.starts_with('/') {
            added.push((&mirror, "false"));
        }
        settings::add(&mut git, &added);
        // The user's pre-push hook is not to inherit what is meant for our own commands.
        let mut output = PushOutput::from(start(git.env_remove("GIT_LITERAL_PATHSPECS"))?);
        if let Some(proof) = self.proof {
            output.text = output.text.replace(proof.expose(), "(the proof)");
        }
        Ok(output)
    }
}

/// What one `git push` printed, and whether it succeeded.
pub struct PushOutput {
    pub is_ok: bool,
    text: String,
}

impl From<std::process::Output> for PushOutput {
    fn from(output: std::process::Output) -> Self {
        let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        Self { is_ok: output.status.success(), text }
    }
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
    pub fn result_of(&self, name: &str) -> Result<(), String> {
        let is_about_it = |refspec: &str| refspec.rsplit(':').next() == Some(name);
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
