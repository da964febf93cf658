//! The kernels that each architecture has its own instructions for. Both modules offer the same functions.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
#[cfg(target_arch = "aarch64")]
mod sve;
mod tiled;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
pub use self::portable::Line;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;
