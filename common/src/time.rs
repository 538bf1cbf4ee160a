//! Wall-clock time as it is stored and shown.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970. A number on the wire, and RFC 3339 in UTC for people.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The end of the year 9999, after which RFC 3339 has no spelling.
    const LAST: u64 = 253_402_300_799_999;

    /// By this machine's clock, which may be set back.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Reads what [`Display`](fmt::Display) writes.
    pub fn parse(text: &str) -> Option<Self> {
        humantime::parse_rfc3339(text).ok().map(Self::from)
    }

    /// The time `ms` later. It stops at the largest time, and does not overflow.
    #[must_use]
    pub fn plus_ms(self, ms: u64) -> Self {
        Self(self.0.saturating_add(ms))
    }

    /// Zero if `earlier` is in fact later.
    pub fn ms_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = UNIX_EPOCH + Duration::from_millis(self.0.min(Self::LAST));
        humantime::format_rfc3339_seconds(time).fmt(f)
    }
}

/// A duration in whole milliseconds, as the wire types take it. One too long to fit is `u64::MAX`.
pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// A span of time as a person would say it: `250ms`, `1m 30s`.
pub fn spoken(ms: u64) -> String {
    let rounded = if ms < 1000 { ms } else { ms - ms % 1000 };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}

/// The same, to a tenth of a second under a minute: `12.8s`. The status page spells it alike.
pub fn measured(ms: u64) -> String {
    let (seconds, minutes) = (ms / 1000, ms / 60_000);
    match seconds {
        0 => format!("{ms}ms"),
        1..60 => format!("{seconds}.{}s", ms % 1000 / 100),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        _ => format!("{}h {}m", minutes / 60, minutes % 60),
    }
}
