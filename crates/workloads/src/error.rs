//! Why a workload could not run, or may not be believed.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options ask for something that makes no sense here.
    #[error("{0}")]
    Options(String),
    #[error("{0}")]
    Memory(String),
    #[error("cannot use {library} as a BLAS: {cause}; name a shared library that exports dgemm_")]
    Blas { library: String, cause: String },
    #[error("{0}, so its timings mean nothing")]
    WrongResult(String),
    #[error(transparent)]
    System(#[from] io::Error),
}
