//! Text is taken or refused as a profile, as rules for findings, as a DGEMM log and as each input file of
//! periodic-performance-counters.
#![no_main]

use std::fs;

use hwtally_interop::{dgemm_log, legacy::Inputs};
use hwtally_studies::findings::Rules;

const INPUTS: [&str; 5] =
    ["core_msr_control", "core_msr_perfevtsel", "cha_perfevtsel", "imc_perfevtsel", "pcu_perfevtsel"];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (hwtally_events::Profile::parse("mine", text.into()), dgemm_log::parse(text));
    let folder = tempfile::tempdir().unwrap();
    for (at, name) in INPUTS.iter().enumerate() {
        fs::write(
            folder.path().join(format!("{name}.input")),
            if text.len() % INPUTS.len() == at { text } else { "" },
        )
        .unwrap();
    }
    let _ = Inputs::read(folder.path(), &(0..8).collect());
    if text.contains("rule") {
        fs::write(folder.path().join("rules"), text).unwrap();
        let _ = Rules::builtin().with_file(&folder.path().join("rules"));
    }
});
