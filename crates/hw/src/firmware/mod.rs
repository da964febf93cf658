//! Tables in which firmware says where things are. Nothing in them is trusted.

pub mod discovery;
pub mod ecam;
pub mod memory_map;

/// The little-endian number in `bytes`, which are at most eight.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::pci::Address;

    proptest! {
        #![proptest_config(hwtally_testkit::seeded_cases(300))]

        #[test]
        fn any_mcfg_is_refused_or_gives_page_addresses(entries in vec(any::<u8>(), 0..80), bus: u8) {
            let address = Address { segment: 0, bus, device: 31, function: 7 };
            if let Ok(physical) = ecam::Ecam::from_mcfg(&ecam::tests::mcfg(&entries)).and_then(|ecam| ecam.physical(address)) {
                prop_assert!(physical.is_multiple_of(4096) && physical < 1 << 53);
            }
        }

        #[test]
        fn any_discovery_table_is_refused_or_has_no_more_boxes_than_records(
            stride in 0..6u8, slots in 0..12u8, rest in vec(any::<u8>(), 0..400),
        ) {
            let bytes = [&[0, stride, slots, 0], &rest[..]].concat();
            if let Ok(table) = discovery::Table::parse(&bytes) {
                prop_assert!(table.boxes.len() <= usize::from(slots).min(bytes.len() / 24));
            }
        }
    }
}
