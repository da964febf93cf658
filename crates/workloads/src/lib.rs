//! Built-in workloads that mark their own windows.
//!
//! Each workload tells a [`Marker`] when a timed call starts, with the labels of its case, and when it
//! ends, with its results. Setting up and checking stay outside the windows.

mod arch;
mod blas;
mod cpus;
pub mod dgemm;
mod error;
pub mod known;
mod marker;
mod pages;
pub mod peaks;
pub mod pipe;
pub mod slices;
pub mod sum;
pub mod syscall;
mod team;

pub use cpus::Cpus;
pub use error::Error;
pub use marker::Marker;
pub use pages::Pages;
