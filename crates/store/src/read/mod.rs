//! Reading a recording.

mod damage;
mod folder;
mod index;
mod medium;
mod named;
mod namesakes;
mod open_segment;
mod overviews;
mod recording;
mod samples;
mod segment;
mod trust;
mod verify;
mod windows;

pub use damage::{Damage, DamageKind};
pub use namesakes::{Namesakes, Referee, Standing};
pub(crate) use open_segment::{Cache, DecodedBlock, OpenSegment, locked};
pub(crate) use recording::bounds;
pub use recording::{Recording, RunSpan};
pub use samples::Samples;
pub(crate) use segment::Segment;
pub use verify::Verification;
