//! The steps of an install, which a dry run only lists.

use anyhow::Context;

/// What an install has done, or on a dry run would do.
#[derive(Debug)]
pub struct Changes {
    pub is_dry_run: bool,
    pub made: Vec<String>,
}

impl Changes {
    /// `description` is in the imperative: "turn push options on".
    pub fn make(
        &mut self,
        description: impl Into<String>,
        action: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let description: String = description.into();
        if !self.is_dry_run {
            action().with_context(|| format!("cannot {description}"))?;
        }
        self.made.push(description);
        Ok(())
    }
}
