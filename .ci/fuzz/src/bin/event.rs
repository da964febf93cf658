//! The argument of `-e` is resolved or refused, on each kind of processor.
#![no_main]

use hwtally_events::{Request, select};
use hwtally_model::CpuIdentity;

const PROCESSORS: [(&str, u32, u32); 4] =
    [("GenuineIntel", 6, 0x55), ("GenuineIntel", 6, 0x8F), ("AuthenticAMD", 0x19, 0x11), ("unknown", 0, 0)];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (vendor, family, model) = PROCESSORS[text.len() % PROCESSORS.len()];
    let cpu = CpuIdentity { vendor: vendor.to_owned(), family, model, ..CpuIdentity::default() };
    let request = Request { events: vec![text.to_owned()], ..Request::default() };
    if let Err(error) = select(&request, &cpu, &[]) {
        assert!(!error.to_string().is_empty());
    }
});
