//! What is left of a holder's plan when it acquires again after FENCED. A plan that is called void
//! for no reason teaches an agent to pass over the word, so it is said only where it may be true.

use serde::Serialize;

use crate::git::outlook::never_had;
use crate::review::Review;
use crate::review::record::name_of;
use crate::session::holding::{Fenced, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    NothingChanged,
    OtherFilesChanged,
    /// The holder's files changed, or something may have that git does not show.
    PlanIsVoid,
}

impl Outcome {
    pub fn advice(self) -> &'static str {
        match self {
            Self::NothingChanged => {
                "Nothing that you held has changed on the remote. Your plan still stands."
            }
            Self::OtherFilesChanged => {
                "The remote has commits on your branch that you lack, but none in your files. Your \
                 plan still stands, unless they already meet your goal. Take them in before you push."
            }
            Self::PlanIsVoid => {
                "Your earlier plan is void. If what is shown above already meets your goal, \
                 release and stop."
            }
        }
    }
}

/// It must be called before the present state is recorded as shown.
pub fn judge(review: &Review<'_>, fenced: &Fenced) -> Outcome {
    // A winner in this very work tree can have changed its files without pushing.
    let winner = fenced.refusal.facts.holder.as_ref();
    let shares_the_tree = winner.is_some_and(|winner| {
        Store::of(&review.session.tree, winner).exists()
            || review.record.sights.iter().any(|sight| sight.holder == name_of(winner))
    });
    if !fenced.may_be_harmless || shares_the_tree {
        return Outcome::PlanIsVoid;
    }
    compare(review, fenced).unwrap_or(Outcome::PlanIsVoid)
}

fn compare(review: &Review<'_>, fenced: &Fenced) -> anyhow::Result<Outcome> {
    let (tree, branches) = (&review.session.tree, review.branches);
    for path in fenced.resources.iter().filter(|resource| !resource.is_ref()) {
        if !review.session.is_in_the_tree(path)
            || !review.are_as_shown(std::slice::from_ref(path))?
        {
            return Ok(Outcome::PlanIsVoid);
        }
    }
    let (mut outcome, shown) = (Outcome::NothingChanged, review.tips_shown()?);
    let all = branches.trunks.iter().chain(branches.others()?);
    for branch in all.filter(|branch| fenced.resources.iter().any(|held| held.covers(&branch.name)))
    {
        let mut news = branches.repository.commits_beyond(shown.clone(), branch.tip)?;
        news.retain(|commit| review.journal.place(*commit).is_none());
        // The holder may never have taken in what the branch had when it acquired.
        news.extend(never_had(tree, branches, &branch.name)?);
        let files =
            &branches.own_files(tree.commit_id(branch.name.as_str())?)? | &tree.uncommitted()?;
        for commit in news {
            if !branches.files_of(commit)?.is_disjoint(&files) {
                return Ok(Outcome::PlanIsVoid);
            }
            outcome = Outcome::OtherFilesChanged;
        }
    }
    Ok(outcome)
}
