//! What a pusher and the hook say to each other through git.

/// The push option that carries the token: `git push -o fence=34`.
pub const TOKEN_OPTION: &str = "fence";
/// The push option that carries the token's proof.
pub const PROOF_OPTION: &str = "fence-proof";
/// Names a tip that the push means to throw away, under `--guard-history`.
pub const DISCARD_OPTION: &str = "fence-discard";
/// Names a tip that `git fence` has found to be safe to replace. It lifts the history rule and nothing
/// else, even where `fence-discard` names the same tip for the sake of an older hook. Such a hook
/// refuses any unknown option that starts with `fence`, so this one does not.
pub const REPLACES_OPTION: &str = "git-fence-replaces";
/// Has the hook print what it compares. It is spelt so for the same reason.
pub const EXPLAIN_OPTION: &str = "git-fence-explain";
/// The hook refuses every push beneath this ref as FENCED, to show that it is running.
pub const PROBE_REFS: &str = "refs/fence-probe/";
/// A line in the answer to a probe, if the hook would refuse no real push.
pub const PROBE_NOT_ENFORCED: &str =
    "Real pushes are not refused: `warn` is on, or the fence is off here.";
/// Starts the line in the answer to a probe that names the scope which the hook expects.
pub const PROBE_SCOPE: &str = "Scope: ";
/// What a push's receipt starts with, before the mode.
pub const RECEIPT: &str = "git-fence (";
