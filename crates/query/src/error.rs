//! Why a question about a recording has no answer.

use hwtally_model::{CpuList, Sequence, Tsc};
use hwtally_store::Recording;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] hwtally_store::Error),
    #[error("there is no window {name:?} in {recording}; `hwtally windows` lists them")]
    NoSuchWindow { name: String, recording: String },
    #[error("{0} holds no samples yet")]
    NoSamples(String),
    #[error("no sample in {0} is readable; `hwtally verify` lists the damage")]
    AllDamaged(String),
    #[error(
        "none of samples {from}..{to} is readable; they were never written, or `hwtally verify` lists them as damaged"
    )]
    Unreadable { from: Sequence, to: Sequence },
    #[error("samples {from}..{to} are not in the recording, which has {first}..{last}")]
    NoSuchSamples { from: Sequence, to: Sequence, first: Sequence, last: Sequence },
    #[error("no samples lie in that range of the TSC; the latest run has {first} to {last}")]
    NoSuchTsc { first: Tsc, last: Tsc },
    #[error("fewer than two samples were taken in that time, which is in UTC; widen --since and --until")]
    NoSuchTime,
    #[error("none of CPU {wanted} is in this scope; choose among {own}")]
    NoSuchCpus { wanted: CpuList, own: CpuList },
}

impl Error {
    /// For a recording that has no span.
    pub fn no_samples(recording: &Recording) -> Error {
        let path = recording.path().display().to_string();
        if recording.damage().is_empty() { Error::NoSamples(path) } else { Error::AllDamaged(path) }
    }
}
