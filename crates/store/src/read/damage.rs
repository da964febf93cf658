//! What a reader had to skip.

use std::{fmt, path::PathBuf};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    Empty,
    /// The file ends within a frame, or before its index.
    CutShort,
    BadChecksum,
    /// The checksum is right, but the content makes no sense.
    Malformed,
    NoHeader,
}

/// A stretch of a file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Damage {
    #[serde(serialize_with = "as_text")]
    pub file: PathBuf,
    pub offset: u64,
    pub bytes: u64,
    pub harm: Harm,
}

fn as_text<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Damage { file, offset, bytes, harm } = self;
        write!(f, "{}: ", file.display())?;
        match harm {
            Harm::Empty => write!(f, "the file is empty"),
            Harm::CutShort => write!(f, "the file is cut short after byte {offset}"),
            Harm::BadChecksum => write!(f, "{bytes} bytes at offset {offset} fail their checksum"),
            Harm::Malformed => write!(f, "{bytes} bytes at offset {offset} cannot be decoded"),
            Harm::NoHeader => write!(f, "no header is left, so its samples cannot be read"),
        }
    }
}
