//! The database's fence. A database keeps one mark, for one resource, and a record of the versions
//! applied. One module for each server sits behind [`database::Database`].

mod applied;
mod claimed;
mod database;
mod drivers;
pub mod layout;
mod listing;
#[cfg(feature = "mysql")]
mod mysql;
pub mod other_tools;
pub mod plan;
#[cfg(feature = "postgres")]
mod postgres;
pub mod renumbering;
mod url;

pub use claimed::Claimed;
pub use database::Installation;
pub use drivers::{connect, install_sql};
pub use listing::listing;
pub use url::{Dialect, Url};
