//! Asks the real tools, in a clone of its own. It shares no code with the product.

use super::TOOLS;
use crate::migration_tool::{Database, Databases, MigrationTool};
use crate::{Clone, Run};

pub struct Referee<'a> {
    clone: Clone,
    databases: &'a Databases,
    /// For each tool, one that has run what `main` has.
    deployed: Vec<Database<'a>>,
    /// The commit of `main` that they have run.
    good: String,
    /// For generators, which look at a database and leave it empty.
    pub scratch: Database<'a>,
}

impl<'a> Referee<'a> {
    /// `clone` is its own, of the repository in which work lands.
    pub fn new(clone: Clone, databases: &'a Databases, scratch: Database<'a>) -> Self {
        let migrated = |(tool, _): &(MigrationTool, &str)| {
            let database = databases.empty();
            tool.migrate(&clone, &database).unwrap();
            database
        };
        let (deployed, good) =
            (TOOLS.iter().map(migrated).collect(), clone.git(&["rev-parse", "HEAD"]));
        Self { clone, databases, deployed, good, scratch }
    }

    /// Whether the checkout has changed files of `main` in one of these ways, as `--diff-filter` spells them.
    fn has_changed(&self, files: &str, ways: &str) -> bool {
        let filter = format!("--diff-filter={ways}");
        !self
            .clone
            .git(&["diff", "--name-only", "--no-renames", &filter, &self.good, "HEAD", "--", files])
            .is_empty()
    }

    /// Migrates copies of the databases whose migrations the checkout has changed. Whoever takes a
    /// landed migration away must roll it back first, so for that the copy starts empty.
    fn migrate(&self) -> Result<Vec<(usize, Database<'a>)>, String> {
        let mut migrated: Vec<(usize, Database<'a>)> = Vec::new();
        for (position, (tool, files)) in
            TOOLS.iter().enumerate().filter(|(_, it)| self.has_changed(it.1, "ADM"))
        {
            let database = if self.has_changed(files, "D") {
                self.databases.empty()
            } else {
                self.deployed[position].copy()
            };
            tool.migrate(&self.clone, &database)?;
            migrated.push((position, database));
        }
        Ok(migrated)
    }

    /// An error says how `main` broke. That merge is then taken off it again.
    pub fn after_a_merge(&mut self) -> Result<(), String> {
        self.clone.sh("git fetch -qp; git checkout -qf --detach origin/main");
        match self.migrate() {
            Ok(migrated) => migrated
                .into_iter()
                .for_each(|(position, database)| self.deployed[position] = database),
            Err(how) => {
                let story =
                    self.clone.git(&["log", "--stat", "--graph", &format!("{}..", self.good)]);
                self.clone.git(&[
                    "push",
                    "--quiet",
                    "--force",
                    "origin",
                    &format!("{}:main", self.good),
                ]);
                return Err(format!("{how}\n{story}"));
            }
        }
        self.good = self.clone.git(&["rev-parse", "HEAD"]);
        Ok(())
    }

    /// Whether merging what `work` has checked out would break no tool and edit no landed file. If the
    /// refusal named another branch, that is merged first. What git cannot merge is not harmless.
    pub fn is_harmless(&self, work: &Clone, rival: Option<&str>) -> bool {
        let first = rival
            .map_or(String::new(), |rival| format!("git merge -q --no-edit origin/{rival} &&"));
        let merge = format!(
            "git fetch -qp; git checkout -qf --detach origin/main; git fetch -q {} HEAD
             {first} git merge -q --no-edit FETCH_HEAD || {{ git merge --abort; exit 1; }}",
            work.path.display()
        );
        self.clone.sandbox.shell(&merge).current_dir(&self.clone.path).run().is_ok()
            && !TOOLS.iter().any(|(_, files)| self.has_changed(files, "DM"))
            && self.migrate().is_ok()
    }
}
