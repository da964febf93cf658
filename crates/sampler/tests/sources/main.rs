//! The perf back end and the file sources, each read directly.
#![allow(clippy::unwrap_used)]

mod files;
mod live;
mod models;
mod rig;
mod sharing;
