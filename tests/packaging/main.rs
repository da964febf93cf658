//! The units, man pages and packages, built from the programs under test.
#![allow(clippy::unwrap_used)]

mod manual;
mod packages;
mod units;
