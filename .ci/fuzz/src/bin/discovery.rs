//! An uncore discovery table has no more boxes than it has room for.
#![no_main]

use hwtally_hw::firmware::discovery::Table;

const RECORD_SIZE: usize = 24;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(table) = Table::parse(bytes) {
        assert!(table.boxes.len() < bytes.len() / RECORD_SIZE);
    }
});
