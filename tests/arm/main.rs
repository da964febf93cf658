//! hwtally on aarch64: its unit tests under an emulator, its packages, and both programs on a real kernel
//! whose PMU driver counts.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod counting;
mod cross;
mod daemon;
mod guest;
mod packages;
mod scopes;
mod sharing;
mod units;
