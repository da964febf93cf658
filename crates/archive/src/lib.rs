//! The archive: a folder in which a site's nodes leave their jobs and hours. docs/archive.md has its layout.
//!
//! A node [`ship`]s files to the inbox. Whoever holds the lock then [`compact`]s them into each owner's packs and
//! the operators' [`Table`]s, from which [`fleet`] answers. Every step can be repeated, so a kill loses nothing.

mod compact;
mod files;
pub mod fleet;
mod layout;
pub mod packs;
mod rows;
mod schema;
mod settings;
mod ship;
mod table;
mod verify;

pub use compact::compact;
pub use layout::Archive;
use packs::Packs;
pub use rows::Summaries;
pub use schema::{Kind, units_of};
pub use settings::Settings;
pub use ship::{Shipped, ship};
pub use table::{Cell, Column, Row, Table};
pub use verify::Verification;
