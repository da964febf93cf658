//! Other tools' files, in and out.

pub mod cluster_cockpit;
pub mod dgemm_log;
pub mod legacy;
