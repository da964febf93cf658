//! Why a question about a recording has no answer.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] hwtally_store::Error),
    #[error("there is no window {name:?} in {recording}; `hwtally windows` lists them")]
    NoSuchWindow { name: String, recording: String },
    #[error("{0} holds no samples yet")]
    NoSamples(String),
    #[error("samples {from}..{to} are not in the recording, which has {first}..{last}")]
    NoSuchSamples { from: u64, to: u64, first: u64, last: u64 },
    #[error("no samples lie in that range of the TSC; the latest run has {first} to {last}")]
    NoSuchTsc { first: u64, last: u64 },
}
