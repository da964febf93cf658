//! `perf_event_open`, behind a trait so that a scripted kernel can stand in.

pub trait Perf: Send + Sync {}

/// The running kernel.
pub struct Kernel;

impl Perf for Kernel {}
