//! Finds and reads GPUs: AMD's through amdgpu's files, and NVIDIA's through the program `hwtally-nvml`.
//!
//! A [`Finder`] lists them, and each [`Gpu`] gives [`Reading`]s. A read can hang, so the sampler polls them.

mod amdgpu;
mod finder;
mod gpu;
mod gpu_metrics;
mod helper;
mod kfd;
pub mod message;
mod nvidia;
mod reading;
mod users;

pub use finder::Finder;
pub use gpu::Gpu;
pub use gpu_metrics::GpuMetrics;
pub use nvidia::start_helper_early;
pub use reading::{Fault, Field, Process, Reading, throttle};
pub use users::{UserList, users};
