//! `mapfile.csv`, which says where the files of each CPU are.

use std::path::{Path, PathBuf};

use hwtally_model::CpuIdentity;
use regex_lite::RegexBuilder;
use serde::Deserialize;

const EVENT_LISTS: [&str; 4] = ["core", "hybridcore", "uncore", "uncore experimental"];
/// Far more than the pattern of any CPU needs.
const MAX_PATTERN_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct MapRow {
    /// A pattern such as `GenuineIntel-6-55-[01234]`, in which the stepping may be left out, or else an Arm MIDR.
    cpu: String,
    _version: String,
    /// One of Intel's files, or one of perf's folders.
    file: String,
    kind: String,
}

/// The map of perf's Arm files has no heading. In any other, that is a row for no CPU.
pub(super) fn parse(text: &str) -> csv::Result<Vec<MapRow>> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    reader.from_reader(text.trim().as_bytes()).deserialize().collect()
}

impl MapRow {
    pub fn is_for(&self, CpuIdentity { vendor, family, model, stepping, .. }: &CpuIdentity) -> bool {
        let mut pattern = RegexBuilder::new(&format!("^(?:{})(?:-[0-9A-F]+)?$", self.cpu));
        let pattern = pattern.case_insensitive(true).size_limit(MAX_PATTERN_BYTES).build();
        pattern.is_ok_and(|pattern| pattern.is_match(&format!("{vendor}-{family}-{model:X}-{stepping:X}")))
    }

    /// Revisions of an Arm core share their files.
    pub fn is_for_arm(&self, cpu: &CpuIdentity) -> bool {
        let part = |midr: u64| (midr >> 24 & 0xFF, midr >> 4 & 0xFFF);
        crate::parse_number(&self.cpu).is_some_and(|midr| part(midr) == (cpu.family.into(), cpu.model.into()))
    }

    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(self.file.trim_start_matches('/'))
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind)
    }

    pub fn lists_events(&self) -> bool {
        EVENT_LISTS.iter().any(|kind| self.is(kind))
    }
}
