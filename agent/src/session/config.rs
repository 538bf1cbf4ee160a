//! Which issuer, remote and scope a work tree uses: from the environment, then from git's config.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use fence_common::client::{self, Client, IssuerUrl};
use fence_common::limits::{GIT_SILENCE, OFFLINE_AFTER};
use fence_common::marks::file_name;
use fence_common::text::first_line;
use fence_common::{Refusal, Resource, Scope};
use serde::{Deserialize, Serialize};

use super::enrolment::Enrolment;
use super::home::Home;
use super::local_issuer::{LOCAL, LocalIssuer};
use crate::git::remote::{Laptop, Remote, THE_CLONE};
use crate::git::{WorkTree, short_name};

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Saved with a grant, so that a harness event needs neither git nor the agent's environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Issuer {
    pub url: IssuerUrl,
    pub key_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// Set for the local issuer, whose address changes with each start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<Home>,
}

impl Issuer {
    pub fn local(home: Home) -> Result<Self, Refusal> {
        // Nothing listens there. It is for a release that knows no local issuer.
        let url =
            "http://127.0.0.1:0".parse().map_err(|problem| Refusal::invalid("issuer", problem))?;
        Ok(Self { url, key_file: None, ca_file: None, proxy: None, local: Some(home) })
    }

    /// The local issuer is started if need be.
    pub fn client(&self, deadline: Duration) -> Result<Client, Refusal> {
        if let Some(issuer) = self.local.as_ref().map(LocalIssuer) {
            let (url, key_file) = (&issuer.url()?, Some(&*issuer.key_file()));
            return Client::new(client::Options { url, key_file, ca_file: None, deadline });
        }
        // The environment wins, so that a holder can follow an issuer that has moved.
        let moved: Option<IssuerUrl> = variable("FENCE_ISSUER").and_then(|url| url.parse().ok());
        let has_moved = moved.as_ref().is_some_and(|url| *url != self.url);
        let file = |name: &str, saved: &Option<PathBuf>| match variable(name) {
            Some(given) if has_moved => Some(PathBuf::from(given)),
            _ => saved.clone(),
        };
        let key_file = file("FENCE_KEY_FILE", &self.key_file);
        let ca_file = file("FENCE_CA_FILE", &self.ca_file);
        let options = client::Options {
            url: moved.as_ref().unwrap_or(&self.url),
            key_file: key_file.as_deref(),
            ca_file: ca_file.as_deref(),
            deadline,
        };
        match variable("FENCE_PROXY").as_ref().or(self.proxy.as_ref()) {
            Some(proxy) => Client::through_proxy(options, proxy),
            None => Client::new(options),
        }
    }
}

pub struct Config {
    entries: Vec<(String, String)>,
    tree: WorkTree,
    /// The one that grants are for. `None` in a repository that has no remote.
    pub remote: Option<String>,
    /// The one that `git push` would choose. On a laptop that may be a fork, and the other is its upstream.
    pub push_remote: Option<String>,
    silence: Option<Duration>,
    pub enrolment: Option<Enrolment>,
}

impl Config {
    pub fn read(tree: &WorkTree, remote: Option<&str>) -> Result<Self, Refusal> {
        let unreadable =
            |error: anyhow::Error| Refusal::invalid("git's settings", first_line(&error));
        let keys = r"^(fence|remote|branch|push|lfs)\.|^core\.hookspath$|^hook\..*\.event$";
        let listed =
            tree.lookup(&["config", "--null", "--get-regexp", keys]).map_err(unreadable)?;
        let (listed, branch) =
            (listed.unwrap_or_default(), tree.current_branch().map_err(unreadable)?);
        let entries = listed.split('\0').filter_map(|entry| entry.split_once('\n'));
        let entries = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let enrolment = Enrolment::of(tree)
            .map_err(|error| Refusal::invalid("git fence up", first_line(&error)))?;
        let mut config = Self {
            entries,
            tree: tree.clone(),
            remote: None,
            push_remote: None,
            silence: None,
            enrolment,
        };
        if let Some(given) = config.get("fence.timeout") {
            let problem = |_| Refusal::invalid("fence.timeout", "write it like 90s or 10m");
            config.silence = Some(humantime::parse_duration(&given).map_err(problem)?);
        }
        config.push_remote = config.default_remote(branch.as_ref().map_or("", Resource::as_str));
        let trunk = config.enrolment.as_ref().and_then(|enrolment| enrolment.trunk.as_ref());
        let of_the_trunk = trunk
            .and_then(|trunk| config.get(&format!("branch.{}.remote", short_name(trunk.as_str()))));
        config.remote = match remote {
            Some(name) if config.url_of(name).is_none() => {
                return Err(Refusal::invalid(
                    "remote",
                    "there is none of that name; `git remote` lists them",
                ));
            }
            Some(name) => Some(name.to_owned()),
            None => of_the_trunk
                .filter(|name| config.url_of(name).is_some())
                .or(config.push_remote.clone()),
        };
        Ok(config)
    }

    pub fn all(&self, key: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.entries.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.all(key).next_back().map(str::to_owned)
    }

    /// As `git push` chooses.
    fn default_remote(&self, branch: &str) -> Option<String> {
        let of_branch = |key: &str| self.get(&format!("branch.{}.{key}", short_name(branch)));
        let first = self
            .entries
            .iter()
            .find_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"));
        let candidates = [
            of_branch("pushremote"),
            self.get("remote.pushdefault"),
            of_branch("remote"),
            Some("origin".into()),
            first.map(str::to_owned),
        ];
        candidates.into_iter().flatten().find(|name| self.url_of(name).is_some())
    }

    /// The names of all remotes.
    pub fn remotes(&self) -> BTreeSet<&str> {
        self.entries
            .iter()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"))
            .collect()
    }

    /// A URL, or `local`.
    pub fn issuer_named(&self) -> Option<String> {
        variable("FENCE_ISSUER").or_else(|| self.get("fence.issuer"))
    }

    pub fn has_the_local_issuer(&self) -> bool {
        self.issuer_named().is_some_and(|name| name == LOCAL)
    }

    /// Whether local work counts, and work goes on offline.
    pub fn is_a_laptop(&self) -> bool {
        self.enrolment.is_some() || self.has_the_local_issuer()
    }

    fn laptop(&self) -> Option<Laptop> {
        let (enrolment, main) =
            (self.enrolment.as_ref(), self.tree.main_checkout().map(|main| main.top));
        self.is_a_laptop().then(|| Laptop {
            checkout: main
                .or(enrolment.map(|it| it.checkout.clone()))
                .unwrap_or_else(|| self.tree.top.clone()),
            rules: enrolment.and_then(|it| it.rules_file.as_ref()?.after.clone()),
            trunk: enrolment.and_then(|it| it.trunk.clone()),
        })
    }

    /// On a laptop with no remote, that is the clone itself. Elsewhere there is then none.
    pub fn open_remote(&self) -> Option<Remote<'_>> {
        let name = self.remote.as_deref().or(self.is_a_laptop().then_some(THE_CLONE));
        name.map(|name| self.remote_named(name))
    }

    /// The same, for a fetch that a laptop can do without, and so does not wait long for.
    pub fn remote_to_read(&self) -> Option<Remote<'_>> {
        let silence =
            self.silence.unwrap_or(if self.is_a_laptop() { OFFLINE_AFTER } else { GIT_SILENCE });
        self.open_remote().map(|remote| Remote { silence, ..remote })
    }

    pub fn remote_named(&self, name: &str) -> Remote<'_> {
        let refspecs = format!("remote.{name}.fetch");
        Remote {
            tree: &self.tree,
            name: name.to_owned(),
            destination: name.to_owned(),
            address: self.push_url(name).unwrap_or_else(|| name.to_owned()),
            settings: Vec::new(),
            silence: self.silence.unwrap_or(GIT_SILENCE),
            laptop: self.laptop(),
            has_pre_push_hook: self.tree.common_dir().join("hooks/pre-push").exists()
                || self
                    .entries
                    .iter()
                    .any(|(key, value)| key == "core.hookspath" || value == "pre-push"),
            is_fully_tracked: self.all(&refspecs).any(|refspec| refspec.contains("refs/heads/*:")),
        }
    }

    /// Where pushes go, if that is not where fetches come from.
    fn push_url(&self, remote: &str) -> Option<String> {
        self.get(&format!("remote.{remote}.pushurl"))
    }

    pub fn url_of(&self, remote: &str) -> Option<String> {
        self.push_url(remote).or_else(|| self.get(&format!("remote.{remote}.url")))
    }

    pub fn issuer(&self) -> Result<Issuer, Refusal> {
        let Some(url) = self.issuer_named() else {
            return Err(Refusal::invalid("issuer", "none is set")
                .with_remedy("Run `git config fence.issuer URL`, or set FENCE_ISSUER. On a laptop, run `git fence up`."));
        };
        if url == LOCAL {
            let enrolled = self.enrolment.as_ref().map(|enrolment| enrolment.home.clone());
            return Issuer::local(enrolled.map_or_else(Home::of_the_user, Ok)?);
        }
        let file = |name: &str, key: &str| {
            let configured =
                self.get(key).map(|path| match (path.strip_prefix("~/"), std::env::home_dir()) {
                    (Some(rest), Some(home)) => home.join(rest),
                    _ => self.tree.top.join(path),
                });
            variable(name).and_then(|path| std::path::absolute(path).ok()).or(configured)
        };
        Ok(Issuer {
            url: url.parse().map_err(|problem| Refusal::invalid("issuer", problem))?,
            key_file: file("FENCE_KEY_FILE", "fence.keyfile"),
            ca_file: file("FENCE_CA_FILE", "fence.cafile"),
            // A harness's hook must not inherit a proxy that exists only in the shell's sandbox.
            proxy: self.get("fence.proxy").filter(|proxy| !proxy.is_empty()),
            local: None,
        })
    }

    pub fn scope(&self) -> Result<Scope, Refusal> {
        let url = self.remote.as_deref().and_then(|remote| self.url_of(remote));
        let of_the_clone = || {
            let top =
                self.tree.main_checkout().map_or_else(|| self.tree.common_dir(), |main| main.top);
            let top = top.to_string_lossy();
            // The local issuer serves all of its user's clones, and two may have one name.
            let hash = file_name(&top)
                .rsplit('.')
                .next()
                .unwrap_or_default()
                .chars()
                .take(6)
                .collect::<String>();
            if self.has_the_local_issuer() {
                format!("{}-{hash}", scope_in(&top))
            } else {
                scope_in(&top).to_owned()
            }
        };
        let name = self
            .get("fence.scope")
            .or(url.map(|url| scope_in(&url).to_owned()))
            .unwrap_or_else(of_the_clone);
        name.parse().map_err(|problem| {
            Refusal::invalid("scope", problem).with_remedy("Run `git config fence.scope NAME`.")
        })
    }
}

/// The path on a forge, or the folder's name for a repository that is named by its place on a disk.
fn scope_in(url: &str) -> &str {
    let on_a_forge = match url.split_once("://") {
        Some(("file", _)) => None,
        Some((_, rest)) => rest.split_once('/').map(|(_, path)| path),
        None => url
            .split_once(':')
            .filter(|(host, path)| !host.contains('/') && !path.starts_with('/'))
            .map(|(_, path)| path),
    };
    on_a_forge.or_else(|| url.rsplit('/').find(|part| !matches!(*part, "" | ".git"))).unwrap_or(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scope_comes_from_any_form_of_url() {
        for (url, scope) in [
            ("https://me:secret@example.com/Acme/Shop.git", "acme/shop"),
            ("ssh://git@example.com:2222/acme/group/shop.git/", "acme/group/shop"),
            ("git@example.com:acme/shop.git", "acme/shop"),
            ("example.com:/srv/git/shop.git", "shop"),
            ("file:///srv/git/shop.git", "shop"),
            ("../a:b/shop/.git", "shop"),
        ] {
            assert_eq!(scope_in(url).parse::<Scope>().unwrap().as_str(), scope);
        }
    }
}
