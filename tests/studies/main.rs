//! `hwtally ensemble`, `hwtally compare` and the Spark job.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod cluster;
mod compare;
mod drift;
mod ensemble;
mod live;
mod logs;
mod method;
mod node;
mod scipy;
mod spark;
