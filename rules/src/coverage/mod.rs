//! Is a rule that is on really on? A rule can name a folder that is not there, or one whose names it
//! cannot read, and a folder of migrations can have no rule. Each such *gap* is a warning, and never
//! refuses anything.
//!
//! A [`Survey`] finds them in one commit. [`notices`] tells the push that opens one, or that ends a rule.

mod guard;
pub mod notices;
mod pushes;

use std::collections::{BTreeMap, BTreeSet};

use fence_common::git_process::spelt;
use fence_common::limits::TRUNKS;
use fence_common::refusal::Facts;
use fence_common::text::{counted, listed};
use fence_common::{Code, Refusal, Resource};
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use guard::{Guard, Kind};

use crate::branches::Branches;
use crate::file::NAME;
use crate::migration::Migration;
use crate::migrations::{Rule, discover};
use crate::paths;
use crate::patterns::{PathPattern, RefGlob};
use crate::repo::{Changes, Repository};
use crate::rules::Rules;

const NAMED: usize = 3;

/// What the rules find to guard in one commit.
#[derive(Debug, Default)]
pub struct Survey {
    /// One for each path of Sound, Unique and Serial.
    pub sights: Vec<Sight>,
    /// Those of the rules.
    pub gaps: Vec<Refusal>,
    /// The folders of migrations that no rule covers.
    pub uncovered: Vec<Refusal>,
}

/// What one path of one rule finds.
#[derive(Debug, serde::Serialize)]
pub struct Sight {
    /// Sound, Unique or Serial.
    pub guarantee: &'static str,
    /// As the rule spells it.
    pub path: String,
    /// How many migrations it reads. For Serial, how many paths it matches.
    pub count: usize,
    /// The same, in words.
    pub found: String,
}

fn gap(path: &BStr, cause: String, remedy: impl Into<String>) -> Refusal {
    let facts = Facts { resource: Some(Resource::from_ref(path)), ..Facts::default() };
    Refusal::new(Code::Invalid, cause).with_facts(facts).with_remedy(remedy)
}

fn has_a_digit(name: &[u8]) -> bool {
    name.iter().any(u8::is_ascii_digit)
}

impl Survey {
    /// It lists every file of `commit`.
    pub fn of(
        repository: &Repository,
        rules: &Rules,
        commit: Option<ObjectId>,
    ) -> anyhow::Result<Self> {
        let files = repository.changed_files(None, commit, "".into())?;
        let mut surveyor = Surveyor {
            repository,
            rules,
            commit,
            files,
            read: BTreeSet::new(),
            survey: Self::default(),
        };
        // `init` gives one path to two rules, and one warning is enough for both.
        let mut idle: BTreeMap<String, (&PathPattern, Vec<&str>)> = BTreeMap::new();
        for guard in Guard::all(rules) {
            if !surveyor.look_at(guard)? {
                let entry =
                    idle.entry(guard.pattern.to_string()).or_insert((guard.pattern, Vec::new()));
                entry.1.push(guard.key());
            }
        }
        for (text, (pattern, keys)) in idle {
            let cause = format!("{text:?} in {} matches nothing", keys.join(" and "));
            let remedy = surveyor.what_was_meant(pattern);
            surveyor.survey.gaps.push(gap(NAME.into(), cause, remedy));
        }
        for (folder, tool) in discover::in_commit(repository, &surveyor.files).folders {
            if tool.is_run
                && !surveyor.read.contains(&folder)
                && !is_provided_for(rules, folder.as_str().into())
            {
                let cause = format!("{folder} has migrations ({tool}), and no rule covers it");
                let remedy = "Run `git fence init`, and commit what it adds. To leave it out on purpose, \
                              list it in `except` under a [[migrations]].";
                surveyor.survey.uncovered.push(gap(folder.as_str().into(), cause, remedy));
            }
        }
        Ok(surveyor.survey)
    }

    /// Its gaps of both kinds.
    pub fn warnings(self) -> Vec<Refusal> {
        [self.gaps, self.uncovered].concat()
    }
}

/// Whether a rule judges the names in `folder`, or leaves it out on purpose. A token is enough only where no
/// rule orders any work.
fn is_provided_for(rules: &Rules, folder: &BStr) -> bool {
    let excepted = rules.migrations.iter().flat_map(|rule| &rule.except);
    let tokens = rules.guard_path.iter().filter(|_| !rules.orders_work());
    let mut by_name =
        rules.guard_numbers.iter().chain(rules.migrations.iter().flat_map(Rule::patterns));
    by_name.any(|pattern| pattern.match_around(folder) == Some(folder))
        || excepted
            .chain(tokens)
            .chain(&rules.guard_serial)
            .any(|pattern| pattern.match_around(folder).is_some())
}

/// What is amiss with the rules that name branches. One that matches none may be for branches to come, so
/// it is a gap only if it nearly matches one.
pub fn gaps_among(branches: &Branches<'_>) -> anyhow::Result<Vec<Refusal>> {
    let (rules, mut gaps) = (branches.rules(), Vec::<Refusal>::new());
    let names = Vec::from_iter(branches.trunks.iter().chain(branches.others()?).map(|it| &it.name));
    let folded = |text: &str| text.to_lowercase().replacen("refs/heads/origin/", "refs/heads/", 1);
    for (key, globs) in [("trunk", &rules.trunk), ("guard-ref", &rules.guard_ref)] {
        for glob in globs.iter().filter(|glob| !names.iter().any(|name| glob.matches(name))) {
            let loose: RefGlob = folded(&glob.to_string()).parse()?;
            let is_meant = |name: &&&Resource| {
                loose.matches(&Resource::from_ref(folded(name.as_str()).as_bytes()))
            };
            gaps.extend(names.iter().find(is_meant).map(|meant| {
                let cause = format!("{:?} in {key} matches no branch", glob.to_string());
                gap(NAME.into(), cause, format!("Spell it as {meant} is spelt."))
            }));
        }
    }
    if branches.trunks.len() > TRUNKS {
        let cause =
            format!("{} branches match `trunk`, and the limit is {TRUNKS}", branches.trunks.len());
        gaps.push(gap(
            NAME.into(),
            cause,
            "No more can be made. Delete some, or make `trunk` narrower.",
        ));
    }
    Ok(gaps)
}

struct Surveyor<'a> {
    repository: &'a Repository,
    rules: &'a Rules,
    commit: Option<ObjectId>,
    files: Changes,
    /// The folders in which Sound has found a migration, and those above them.
    read: BTreeSet<String>,
    survey: Survey,
}

impl Surveyor<'_> {
    /// False if it matches nothing.
    fn look_at(&mut self, guard: Guard<'_>) -> anyhow::Result<bool> {
        let (mut sound, mut flaw) = (Vec::<BString>::new(), None::<(&str, &str)>);
        for path in paths::matching(self.repository, [guard.pattern], self.commit)? {
            let entry = self.repository.entry(self.commit, path.as_bstr())?;
            match entry.and_then(|entry| guard.flaw_in(entry)) {
                None => sound.push(path),
                found => flaw = found,
            }
        }
        if let (Some((what, remedy)), []) = (flaw, sound.as_slice()) {
            let cause =
                format!("{:?} in {} matches only {what}", guard.pattern.to_string(), guard.key());
            self.survey.gaps.push(gap(NAME.into(), cause, remedy));
        }
        let places = |count: usize| format!(" in {}", counted(count, "folder", "folders"));
        let (guarantee, count, one, many) = match guard.kind {
            Kind::Path => return Ok(flaw.is_some() || !sound.is_empty()),
            Kind::Serial => ("Serial", sound.len(), "path", "paths"),
            Kind::Numbers => {
                ("Unique", self.count_numbers(guard, &sound)?, "numbered name", "numbered names")
            }
            Kind::Migrations(rule) => {
                ("Sound", self.count_migrations(rule, &sound)?, "migration", "migrations")
            }
        };
        let mut found = counted(count, one, many);
        if let Kind::Migrations(rule) = guard.kind {
            found += &format!(" of {}", rule.tool);
        }
        if sound.len() > 1 && !matches!(guard.kind, Kind::Serial) {
            found += &places(sound.len());
        }
        self.survey.sights.push(Sight { guarantee, path: guard.pattern.to_string(), count, found });
        Ok(flaw.is_some() || !sound.is_empty())
    }

    fn count_numbers(&mut self, guard: Guard<'_>, folders: &[BString]) -> anyhow::Result<usize> {
        let mut total: usize = 0;
        for folder in folders {
            let entry = self.repository.entry(self.commit, folder.as_bstr())?;
            let names = self.repository.objects()?.listing(entry)?.into_keys();
            let (read, others): (Vec<BString>, Vec<BString>) =
                names.partition(|name| Migration::named(name.as_bstr()).is_some());
            total += read.len();
            let mut unread = Vec::from_iter(
                others.iter().map(|it| spelt(it)).filter(|it| guard.passes_over(it)),
            );
            if read.is_empty() {
                unread = self.with_digits_in(folder.as_bstr());
            }
            if !unread.is_empty() {
                let cause = format!(
                    "guard-numbers cannot read a number from {} in {folder}",
                    listed(&unread, NAMED)
                );
                let remedy = "It reads only the names directly in the folder that start with their number. Run \
                              `git fence init --upgrade` for a rule that knows their kind.";
                self.survey.gaps.push(gap(folder.as_bstr(), cause, remedy));
            }
        }
        Ok(total)
    }

    fn count_migrations(&mut self, rule: &Rule, folders: &[BString]) -> anyhow::Result<usize> {
        let Some(commit) = self.commit else { return Ok(0) };
        let mut counts = rule.census(self.repository, commit)?;
        counts.retain(|(folder, _)| folders.binary_search(&folder.as_str().into()).is_ok());
        for (folder, _) in counts.iter().filter(|(_, found)| found.is_empty()) {
            let is_anothers = |other: &Rule| other != rule && other.covers(folder.as_str().into());
            if !self.with_digits_in(folder.as_str().into()).is_empty()
                && !self.rules.migrations.iter().any(is_anothers)
            {
                let cause = format!("{} finds no migration among the files in {folder}", rule.tool);
                let remedy = match discover::tool_in(self.repository, commit, folder)? {
                    Some(tool) if tool != rule.tool => {
                        format!("They look like those of {tool}. Name that as their `tool`.")
                    }
                    _ => {
                        "Name the folder that holds them and their `tool`, or list it in `except`."
                            .to_owned()
                    }
                };
                self.survey.gaps.push(gap(folder.as_str().into(), cause, remedy));
            }
        }
        let found = Vec::from_iter(counts.iter().flat_map(|(_, found)| found));
        let folders =
            found.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        self.read.extend(BTreeSet::from_iter(folders).into_iter().map(str::to_owned));
        Ok(found.len())
    }

    /// The files beneath `folder` whose paths from there have a digit.
    fn with_digits_in(&self, folder: &BStr) -> Vec<String> {
        let start = BString::from([folder.as_bytes(), b"/"].concat());
        let inside = self
            .files
            .range::<BString, _>(&start..)
            .map_while(|(file, _)| file.strip_prefix(start.as_slice()));
        inside.filter(|path| has_a_digit(path)).map(spelt).collect()
    }

    /// The remedy for a pattern that matches nothing.
    fn what_was_meant(&self, pattern: &PathPattern) -> String {
        let text = pattern.to_string().to_ascii_lowercase();
        let loose = Vec::from_iter(text.split('/').map(str::trim)).join("/").parse::<PathPattern>();
        for (file, change) in &self.files {
            let folded = file.to_ascii_lowercase();
            if let Some(found) = loose.iter().find_map(|loose| loose.match_around(folded.as_bstr()))
            {
                return format!(
                    "Letter case and spaces count: write {:?}.",
                    spelt(&file[..found.len()])
                );
            }
            if text.starts_with(&format!("{}/", folded.as_bstr()))
                && change.after.is_some_and(guard::leads_elsewhere)
            {
                return format!(
                    "{file} is a link or a submodule, and no rule follows one. Name the real path."
                );
            }
        }
        "If it is misspelt or has moved, give its path from the top of the repository.".to_owned()
    }
}
