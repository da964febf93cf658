//! `hwtallyd` as a service: its socket, its limits, and what it keeps through faults.
#![allow(clippy::unwrap_used)]

mod close_ups;
mod crashes;
mod daemon;
mod disk;
mod expiry;
mod floods;
mod guest;
mod jobs;
mod late;
mod lifecycle;
mod marks;
mod pause;
mod privilege;
mod reload;
mod timing;
