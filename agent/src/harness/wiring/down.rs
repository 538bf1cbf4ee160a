//! `git fence down`: takes out what `up` has made in a clone and, after the last clone, in the home folder.

use std::path::{Path, PathBuf};

use anyhow::Context;
use fence_common::limits::AGENT_DEADLINE;
use fence_common::{Code, Token};
use fence_rules::file::NAME;
use serde_json::json;

use super::changes::{Changes, remove_if_empty, save, text_of};
use super::copies;
use super::wired::Wired;
use crate::git::WorkTree;
use crate::ops::carry::agent;
use crate::ops::report::{self, Report};
use crate::session::config::{Config, Issuer};
use crate::session::enrolment::Enrolment;
use crate::session::holding::{Store, shared_folder, state_folder};
use crate::session::home::Home;
use crate::session::local_issuer::{LOCAL, LocalIssuer};
use crate::session::orphans;

#[derive(Default)]
struct Down {
    changed: Vec<PathBuf>,
    /// Sentences on what stays on purpose, and on what could not be taken out.
    kept: Vec<String>,
    failed: Vec<String>,
}

/// `tree` is `None` outside a clone, as after the last one has been deleted.
pub fn run(tree: Option<&WorkTree>) -> anyhow::Result<Report> {
    let (enrolment, mut down) = (tree.map(Enrolment::of).transpose()?.flatten(), Down::default());
    if let Some((tree, enrolment)) = tree.zip(enrolment.as_ref()) {
        down.in_the_clone(tree, enrolment)?;
    }
    let home = enrolment.map_or_else(Home::of_the_user, |enrolment| Ok(enrolment.home))?;
    if Wired::path(&home).exists() {
        down.at_home(&home)?;
    }
    let Down { changed, kept, failed } = down;
    let changed = Vec::from_iter(changed.iter().map(|path| path.to_string_lossy()));
    let mut lines = vec![
        if changed.is_empty() { "Nothing to take out." } else { "Put back or removed:" }.to_owned(),
    ];
    lines.extend(
        changed.iter().map(|path| format!("  {path}")).chain(kept.clone()).chain(failed.clone()),
    );
    let exit_code = if failed.is_empty() { 0 } else { Code::Invalid.exit_code() };
    Ok(Report {
        json: json!({"changed": changed, "kept": kept, "failed": failed}),
        lines,
        exit_code,
    })
}

impl Down {
    fn remove(&mut self, path: &Path) -> anyhow::Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        let removed =
            if found.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
        self.changed.push(path.to_owned());
        removed.with_context(|| format!("cannot remove {}", path.display()))
    }

    fn put_back(&mut self, path: &Path, text: Option<&str>) -> anyhow::Result<()> {
        if text_of(path)?.as_deref() != text {
            save(path, text.map(str::as_bytes))?;
            self.changed.push(path.to_owned());
        }
        Ok(())
    }

    /// The enrolment goes last, so that a run that fails can be repeated.
    fn in_the_clone(&mut self, tree: &WorkTree, enrolment: &Enrolment) -> anyhow::Result<()> {
        let checkout = tree.main_checkout().or_else(|| WorkTree::around(&enrolment.checkout));
        if let Some((checkout, rewrite)) = checkout.zip(enrolment.rules_file.as_ref()) {
            let path = checkout.top.join(NAME);
            if text_of(&path)? == rewrite.after && !checkout.status(&[NAME.into()])?.is_empty() {
                self.put_back(&path, rewrite.before.as_deref())?;
            } else if path.exists() {
                self.kept.push(format!("{NAME} stays, since it has been committed or edited."));
            }
        }
        let config = Config::read(tree, None)?;
        if !(enrolment.has_set_the_issuer
            && config.get("fence.issuer").is_some_and(|name| name == LOCAL))
        {
            // The rest is in use with the team's issuer.
            for name in agent::FILES {
                self.remove(&shared_folder(tree).join(name))?;
            }
            self.remove(&Enrolment::path(tree))?;
            let _ = std::fs::remove_dir(shared_folder(tree));
            return Ok(());
        }
        orphans::release(tree, AGENT_DEADLINE);
        let trees = tree.siblings();
        for held in trees.iter().flat_map(Store::all).filter_map(|store| store.read().ok()?.grant) {
            // If this fails, it lapses.
            let _ = held.release_at_once(AGENT_DEADLINE);
        }
        let refs = tree.output(&["for-each-ref", "--format=delete %(refname)", "refs/fence"])?;
        if !refs.is_empty() {
            tree.output_for(&["update-ref", "--no-deref", "--stdin"], &(refs + "\n"))?;
        }
        tree.output(&["config", "--unset", "fence.issuer"])?;
        self.changed.push(tree.common_dir().join("config"));
        for other in &trees {
            self.remove(&other.git_dir.join("fence-no-push-options"))?;
            self.remove(&state_folder(other))?;
        }
        self.remove(&shared_folder(tree))
    }

    fn at_home(&mut self, home: &Home) -> anyhow::Result<()> {
        let _lock = Wired::lock(home)?;
        let mut wired = Wired::of(home)?;
        wired.forget_the_gone();
        if let Some(other) = wired.clones.first() {
            self.kept.push(format!(
                "Your harnesses stay wired for other clones, such as {}.",
                other.display()
            ));
            return wired.save(home, &mut Changes::default());
        }
        for file in std::mem::take(&mut wired.files) {
            if let Err(error) =
                file.without_ours(home).and_then(|text| self.put_back(&file.path, text.as_deref()))
            {
                let cause = report::describe(&error).replace('\n', " ");
                self.failed.push(format!(
                    "{cause} It was left as it is. Mend it, and run `git fence down` again."
                ));
                wired.files.push(file);
            }
        }
        if !wired.files.is_empty() {
            // Its hooks still name our program, which does nothing now.
            return wired.save(home, &mut Changes::default());
        }
        let issuer = LocalIssuer(home);
        let is_unused = || {
            let page = Issuer::local(home.clone())?
                .client(AGENT_DEADLINE)?
                .events_before(None, Token::MAX.get())?;
            anyhow::Ok(page.events.is_empty())
        };
        let stays = issuer.folder().exists() && !is_unused().unwrap_or(false);
        issuer.stop()?;
        if stays {
            let folder = issuer.folder();
            self.kept.push(format!(
                "{} stays, so that tokens go on rising. You may delete it.",
                folder.display()
            ));
        } else {
            self.remove(&issuer.folder())?;
        }
        self.remove(&home.git_settings())?;
        if copies::are_kept_for_setup(home) {
            self.kept.push(format!(
                "{} stays, for the hooks of `git fence setup`. Without those, you may delete it.",
                home.path("bin").display()
            ));
        } else {
            self.remove(&home.path("bin"))?;
        }
        self.remove(&Wired::path(home))?;
        self.kept
            .push("Restart any agent that is running, since it may still call our hooks.".into());
        remove_if_empty(wired.folders.into_iter().collect());
        Ok(())
    }
}
