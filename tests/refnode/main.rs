//! Real Xeon counts through the real register path, on a node that we did not write.
#![allow(clippy::unwrap_used)]

mod published;
mod recorded;
mod scenarios;
mod takeover;
