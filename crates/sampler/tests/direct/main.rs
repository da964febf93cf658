//! The direct back end on simulated nodes, under the faults that real ones meet.
#![allow(clippy::unwrap_used)]

mod arithmetic;
mod cost;
mod node;
mod rig;
mod rotation;
mod sharing;
mod start;
