//! What a CI service, or pre-commit, says of the work that it asks about.

use std::path::Path;

use fence_common::disk;
use fence_common::limits::HARNESS_INPUT_BYTES;
use serde_json::Value;

use crate::git::WorkTree;
use crate::session::config::variable;

/// The label by which a maintainer lets one request through.
const LABEL: &str = "git-fence-override";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// GitHub's, Gitea's or Forgejo's.
    Actions,
    Gitlab,
}

#[derive(Debug, Default)]
pub struct Job {
    pub service: Option<Service>,
    /// For a request from a fork, the addresses of the repository that it is bound for, and of the fork.
    pub fork: Option<(String, String)>,
    /// The branch that it is to be merged into.
    pub base: Option<String>,
    /// The branch that it is on, unless that is a fork's.
    pub branch: Option<String>,
    /// The commit at its head, and the ref from which that can be fetched.
    pub head: Option<String>,
    pub head_ref: Option<String>,
    /// Whether HEAD is what a merge queue has made of it, and if so what that stands on.
    pub is_queued: bool,
    pub onto: Option<String>,
    /// For a push, where its branch was before.
    pub before: Option<String>,
    /// The commit to judge in place of HEAD.
    pub revision: Option<String>,
    /// Whether the job is told the request's labels.
    pub has_labels: bool,
    /// Whether a maintainer has [let it through](Self::way_through).
    pub is_overridden: bool,
}

impl Job {
    /// A job's variables are about its own checkout. In any other repository there is no job.
    pub fn around(tree: &WorkTree) -> Self {
        let is_on = |name: &str| variable(name).is_some_and(|value| value == "true");
        let is_ours = |name: &str| {
            let folder = variable(name).and_then(|folder| Path::new(&folder).canonicalize().ok());
            folder.is_none_or(|folder| tree.top.starts_with(folder))
        };
        let job = if let Some(revision) = variable("PRE_COMMIT_TO_REF") {
            let branch =
                variable("PRE_COMMIT_REMOTE_BRANCH").filter(|name| name.starts_with("refs/heads/"));
            Self { revision: Some(revision), branch, ..Self::default() }
        } else if is_in_actions() && is_ours("GITHUB_WORKSPACE") {
            Self::of_actions()
        } else if is_on("GITLAB_CI") && is_ours("CI_PROJECT_DIR") {
            Self::of_gitlab()
        } else {
            return Self::default();
        };
        Self { is_overridden: job.is_overridden || is_on("FENCE_OVERRIDE"), ..job }
    }

    /// How a maintainer lets the work through.
    pub fn way_through(&self) -> &'static str {
        match self.has_labels {
            true => "the label git-fence-override",
            false => "running the job with the variable FENCE_OVERRIDE=true",
        }
    }

    fn of_actions() -> Self {
        let file = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::File::open(path).ok());
        let json = file.and_then(|file| disk::read_at_most(file, HARNESS_INPUT_BYTES).ok());
        let event: Value =
            json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let text = |pointer: &str| Some(event.pointer(pointer)?.as_str()?.to_owned());
        let (service, name) = (Some(Service::Actions), variable("GITHUB_REF").unwrap_or_default());
        if let Some(job) =
            Self::in_githubs_queue(&text("/merge_group/head_ref").unwrap_or(name.clone()))
        {
            let (base, onto) = (text("/merge_group/base_ref"), text("/merge_group/base_sha"));
            return Self {
                service,
                base: base.or(job.base.clone()),
                onto: onto.or(job.onto.clone()),
                ..job
            };
        }
        if let base @ Some(_) = text("/merge_group/base_ref") {
            return Self {
                service,
                base,
                is_queued: true,
                onto: text("/merge_group/base_sha"),
                ..Self::default()
            };
        }
        let Some(base) = text("/pull_request/base/ref").or_else(|| variable("GITHUB_BASE_REF"))
        else {
            return Self {
                service,
                before: text("/before"),
                branch: Some(name).filter(|name| name.starts_with("refs/heads/")),
                ..Self::default()
            };
        };
        let addresses = text("/pull_request/base/repo/clone_url")
            .zip(text("/pull_request/head/repo/clone_url"));
        let names = text("/pull_request/base/repo/full_name")
            .zip(text("/pull_request/head/repo/full_name"));
        let is_from_a_fork = addresses.iter().chain(&names).any(|(base, head)| base != head);
        let labels = event["pull_request"]["labels"].as_array().into_iter().flatten();
        Self {
            service,
            fork: addresses.filter(|_| is_from_a_fork),
            base: Some(base),
            branch: text("/pull_request/head/ref").filter(|_| !is_from_a_fork),
            head: text("/pull_request/head/sha"),
            head_ref: event["pull_request"]["number"]
                .as_u64()
                .map(|number| format!("refs/pull/{number}/head")),
            has_labels: true,
            is_overridden: labels.into_iter().any(|label| label["name"] == LABEL),
            ..Self::default()
        }
    }

    /// What a branch of GitHub's queue says by its name: `gh-readonly-queue/BASE/pr-NUMBER-ONTO`.
    pub fn in_githubs_queue(name: &str) -> Option<Self> {
        let (base, entry) =
            name.strip_prefix("refs/heads/gh-readonly-queue/")?.rsplit_once("/pr-")?;
        let (number, onto) = entry.split_once('-').unwrap_or((entry, ""));
        Some(Self {
            base: Some(base.to_owned()),
            head_ref: Some(format!("refs/pull/{}/head", number.parse::<u64>().ok()?)),
            is_queued: true,
            onto: Some(onto.to_owned()).filter(|onto| !onto.is_empty()),
            ..Self::default()
        })
    }

    fn of_gitlab() -> Self {
        let of_the_request = |name: &str| variable(&format!("CI_MERGE_REQUEST_{name}"));
        let named = || {
            Some(
                variable("FENCE_PROJECT_URL")?
                    .trim_end_matches('/')
                    .trim_end_matches(".git")
                    .to_owned(),
            )
        };
        // A branch's pipeline knows its requests only as `group/project!7,…`.
        let of_an_open_request = || {
            let requests = variable("CI_OPEN_MERGE_REQUESTS")?;
            Some(format!("{}/{}", variable("CI_SERVER_URL")?, requests.split_once('!')?.0))
        };
        let (target, source) = (
            of_the_request("PROJECT_URL").or_else(named).or_else(of_an_open_request),
            of_the_request("SOURCE_PROJECT_URL"),
        );
        let here = variable("CI_PROJECT_URL").or(source.clone());
        let is_from_a_fork =
            [&source, &here].iter().any(|it| it.is_some() && target.is_some() && **it != target);
        let address = |url: String| {
            if url.starts_with("http") && !url.ends_with(".git") { url + ".git" } else { url }
        };
        let is_queued = of_the_request("EVENT_TYPE").is_some_and(|event| event == "merge_train");
        Self {
            service: Some(Service::Gitlab),
            fork: target
                .zip(here)
                .filter(|(target, here)| target != here)
                .map(|(target, here)| (address(target), here)),
            base: of_the_request("TARGET_BRANCH_NAME"),
            branch: of_the_request("SOURCE_BRANCH_NAME")
                .or_else(|| variable("CI_COMMIT_BRANCH"))
                .filter(|_| !is_from_a_fork),
            head: of_the_request("SOURCE_BRANCH_SHA"),
            head_ref: of_the_request("IID")
                .map(|number| format!("refs/merge-requests/{number}/head")),
            is_queued,
            onto: of_the_request("TARGET_BRANCH_SHA"),
            before: variable("CI_COMMIT_BEFORE_SHA"),
            revision: None,
            has_labels: of_the_request("TARGET_BRANCH_NAME").is_some(),
            is_overridden: of_the_request("LABELS")
                .is_some_and(|labels| labels.split(',').any(|it| it == LABEL)),
        }
    }
}

pub fn is_in_actions() -> bool {
    ["GITHUB_ACTIONS", "GITEA_ACTIONS"]
        .iter()
        .any(|name| variable(name).is_some_and(|value| value == "true"))
}
