//! The project's vocabulary as types. A value that exists has been validated and normalised, so
//! `==` is the right comparison.

#[macro_use]
mod macros;

mod holder;
mod malformed;
mod resource;
mod scope;
mod secret;
mod token;

pub use holder::Holder;
pub use malformed::Malformed;
pub use resource::Resource;
pub use scope::Scope;
pub use secret::{Proof, RequestId, random_hex};
pub use token::Token;
