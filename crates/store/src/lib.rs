//! The recording format: a directory of segment files, each readable alone.
//!
//! - A file only grows, and is a run of checksummed frames. A reader skips what fails its check, and
//!   says so in a [`Damage`].
//! - Each file says which recording it belongs to and what came before it, so a missing or shortened file
//!   is damage too.
//! - A [`Writer`] appends to a *journal* as samples come. Beside it, it builds the same content
//!   compacted by column, which takes the journal's name in one rename when the segment ends.
//! - A compacted file also has *overviews* of its samples and an index of its windows, so that a question about
//!   a long time or one window reads little.
//! - When room runs short, old segments are *thinned*: summaries take the place of most samples.
//! - A [`Recording`] reads any form, while it is written, compacted, thinned or expired.
//!
//! `docs/format.md` gives the bytes.

mod block;
mod content;
mod doubt;
mod doubt_cursor;
mod error;
mod fraction;
mod frame;
mod header;
mod intervals;
mod names;
mod read;
mod shape;
mod sum;
mod summary;
mod tally;
mod upgrade;
mod varint;
mod window_index;
mod write;

pub use block::{decode_block, encode_block};
pub use content::{RecordingId, Span};
pub use doubt::Doubts;
pub use error::{Error, Result};
pub use fraction::Fraction;
pub use frame::Effort;
pub use intervals::{Hole, Interval, Intervals};
pub use names::spell_host;
pub use read::{Damage, DamageKind, Namesakes, Recording, Referee, RunSpan, Samples, Standing, Verification};
pub use sum::{Moment, Sum};
pub use tally::{Extras, Flags, Levels, Tally};
pub use write::{Options, Space, Writer};
