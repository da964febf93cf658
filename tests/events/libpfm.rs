//! Core encodings against those of libpfm4, which has tables of its own.

use std::{fs, path::PathBuf, process::Command};

use hwtally_events::{Encoding, Extra, Model, Programmable};
use hwtally_model::Unit;
use hwtally_testkit::{Run, need, tier};
use tempfile::TempDir;

use crate::{
    catalog,
    perfmon::{in_files, published},
    programmable,
};

/// libpfm4 sets the enable and interrupt bits, since it encodes for sampling too.
const CONTROL_BITS: u64 = 1 << 22 | 1 << 20;

struct Libpfm {
    folder: TempDir,
    program: PathBuf,
}

impl Libpfm {
    fn build() -> Option<Libpfm> {
        let (compiler, folder) = (tier::program("cc")?, tempfile::tempdir().unwrap());
        tier::or_skip(fs::metadata("/usr/include/perfmon/pfmlib.h").ok(), "libpfm4-dev")?;
        let program = folder.path().join("encode");
        let source = folder.path().join("encode.c");
        fs::write(&source, include_str!("encode_with_libpfm.c")).unwrap();
        let flags = ["-Wall", "-Wextra", "-Werror", "-lpfm", "-o"];
        Command::new(compiler).arg(source).args(flags).arg(&program).succeeds();
        Some(Libpfm { folder, program })
    }

    /// The selector and extra register of each event that it knows.
    fn encode(&self, pmu: &str, names: &[String]) -> Vec<Option<(u64, u64)>> {
        let list = self.folder.path().join("names");
        fs::write(&list, names.join("\n")).unwrap();
        let output = Command::new(&self.program)
            .env("LIBPFM_FORCE_PMU", pmu)
            .stdin(fs::File::open(list).unwrap())
            .succeeds();
        let registers = |line: &str| {
            let mut codes = line.split_whitespace().map(|code| code.parse::<u64>().unwrap());
            Some((codes.next()? & !CONTROL_BITS, codes.next().unwrap_or(0)))
        };
        output.stdout.lines().map(registers).collect()
    }
}

fn registers(event: &Programmable) -> (u64, u64) {
    match event.extra {
        Extra::Offcore { value, .. } | Extra::Frontend(value) => (event.selector, value),
        _ => (event.selector, 0),
    }
}

/// Where libpfm4 4.13 differs from Intel's files, which we follow.
fn explanation(name: &str, (selector, extra): (u64, u64), theirs: (u64, u64)) -> Option<&'static str> {
    let with_umask = |umask: u64| (selector & !0xFF00 | umask << 8, 0);
    let (expected, cause) = match name {
        "UOPS_RETIRED.STALL_CYCLES" => {
            (with_umask(1), "it looks for idle cycles in all operations, not slots")
        }
        "UOPS_RETIRED.TOTAL_CYCLES" => ((0x0A83_01C2, 0), "it has another condition that is always true"),
        "MEM_LOAD_MISC_RETIRED.UC" => ((0x03_04C4, 0), "it has the code of branch events, C4 for D4"),
        "ARITH.IDIV_ACTIVE" | "ARITH.INT_DIVIDER_ACTIVE" => {
            ((selector & 0xFF_FFFF, 0), "it has no counter mask")
        }
        "EXE.AMX_BUSY" => ((selector, 2), "it takes code B7 for an offcore event, as on earlier cores"),
        "MEM_TRANS_RETIRED.STORE_SAMPLE" => (with_umask(3), "it adds the unit mask of load latency"),
        "INT_MISC.UNKNOWN_BRANCH_CYCLES" | "UOPS_RETIRED.MS" => {
            (with_umask(extra), "it puts the front-end register's value in the unit mask")
        }
        _ if name.starts_with("TOPDOWN.") => {
            ((selector & !0xFF, 0), "it has the code 0 of perf's pseudo-events")
        }
        _ => return None,
    };
    (theirs == expected).then_some(cause)
}

#[test]
fn each_difference_on_intel_is_explained() {
    let libpfm = need!(Libpfm::build());
    let mut unexplained = Vec::new();
    for ((_, catalog), pmu) in need!(published()).zip(["skx", "clx", "icx", "spr"]) {
        let events = in_files(catalog).filter_map(|entry| entry.event.ok());
        let events: Vec<_> = events
            .filter(|it| it.unit == Unit::Core && matches!(it.encoding, Encoding::Programmable(_)))
            .collect();
        let names: Vec<_> = events.iter().map(|event| event.name.replace('.', ":")).collect();
        let (mut equal, mut different) = (0, 0);
        for (event, theirs) in events.iter().zip(libpfm.encode(pmu, &names)) {
            let (ours, Some(theirs)) = (registers(&programmable(event)), theirs) else { continue };
            *(if ours == theirs { &mut equal } else { &mut different }) += 1;
            if ours != theirs && explanation(&event.name, ours, theirs).is_none() {
                unexplained.push(format!("{pmu} {}: {ours:x?} against {theirs:x?}", event.name));
            }
        }
        println!("{pmu}: {equal} equal, {different} different, of {}", events.len());
        assert!(equal > 200, "{pmu}: {equal}");
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
}

#[test]
fn amd_core_events_agree() {
    let libpfm = need!(Libpfm::build());
    let pairs = [
        ("EX_RET_INSTR", "RETIRED_INSTRUCTIONS"),
        ("LS_NOT_HALTED_CYC", "CYCLES_NOT_IN_HALT"),
        ("EX_RET_BRN", "RETIRED_BRANCH_INSTRUCTIONS"),
        ("EX_RET_BRN_MISP", "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED"),
        ("FP_RET_SSE_AVX_OPS.ALL", "RETIRED_SSE_AVX_FLOPS:ANY"),
    ];
    let pmus = ["amd64_fam17h_zen2", "amd64_fam19h_zen3", "amd64_fam19h_zen4"];
    for (model, pmu) in [Model::Zen2, Model::Zen3, Model::Zen4].into_iter().zip(pmus) {
        let ours =
            pairs.map(|(name, _)| Some(registers(&programmable(&catalog(model, None).event(name).unwrap()))));
        assert_eq!(libpfm.encode(pmu, &pairs.map(|(_, name)| name.to_owned())), ours, "{pmu}");
    }
}
