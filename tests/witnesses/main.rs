//! Simulated nodes served as files, so that programs and kernel paths that we did not write can judge them.
#![allow(clippy::unwrap_used)]

mod msr_safe;
mod pcm;
mod sysroot;
