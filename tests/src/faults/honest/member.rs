//! One agent or person of the team: the work that it does, and how it follows advice.

use serde_json::json;

use super::{TOOLS, Table};
use crate::agent::{Agent, review_id};
use crate::gitea_team::{PERSON, Project};
use crate::migration_tool::MigrationTool;
use crate::{Ran, Run};

/// After this many refusals of one push, its work is given up.
const TRIES: usize = 4;

pub struct Member {
    pub account: &'static str,
    agent: Agent,
    branch: Option<String>,
    request: Option<u64>,
}

/// What a message says, whether Gitea has wrapped it in JSON or not.
fn text_of(ran: &Ran) -> String {
    let wrapped = serde_json::from_str::<serde_json::Value>(&ran.stdout).ok();
    let text = wrapped.and_then(|json| json["message"].as_str().map(str::to_owned));
    text.unwrap_or_else(|| ran.to_string()).replace("&#39;", "'").replace("&#34;", "\"")
}

fn between<'t>(text: &'t str, start: &str, end: &str) -> Option<&'t str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

impl Member {
    pub fn new(project: &Project<'_>, account: &'static str, number: usize) -> Self {
        Self {
            account,
            agent: project.agent(account, &format!("m{number}")),
            branch: None,
            request: None,
        }
    }

    pub fn branch(&self) -> Option<String> {
        self.branch.clone()
    }

    pub fn request(&self) -> Option<u64> {
        self.request
    }

    fn sh(&self, script: &str) -> Ran {
        let (clone, environment) = (&self.agent.clone, self.agent.environment.iter().cloned());
        clone
            .sandbox
            .shell(script)
            .current_dir(&clone.path)
            .envs(environment)
            .env("GIT_EDITOR", "true")
            .run()
    }

    fn start(&mut self, table: &mut Table<'_>, from: &str) -> String {
        table.count += 1;
        let name = format!("w{}", table.count);
        self.sh(&format!("git fetch -qp; git reset -q --hard; git clean -qfd; git checkout -q --no-track -b {name} origin/{from}")).ok();
        self.branch.insert(name).clone()
    }

    /// `open` are the branches of the others.
    pub fn begin(&mut self, table: &mut Table<'_>, open: &[String]) {
        let (tool, files) = TOOLS[table.random.usize(..TOOLS.len())];
        let (name, script) = match table.random.u8(..20) {
            0..11 => return self.generate(table, tool, "main", None),
            11..14 => {
                let parent = table.random.choice(open).map_or("main", String::as_str);
                return self.generate(table, tool, parent, None);
            }
            14 => ("squash migrations", "! ls shop/migrations/*squashed*; python manage.py squashmigrations --no-input --no-header shop $(basename $(ls shop/migrations/0*.py | tail -1) .py)".into()),
            15 => ("format", format!("sed -i -e '$a\\\\' -e '1s/^/\\n/' {}", files.replace("0*.py", "*_t_*.py"))),
            16 => ("revert", "git revert -n -m 1 $(git rev-list -1 --first-parent --grep='^[^R]' HEAD -- '*t_w*')".into()),
            _ => ("other work", "echo code >$(git branch --show-current).txt".into()),
        };
        self.start(table, "main");
        self.write(table, name, TOOLS[0].0, &script);
    }

    /// An agent mostly acquires first, and takes the number that it is told.
    pub fn generate(
        &mut self,
        table: &mut Table<'_>,
        tool: MigrationTool,
        from: &str,
        version: Option<&str>,
    ) {
        let name = self.start(table, from);
        let mut number =
            "$(printf %04d $(expr $(ls sql/migrations | tail -1 | cut -c1-4) + 1))".to_owned();
        if self.account != PERSON && version.is_none() && table.random.u8(..4) > 0 {
            let folders = match tool.0 {
                "django" => "shop/migrations billing/migrations",
                "alembic" => "alembic/versions",
                _ => "sql/migrations",
            };
            let granted = self.agent.fence(&format!("acquire {folders} --json")).json();
            number =
                granted["next_numbers"]["sql/migrations"].as_str().map_or(number, str::to_owned);
        }
        if tool.0 == "django" {
            number = version.map_or_else(|| table.random.u8(1..=3).to_string(), str::to_owned);
        }
        self.write(
            table,
            if from == "main" { "generate" } else { "stack" },
            tool,
            &format!("add t_{name} {number}"),
        );
    }

    fn write(
        &mut self,
        table: &mut Table<'_>,
        what: &'static str,
        tool: MigrationTool,
        script: &str,
    ) {
        let script = format!("{script}; git add --all; git commit -qm '{what}'");
        // Not everything can be done at every time, as when there is nothing to squash.
        if !tool.shell(&self.agent.clone, &table.referee.scratch, &script).run().is_ok() {
            let _ = self.sh("git revert --abort");
            return self.finish(table);
        }
        table.tally.count(what);
        if self.push(table) {
            let request = table.project.open_request(self.account, self.branch.as_ref().unwrap());
            self.request = request.json()["number"].as_u64();
        }
    }

    /// Says whether the work is on the server. If not, it has been given up.
    fn push(&mut self, table: &mut Table<'_>) -> bool {
        let command = if self.account == PERSON {
            "git push -q origin HEAD"
        } else {
            "git fence push --acquire"
        };
        for _ in 0..TRIES {
            let pushed = self.reading_diffs(table, command);
            table.tally.operations += 1;
            if !pushed.is_ok() {
                self.was_refused(table, &pushed);
            } else if pushed.stderr.contains(" will fail. ") {
                // A person may edit what has landed, and heeds a warning that the tool would fail on that.
                table.tally.count("heeded a warning");
            } else {
                let _ = self.agent.fence("release");
                return true;
            }
            if !self.follow(table, &pushed) {
                break;
            }
        }
        self.give_up(table, "given up after a refusal");
        false
    }

    /// Runs `command`, and again once it has confirmed what that shows.
    fn reading_diffs(&self, table: &mut Table<'_>, command: &str) -> Ran {
        let ran = self.sh(command);
        let Some(id) = review_id(&ran).filter(|_| !ran.is_ok()) else { return ran };
        table.tally.diffs += usize::from(self.account != PERSON);
        self.sh(&format!("git fence reviewed {id} >/dev/null; {command}"))
    }

    pub fn was_refused(&self, table: &mut Table<'_>, refusal: &Ran) {
        let text = text_of(refusal);
        assert!(text.contains("BEHIND") || text.contains("NO-LEASE"), "{text}");
        table.tally.refused += 1;
        let named = between(&text, ", which ", " already has").or(between(
            &text,
            "the open branch ",
            " has",
        ));
        if table.referee.is_harmless(&self.agent.clone, named.filter(|name| name.starts_with('w')))
        {
            table.tally.needless.push(text);
        }
    }

    /// After the merge button has refused its pull request.
    pub fn mend(&mut self, table: &mut Table<'_>, refusal: &Ran) {
        self.sh(&format!("git pull -q --ff-only origin {}", self.branch.as_ref().unwrap())).ok();
        self.was_refused(table, refusal);
        if self.follow(table, refusal) {
            self.push(table);
        } else {
            self.give_up(table, "given up after a refusal");
        }
    }

    /// Runs the commands in a refusal, renames what it says to rename, and commits. Says whether that did anything.
    fn follow(&self, table: &mut Table<'_>, refusal: &Ran) -> bool {
        let (text, before) = (text_of(refusal), self.agent.clone.git(&["rev-parse", "HEAD"]));
        let mut pull: Option<String> = None;
        for command in text.split('`').skip(1).step_by(2) {
            let ran = self.reading_diffs(table, command);
            if !ran.is_ok() {
                let _ = self.sh("git merge --abort");
                return false;
            }
            pull = between(&ran.stdout, " in: ", "\n")
                .filter(|it| it.starts_with("git pull"))
                .map(str::to_owned)
                .or(pull);
        }
        if let (Some(path), Some(name)) =
            (between(&text, "BEHIND: ", " has the number"), between(&text, "rename it to ", ","))
        {
            let (folder, old) = path.rsplit_once('/').unwrap();
            let (number, title) = (&name[..4], old[4..].rsplit(['.', '_']).nth(1).unwrap());
            let rename = format!(
                "for file in {}*_{title}.*; do git mv $file {number}${{file#????}}; done",
                &old[..4]
            );
            let _ = self.sh(&format!("cd {folder}; {rename}"));
        }
        let _ = self.sh("git commit -qam 'Follow the advice'");
        if pull.is_some_and(|pull| !self.sh(&pull).is_ok()) {
            let _ = self.sh("git merge --abort");
        }
        self.agent.clone.git(&["rev-parse", "HEAD"]) != before
    }

    pub fn give_up(&mut self, table: &mut Table<'_>, why: &'static str) {
        table.tally.count(why);
        if let Some(number) = self.request {
            table
                .project
                .api(PERSON, &format!("PATCH pulls/{number}"), json!({"state": "closed"}))
                .ok();
        }
        self.finish(table);
    }

    /// A branch is deleted when its pull request ends, as Gitea offers.
    pub fn finish(&mut self, table: &mut Table<'_>) {
        let _ = self.agent.fence("release");
        if let (Some(branch), Some(_)) = (self.branch.take(), self.request.take()) {
            let _ = table.project.api(PERSON, &format!("DELETE branches/{branch}"), json!({}));
        }
    }
}
