//! The words that must never reach a log or a message. Neither has a `Display`.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::malformed::Malformed;
use crate::limits::{REQUEST_ID_MIN_BYTES, SECRET_BYTES};

macro_rules! secret {
    ($(#[$doc:meta])* $name:ident, $what:literal, $lengths:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        parsed_from_string!($name);

        impl $name {
            /// A new secret of 128 bits from the kernel.
            pub fn random() -> io::Result<Self> {
                random_hex().map(Self)
            }

            /// The secret itself, for sending or hashing. It must not be logged or shown.
            pub fn expose(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Malformed;

            fn from_str(text: &str) -> Result<Self, Malformed> {
                checked(text, $what, $lengths).map(Self)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(concat!(stringify!($name), "(..)"))
            }
        }
    };
}

secret!(
    /// Handed out with a token. Refusals show the winning token, so a number alone proves nothing.
    Proof,
    "a proof is the text that came with the token",
    1..=SECRET_BYTES
);

secret!(
    /// Makes an acquire safe to repeat. Whoever knows it can fetch the grant and its proof.
    RequestId,
    "a request id is a random secret of at least 128 bits",
    REQUEST_ID_MIN_BYTES..=SECRET_BYTES
);

impl From<[u8; 16]> for Proof {
    fn from(bytes: [u8; 16]) -> Self {
        Self(hex::encode(bytes))
    }
}

/// 128 bits from the kernel, as 32 hexadecimal digits.
pub fn random_hex() -> io::Result<String> {
    let mut bytes = [0_u8; 16];
    // The system call itself: in a static program the `getrandom` crate reads /dev/urandom, which a
    // chroot lacks. A request this small is never cut short.
    #[cfg(target_os = "linux")]
    rustix::io::retry_on_intr(|| {
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
    })?;
    #[cfg(not(target_os = "linux"))]
    io::Read::read_exact(&mut std::fs::File::open("/dev/urandom")?, &mut bytes)?;
    Ok(hex::encode(bytes))
}

fn checked(text: &str, what: &str, lengths: RangeInclusive<usize>) -> Result<String, Malformed> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_+/=.".contains(&byte);
    if lengths.contains(&text.len()) && text.bytes().all(allowed) {
        return Ok(text.to_owned());
    }
    let (min, max) = lengths.into_inner();
    Err(Malformed::new(format!("{what}: {min} to {max} letters, digits or -_+/=.")))
}
