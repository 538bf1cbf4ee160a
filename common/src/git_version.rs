//! Which versions of git will do.

use std::fmt;

/// A major and a minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GitVersion(pub u32, pub u32);

impl GitVersion {
    /// The first that takes settings from the environment. An older one would drop the token.
    pub const OLDEST_CLIENT: Self = Self(2, 31);
    /// The first that has the reference-transaction hook. An older one would raise no mark.
    pub const OLDEST_SERVER: Self = Self(2, 28);

    /// The first in which an empty `pushurl` clears those before it.
    pub const CLEARS_URLS: Self = Self(2, 46);
    /// The first that runs hooks which its settings name.
    pub const HAS_HOOKS_IN_SETTINGS: Self = Self(2, 54);

    /// Reads what `git version` prints.
    pub fn in_output(output: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(output);
        let mut numbers = text.split([' ', '.', '\n']).filter_map(|word| word.parse().ok());
        Some(Self(numbers.next()?, numbers.next()?))
    }
}

impl fmt::Display for GitVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_spelling_is_read() {
        for said in
            ["git version 2.39.5 (Apple Git-154)\n", "git version 2.39.GIT", "git version 2.39\n"]
        {
            assert_eq!(GitVersion::in_output(said.as_bytes()), Some(GitVersion(2, 39)));
        }
        assert!(GitVersion(2, 9) < GitVersion::OLDEST_SERVER);
    }
}
