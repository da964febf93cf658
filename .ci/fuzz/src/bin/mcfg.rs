//! An ACPI MCFG table gives only aligned, possible addresses.
#![no_main]

use hwtally_hw::{firmware::ecam::Ecam, pci::Address};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &[u8])| {
    let (segment, bus, entries) = input;
    let _ = Ecam::from_mcfg(entries);
    // Behind a sound header, so that the entries are reached.
    let mut table = [b"MCFG", &(44 + entries.len() as u32).to_le_bytes(), &[0; 36][..], entries].concat();
    table[9] = table.iter().fold(0, |sum: u8, &byte| sum.wrapping_sub(byte));
    let address = Address { segment: segment.into(), bus, device: 31, function: 7 };
    if let Ok(physical) = Ecam::from_mcfg(&table).and_then(|ecam| ecam.physical(address)) {
        assert!(physical.is_multiple_of(4096) && physical < 1 << 53);
    }
});
