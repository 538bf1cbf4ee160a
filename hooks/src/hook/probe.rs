//! The hook's self-test. Only a refused push proves that a hook runs, so anyone who may push can
//! ask for one:
//!
//! ```text
//! git push -o fence=1 origin :refs/fence-probe/test
//! ```
//!
//! The hook does what a real push needs, as the account that real pushes run as: it reads its
//! settings and key, writes a mark for token 2 in a scratch folder, reads it back, and judges the
//! push by it. The push is refused whatever happens, so it leaves nothing behind.

use std::path::{Path, PathBuf};

use fence_common::limits::{CHECK_DEADLINE, MARKS_LOCK_WAIT};
use fence_common::marks::{Error, Mark, Marks};
use fence_common::wire::{PROBE_NOT_ENFORCED, PROBE_REFS, PROBE_SCOPE};
use fence_common::{Code, Refusal, Timestamp, Token, disk, words};
use fence_rules::tokens::{self, Claim, Write};

use super::input::Input;
use super::invocation::Invocation;
use super::note::hashed;
use super::{handoff, options, push};
use crate::settings::MarksMode;
use crate::slots::stub::Slot;
use crate::state::State;

/// Set by the installer on a ref update of its own, to see that the second hook runs too.
pub const LAST_HOOK_PROBE: &str = "FENCE_PROVE_TRANSACTION_HOOK";
/// A line in the answer to a probe for which a [`flag_file`] is in this installation's state.
pub const PROBE_EXPECTED: &str = "This installation expected the probe.";

/// What the installer creates before it pushes to `refs/fence-probe/<id>` through the server. The
/// answer then tells this installation from any other that the URL may lead to.
pub fn flag_file(state: &State, id: &str) -> PathBuf {
    state.notes_folder().join(format!("{}.probe", hashed(id)))
}

pub fn answer_last_hook() -> Result<(), Refusal> {
    if std::env::var_os(LAST_HOOK_PROBE).is_some() {
        return Err(Refusal::new(Code::Fenced, "the second hook is running"));
    }
    Ok(())
}

/// Returns at once unless the push is a probe.
pub fn answer(invocation: &Invocation<'_>, input: &Input) -> Result<(), Refusal> {
    let mut names = input.updates.iter().map(|update| &update.name);
    let Some(name) = names.find(|name| name.as_str().starts_with(PROBE_REFS)) else {
        return Ok(());
    };
    let Some(settings) = push::load_settings(invocation)? else { return Ok(()) };
    // The installer's push does not come through the forge, and names no repository.
    let repository =
        invocation.stub.forge.identify(&invocation.git_dir).map(|who| who.repository.name);
    let policy = repository
        .as_ref()
        .map_or_else(|| settings.default_policy(), |name| settings.policy_for(name));
    policy.client(CHECK_DEADLINE)?;
    if repository.is_some() && policy.enabled {
        invocation.require_lasting_marks(&policy)?;
        if policy.marks == MarksMode::File
            && Slot::last_on(invocation.stub.forge) == Slot::Transaction
        {
            handoff::require_transaction_hook(invocation)?;
        }
    }
    let planted = Mark::new(name.clone(), Token::new(2).unwrap_or(Token::MAX), Timestamp::now());
    let mut write = Write::new(name.clone(), true);
    write.mark = match policy.marks {
        MarksMode::File => through_the_disk(&invocation.state, planted)?,
        MarksMode::None => Some(planted),
    };
    let claim = options::from_environment()?.token.map(Claim::unchecked);
    tokens::judge(&[write], claim.as_ref()).map_err(|mut refusal| {
        if policy.issuer.is_some()
            && let Some(scope) = policy.scope.or_else(|| repository?.parse().ok())
        {
            refusal.details.push(format!("{PROBE_SCOPE}{scope}"));
        }
        if policy.warn || !policy.enabled {
            refusal.details.push(PROBE_NOT_ENFORCED.to_owned());
        }
        if flag_file(&invocation.state, name.as_str().trim_start_matches(PROBE_REFS)).exists() {
            refusal.details.push(PROBE_EXPECTED.to_owned());
        }
        refusal
    })?;
    Err(Refusal::invalid(name.as_str(), "this name is kept for the fence's self-test"))
}

fn through_the_disk(state: &State, mark: Mark) -> Result<Option<Mark>, Error> {
    let real = Marks::open(&state.marks_root())?;
    rustix::fs::access(real.folder(), rustix::fs::Access::WRITE_OK)
        .map_err(|errno| Error::io("write in", real.folder())(errno.into()))?;
    let notes = state.notes_folder();
    let name = disk::create_folder(&notes).and_then(|()| words::random_hex());
    let scratch = notes.join(name.map_err(Error::io("create", &notes))?);
    let round_trip = |folder: &Path| {
        let marks = Marks::create(folder)?;
        marks.lock(MARKS_LOCK_WAIT)?.put(std::slice::from_ref(&mark))?;
        marks.get(&mark.resource)
    };
    let result = round_trip(&scratch);
    let _ = std::fs::remove_dir_all(&scratch);
    result
}
