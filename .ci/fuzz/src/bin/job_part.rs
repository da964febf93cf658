//! A node's part of a job, as an archive holds it, is refused or gives a report.
#![no_main]

use std::sync::LazyLock;

use hwtally_studies::{
    findings::Rules,
    job::{JobPart, JobReport},
};

static RULES: LazyLock<Rules> = LazyLock::new(Rules::builtin);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (Ok(one), Ok(mut other)) = (JobPart::read(bytes), JobPart::read(bytes)) else { return };
    other.host.push('2');
    serde_json::to_string(&JobReport::of(vec![one, other], &RULES)).unwrap();
});
