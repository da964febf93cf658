//! Discovers, claims, programs, reads, checks and restores counters.

pub mod files;
pub mod perf;
pub mod source;
