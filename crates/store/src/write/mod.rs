//! Writing a recording.

mod current;
mod directory;
mod file;
mod keeper;
mod options;
mod overview;
mod pending;
mod recover;
mod retention;
mod room;
mod space;
mod tail;
mod thin;
mod writer;

pub use options::Options;
pub use space::Space;
pub use writer::Writer;
