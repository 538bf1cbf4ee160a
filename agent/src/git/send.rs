//! Runs `git push`, and reads what git and the server said.

use fence_common::{Code, Proof, Refusal};

use super::work_tree::{WorkTree, start};

const ACQUIRE_WHAT_IT_NAMES: &str = "Run `git fence acquire` with what it names, and read what that \
    prints. A scope is set with `git config fence.scope`.";

/// One branch's move, from the tip that it must still be at.
pub struct Move<'a> {
    pub remote: &'a str,
    pub branch: &'a str,
    pub from: Option<&'a str>,
    pub to: &'a str,
}

impl Move<'_> {
    /// `proof` is kept out of what comes back.
    pub fn send(
        &self,
        tree: &WorkTree,
        options: &[String],
        proof: &Proof,
    ) -> anyhow::Result<PushOutput> {
        let lease = format!("--force-with-lease={}:{}", self.branch, self.from.unwrap_or_default());
        // The one form that no `+` in the remote's configuration can force.
        let refspec = format!("{}:{}", self.to, self.branch);
        let mut git = tree.command(&["push", "--porcelain", "--no-follow-tags", &lease]);
        git.args(["--", self.remote, &refspec]);
        // Through the environment, since anyone on the machine can read a command line.
        let mirror = format!("remote.{}.mirror", self.remote);
        let options = [""]
            .into_iter()
            .chain(options.iter().map(String::as_str))
            .map(|option| ("push.pushOption", option));
        let first: usize = std::env::var("GIT_CONFIG_COUNT")
            .ok()
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        for ((key, value), index) in
            [(mirror.as_str(), "false")].into_iter().chain(options).zip(first..)
        {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
            git.env("GIT_CONFIG_COUNT", (index + 1).to_string());
        }
        // The user's pre-push hook is not to inherit what is meant for our own commands.
        let mut output = PushOutput::from(start(git.env_remove("GIT_LITERAL_PATHSPECS"))?);
        output.text = output.text.replace(proof.expose(), "(the proof)");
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
        self.text.lines().any(|line| line.starts_with("=\t"))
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
            refusal.remedy = match refusal.code {
                Code::NoLease => Some(ACQUIRE_WHAT_IT_NAMES.into()),
                Code::Behind | Code::Denied | Code::Invalid => {
                    // The server's own advice is the line after the details.
                    lines.get(index + 1 + refusal.details.len()).cloned()
                }
                _ => None,
            };
            Some(refusal)
        })
    }
}
