//! The kernel's map of physical memory, `proc/iomem`.

use std::ops::RangeInclusive;

use crate::Machine;

/// x86-64 has at most 52 address bits.
pub const ADDRESS_LIMIT: u64 = 1 << 52;
/// The first mebibyte holds legacy memory and no uncore.
pub const LOWEST_DEVICE: u64 = 1 << 20;

pub struct MemoryMap(pub Vec<(RangeInclusive<u64>, String)>);

impl MemoryMap {
    pub fn read(machine: &dyn Machine) -> Self {
        Self::parse(&machine.text("proc/iomem").unwrap_or_default())
    }

    pub fn parse(text: &str) -> Self {
        let region = |line: &str| {
            let (span, name) = line.trim().split_once(" : ")?;
            let (first, last) = span.split_once('-')?;
            Some((
                u64::from_str_radix(first, 16).ok()?..=u64::from_str_radix(last, 16).ok()?,
                name.to_owned(),
            ))
        };
        MemoryMap(text.lines().filter_map(region).collect())
    }

    /// Refuses an address at which no device can be, so that a bad table never has us write to RAM.
    pub fn check_device(&self, physical: u64, length: u64) -> Result<(), String> {
        let end = physical.saturating_add(length);
        if physical < LOWEST_DEVICE || end > ADDRESS_LIMIT || !physical.is_multiple_of(8) {
            return Err(format!("no device can be at {physical:#x}"));
        }
        let mut ram = self.0.iter().filter(|(_, name)| name.starts_with("System RAM"));
        if ram.any(|(span, _)| physical <= *span.end() && *span.start() < end) {
            return Err(format!("{physical:#x} is in RAM"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_aligned_addresses_outside_ram_can_be_devices() {
        let map =
            super::MemoryMap::parse("00100000-7fffffff : System RAM\n  01000000-01ffffff : Kernel code");
        assert_eq!(map.check_device(0xC8AA_2800, 0x100), Ok(()));
        for physical in [0, 0x7FFF_FFF8, 0xC8AA_2801, u64::MAX - 7] {
            assert!(map.check_device(physical, 0x100).is_err(), "{physical:#x}");
        }
    }
}
