//! Who makes a push, as far as the rules care.

/// What the server and its settings say of the account behind a push.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pusher {
    /// It matches `agent-user`.
    pub is_agent: bool,
    /// It matches `exempt-user`.
    pub is_exempt: bool,
    /// The forge makes the write on its behalf, for a merge button, a web editor or an API call.
    /// None of those can carry a token.
    pub is_forge_made: bool,
}

impl Pusher {
    /// Whether it is held to tokens. An agent's account always is.
    pub fn needs_tokens(self) -> bool {
        self.is_agent || !(self.is_exempt || self.is_forge_made)
    }
}
