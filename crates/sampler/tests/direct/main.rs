//! The direct back end on simulated nodes, under the faults that real ones meet.

mod arithmetic;
mod cost;
mod node;
mod rig;
mod rotation;
mod sharing;
mod start;
