//! `report`, `windows`, `verify` and `export`, on recordings whose right answers are known.
#![allow(clippy::unwrap_used)]

mod commands;
mod exports;
mod quality;
mod script;
mod windows;
