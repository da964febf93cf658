//! Why runs cannot be read.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Analysis(#[from] hwtally_query::Error),
    #[error(transparent)]
    Store(#[from] hwtally_store::Error),
    #[error("cannot read {}: {cause}", path.display())]
    Log { path: PathBuf, cause: String },
    #[error("{} is neither a hwtally recording nor a DGEMM log, and holds none", .0.display())]
    Unknown(PathBuf),
    #[error("there are no windows; make some with `hwtally run --repeat N --output DIR` or `hwtally mark`")]
    NoWindows,
    #[error("no window has {wanted}; the windows are named {names}")]
    NoMatch { wanted: String, names: String },
    #[error(
        "nothing was counted on socket {0}; leave out --only-socket, or pick one that `hwtally report` shows"
    )]
    NoSuchSocket(u32),
    #[error("no metric of these runs matches {0:?}; `hwtally report` lists them, and * stands for any text")]
    NoSuchMetric(String),
    #[error(
        "the TSC values in {} fit recordings of {hosts}; put the host's name in the log's path, or give one recording",
        log.display()
    )]
    Ambiguous { log: PathBuf, hosts: String },
    #[error("several users have marked {0:?}, some only inside their jobs; pick one with --label user=NAME")]
    SharedName(String),
}
