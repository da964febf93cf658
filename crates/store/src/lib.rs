//! The recording format: a directory of segment files, each readable alone.
//!
//! - A file only grows, and is a run of checksummed frames. A reader skips what fails its check, and
//!   says so in a [`Damage`].
//! - A [`Writer`] appends to a *journal* as samples come. Beside it, it builds the same content
//!   compacted by column, which takes the journal's name in one rename when the segment ends.
//! - A [`Recording`] reads either form, while it is written, compacted or expired.
//!
//! `docs/format.md` gives the bytes.

mod block;
mod error;
mod frame;
mod names;
mod read;
mod write;

pub use block::{decode_block, encode_block};
pub use error::{Error, Result};
pub use frame::Span;
pub use names::spell_host;
pub use read::{Damage, Harm, Recording, Run, Samples, Verdict};
pub use write::{Options, Writer};
