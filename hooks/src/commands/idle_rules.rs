//! What `install` and `doctor` say of rules that are on, and guard less than their admin believes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use fence_common::{Refusal, Timestamp};
use fence_rules::branches::Branches;
use fence_rules::coverage::{self, Survey};
use fence_rules::file::{self, Found, NAME};
use fence_rules::patterns::NameGlob;
use fence_rules::repo::{ObjectFolders, Refs, Repository, branch_name};
use fence_rules::{HashKind, Rules};

use crate::forge::{DEPLOY_KEY, Forge};
use crate::install::problem::{Problem, quoted};
use crate::install::progress::with_progress;
use crate::install::server::{Census, Server};
use crate::settings::{Policy, Settings};
use crate::state::State;

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

/// The server's own rules are for many repositories, and most need not have each path. So a gap in them
/// counts only if every repository that has those rules has it.
#[derive(Default)]
struct Tally {
    repositories: usize,
    gaps: BTreeMap<String, (Refusal, usize)>,
}

impl Findings {
    pub fn of(
        server: &dyn Server,
        state: &State,
        forge: Forge,
        settings: &Settings,
        census: &Census,
    ) -> Self {
        let mut found = Self::default();
        if matches!(forge, Forge::Gitea | Forge::Forgejo)
            && settings.all_policies().any(|it| exempts_deploy_keys(&it))
        {
            found.warnings.push(format!(
                "`exempt-user` lets every deploy key through as a person. Add '{DEPLOY_KEY}*' to `agent-user`, \
                 or if they are meant to pass, to `exempt-user`."
            ));
        }
        // GitLab's folders have no names, but a repository that has marks is known by its own.
        let known = state
            .recorded_repositories()
            .unwrap_or_default()
            .into_iter()
            .filter(|_| forge == Forge::Gitlab);
        let names: HashMap<PathBuf, String> =
            known.filter_map(|it| Some((server.locate(state, &it).ok()??, it.name))).collect();
        let mut tallies: BTreeMap<Vec<String>, Tally> = BTreeMap::new();
        for (name, git_dir) in with_progress("reading rules", &census.repositories) {
            let name = names.get(git_dir).unwrap_or(name);
            let policy = settings.policy_for(name);
            let tally = tallies.entry(policy.rules.entries()).or_default();
            let read = open(git_dir, &server.account().git)
                .and_then(|it| found.add(name, git_dir, &it, &policy, tally));
            found.warnings.extend(
                read.err().map(|error| format!("{name}: its rules were not checked: {error:#}.")),
            );
        }
        for Tally { repositories, gaps } in tallies.into_values() {
            let everywhere = gaps.into_values().filter(|(_, count)| *count == repositories);
            found
                .warnings
                .extend(everywhere.map(|(gap, _)| format!("settings: {}", gap.in_one_line())));
        }
        found
    }

    fn add(
        &mut self,
        name: &str,
        git_dir: &Path,
        repository: &Repository,
        policy: &Policy,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let own = Branches::read(repository, "", &policy.rules, Timestamp::now())?;
        let tip = repository
            .refs
            .default_branch("")?
            .map(|it| repository.refs.tip(&it))
            .transpose()?
            .flatten();
        if !policy.enabled || (tip.is_none() && own.trunks.is_empty() && own.others()?.is_empty()) {
            return Ok(());
        }
        if policy.rules.looks_at_trunks() || policy.repo_rules {
            self.problems.extend(stray_head(name, git_dir, &own)?);
        }
        let mut warn = |text: String| self.warnings.push(format!("{name}: {text}"));
        let file: Option<Rules> = match file::read(repository, tip)? {
            Found::Nothing => None,
            _ if !policy.repo_rules => {
                warn(format!(
                    "it has a {NAME}, which the hook does not read. Install with --repo-rules."
                ));
                None
            }
            Found::Sound(rules) => Some(rules),
            Found::Broken(problem) => {
                let remedy = "Every push is UNAVAILABLE until a person pushes a sound one.";
                self.problems.push(Problem::new(name, problem, remedy));
                return Ok(());
            }
        };
        let gaps_in = |rules: &Rules| -> anyhow::Result<(Vec<Refusal>, Vec<Refusal>)> {
            let mut survey = Survey::default();
            if tip.is_some() && (rules.all_paths().next().is_some() || file.is_some()) {
                survey = Survey::of(repository, rules, tip)?;
            }
            survey.gaps.extend(coverage::gaps_among(&Branches::read(
                repository,
                "",
                rules,
                Timestamp::now(),
            )?)?);
            Ok((survey.gaps, survey.uncovered))
        };
        let (servers, mut uncovered) = gaps_in(&policy.rules)?;
        let mut its_own: Vec<Refusal> = Vec::new();
        if let Some(file) = &file {
            let both = gaps_in(file)?;
            its_own = both.0;
            uncovered.retain(|gap| both.1.contains(gap));
        }
        uncovered.retain(|_| file.is_some() || policy.rules.orders_work());
        tally.repositories += 1;
        for gap in servers {
            // One that names a folder is about what this repository has in it.
            match gap.facts.resource.as_ref().is_some_and(|about| about.as_str() == NAME) {
                true => tally.gaps.entry(gap.cause.clone()).or_insert((gap, 0)).1 += 1,
                false => its_own.push(gap),
            }
        }
        its_own.iter().chain(&uncovered).for_each(|gap| warn(gap.in_one_line()));
        Ok(())
    }
}

/// Whether a glob that is meant for people takes them in, and no entry says that this is so on purpose.
fn exempts_deploy_keys(policy: &Policy) -> bool {
    let any_key = format!("{DEPLOY_KEY}0");
    let is_meant = |glob: &NameGlob| glob.to_string().starts_with(DEPLOY_KEY);
    let mut exempting = policy.exempt_user.iter().filter(|glob| glob.matches(&any_key)).peekable();
    exempting.peek().is_some()
        && !exempting.any(is_meant)
        && !policy.agent_user.iter().any(|glob| glob.matches(&any_key))
}

/// The problem of a repository that has branches, but not the one that its HEAD names.
fn stray_head(
    name: &str,
    git_dir: &Path,
    branches: &Branches<'_>,
) -> anyhow::Result<Option<Problem>> {
    let refs = &branches.repository.refs;
    let (named, default) = (refs.named_by_head("")?, refs.default_branch("")?);
    let exists = default.as_ref().map(|name| refs.tip(name)).transpose()?.flatten().is_some();
    if exists && named == default {
        return Ok(None);
    }
    let likeliest =
        branches.trunks.iter().chain(branches.others()?).next().map(|branch| branch.name.as_str());
    let names = named
        .as_ref()
        .and_then(branch_name)
        .map_or("no branch".into(), |it| format!("{it}, which does not exist"));
    let so = match default.as_ref().and_then(branch_name).filter(|_| exists) {
        Some(stand_in) => {
            format!("so {stand_in} stands in as the default branch only until that changes")
        }
        None => format!("so no branch is the default one, and no {NAME} is read"),
    };
    let remedy = format!(
        "Set the default branch, on the forge or with: git --git-dir {} symbolic-ref HEAD {}",
        quoted(git_dir),
        quoted(likeliest.unwrap_or_default().as_ref())
    );
    Ok(Some(Problem::new(name, format!("its HEAD names {names}, {so}"), remedy)))
}

fn open(git_dir: &Path, git: &Path) -> anyhow::Result<Repository> {
    let config = gix::config::File::from_path_no_includes(
        git_dir.join("config"),
        gix::config::Source::Local,
    )?;
    let is_sha256 =
        config.string("extensions.objectFormat").is_some_and(|format| format == "sha256");
    let (hash, objects) =
        (if is_sha256 { HashKind::Sha256 } else { HashKind::Sha1 }, git_dir.join("objects"));
    let folders =
        ObjectFolders { quarantine: None, info: objects.join("info"), stored: vec![objects] };
    Ok(Repository::new(Refs::open(git_dir, hash, git), folders, hash))
}
