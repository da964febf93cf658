//! The only door to the machine.
//!
//! Everything above this crate sees a [`Machine`]: files by path, devices read by offset, mapped
//! physical memory, CPUID, the TSC and perf events. [`Host`] is the real one, or a sysroot; the
//! simulator is another.

pub mod arch;
pub mod cgroup;
pub mod children;
pub mod clock;
pub mod environment;
pub mod firmware;
mod host;
pub mod identity;
mod machine;
mod mapping;
pub mod midr;
pub mod msr;
pub mod pci;
mod pci_address;
pub mod peer;
pub mod perf;
mod shape;
pub mod space;
pub mod topology;
pub mod unseen;

pub use host::Host;
pub use machine::{Access, Device, Machine, Mapping, MsrOperation, Origin};
