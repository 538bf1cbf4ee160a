//! Explores every order in which grants, pushes, merges and crashes can happen, within bounds.
//!
//! Each verdict comes from the real `fence-rules`, on real git objects. Git, the forge, the issuer
//! and the hook's storage are modelled. `docs/model.md` says what that proves.

mod claims;
mod commits;
mod hook;
mod issuer;
mod promises;
mod setup;
mod state;
mod steps;
mod workloads;

pub use claims::{confirm_guarantees, find_counterexamples};

/// Beyond this the search would not end.
pub const MOST_PUSHES: u8 = 5;

#[cfg(test)]
mod tests {
    #[test]
    fn each_guarantee_holds_where_it_is_claimed() {
        assert!(super::confirm_guarantees(2, None));
    }

    #[test]
    fn each_window_and_each_missing_safeguard_has_a_counterexample() {
        assert!(super::find_counterexamples(None));
    }
}
