//! The kinds of server, and the safeguards that can be taken out of them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    /// A bare repository, Gitea, Forgejo or gitolite. Marks rise in the reference-transaction hook,
    /// while git holds the ref's lock.
    Git,
    /// Marks rise in Gitaly's update hook, just before git locks the ref.
    GitLab,
    /// The same, where the ref can move away and back between that hook and the lock.
    GitLabWithAReturningRef,
    /// The same again, where an update can also stall after that hook for longer than others wait for it.
    GitLabWithALongStall,
    /// The same again, with a further hook that compares while git holds the ref's lock.
    GitLabWithALockHook,
    /// A GitLab project that has no update hook, so that marks rise in pre-receive.
    GitLabWithPreReceiveAlone,
    /// Gitaly Cluster or GitHub Enterprise Server.
    WithoutMarks,
}

impl Server {
    /// Whether a second hook runs for each ref, after the forge has agreed to the push.
    pub fn has_a_last_hook(self) -> bool {
        !matches!(self, Self::GitLabWithPreReceiveAlone | Self::WithoutMarks)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// The issuer syncs its store before it answers.
    SyncedGrants,
    /// The issuer makes an acquire wait for a live grant that it overlaps.
    Leases,
    /// The last hook compares the token with the marks again.
    SecondComparison,
    /// A higher token waits for a lower one that has passed the last hook and not yet landed.
    Flights,
    /// Marks are synced before the ref moves.
    SyncedMarks,
    /// Git moves a ref only from the tip that the push names.
    OldTipCompared,
    /// No update passes on the strength of another in the same push.
    NoTrustInTheRestOfThePush,
    /// A trunk lets commits go only if one that comes before it has them.
    TrunksInOrder,
    /// `guard-history`.
    HistoryRule,
    /// `guard-numbers` and `guard-serial`.
    OrderRules,
    /// Those two also judge the forge's merges.
    MergesJudged,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub server: Server,
    /// Whether the hook asks the issuer.
    pub is_connected: bool,
    pub without: Option<Safeguard>,
}

impl Setup {
    pub fn has(self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }
}
