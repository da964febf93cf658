//! Intel's uncore discovery table, from Sapphire Rapids on.

use std::io;

use super::{memory_map::MemoryMap, number};
use crate::{
    Access, Machine,
    pci::{self, Function},
    space::Space,
};

const RECORD_SIZE: usize = 24;
const LARGEST_TABLE: usize = 0x80000;
const CAPABILITY: u16 = 0x23;
/// The function that usually carries the table.
pub const DEVICE_ID: u16 = 0x09A7;

/// Where the table says that a control register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Msr(u64),
    Memory(u64),
    Pci(pci::Address, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BoxRecord {
    pub kind: u16,
    pub id: u16,
    pub control: Location,
    pub counters: u8,
    pub width: u8,
    pub selector_offset: u8,
    pub counter_offset: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub global_control: Option<Location>,
    pub boxes: Vec<BoxRecord>,
}

fn words(record: &[u8]) -> [u64; 3] {
    [0, 8, 16].map(|at| number(&record[at..at + 8]))
}

/// `None` for an empty slot.
fn location(words: [u64; 3]) -> Option<Location> {
    let [description, address, _] = words;
    if description == 0 || address == 0 || words.contains(&u64::MAX) {
        return None;
    }
    let bits = |low: u32, count: u32| (address >> low & ((1 << count) - 1)) as u32;
    match description >> 62 {
        0 => Some(Location::Msr(address)),
        1 => Some(Location::Memory(address)),
        2 => {
            let (bus, device, function) = (bits(20, 8) as u8, bits(15, 5) as u8, bits(12, 3) as u8);
            Some(Location::Pci(pci::Address { segment: bits(28, 3), bus, device, function }, bits(0, 12)))
        }
        _ => None,
    }
}

/// The bytes from one record to the next, and in the whole table.
fn extent(table: &[u8]) -> Result<(usize, usize), String> {
    let [description, ..] = words(table.get(..RECORD_SIZE).ok_or("it is cut short")?);
    let (stride, slots) = ((description >> 8 & 0xFF) as usize * 8, (description >> 16 & 0x3FF) as usize);
    if description == u64::MAX || stride < RECORD_SIZE || slots == 0 || slots * stride >= LARGEST_TABLE {
        return Err(format!("its first word, {description:#x}, describes no table"));
    }
    Ok((stride, slots * stride + RECORD_SIZE))
}

impl Table {
    pub fn parse(table: &[u8]) -> Result<Table, String> {
        let (stride, length) = extent(table)?;
        let record = |bytes: &[u8]| {
            let words = words(bytes);
            let [counters, selector_offset, width, counter_offset, ..] = words[0].to_le_bytes();
            let control = location(words).filter(|_| selector_offset != 0 && counter_offset != 0)?;
            let (kind, id) = (words[2] as u16, (words[2] >> 16) as u16);
            Some(BoxRecord { kind, id, control, counters, width, selector_offset, counter_offset })
        };
        let slots = table.get(stride..length).ok_or("it is cut short")?;
        Ok(Table {
            global_control: location(words(table)),
            boxes: slots.chunks(stride).filter_map(record).collect(),
        })
    }

    /// The tables that `function` carries; most functions have none.
    pub fn read_all(machine: &dyn Machine, function: &Function, map: &MemoryMap) -> io::Result<Vec<Table>> {
        let config = function.config_file(machine, Access::Read)?;
        let damaged = |how: String| {
            let address = function.address;
            io::Error::other(format!(
                "the uncore discovery table of {address} is damaged: {how}; update the firmware"
            ))
        };
        // Word by word: wider loads, as a memcpy makes, return wrong data.
        let copy = |physical: u64, length: usize| {
            map.check_device(physical, length as u64).map_err(damaged)?;
            let space = Space::map(machine, physical, length, Access::Read)?;
            let words = (0..length as u32).step_by(4).map(|at| space.read32(at).map(u32::to_le_bytes));
            io::Result::Ok(words.collect::<io::Result<Vec<_>>>()?.into_flattened())
        };
        let mut tables = Vec::new();
        for capability in pci::extended_capabilities(&config, CAPABILITY) {
            if config.read32(capability + 8)? & 0xFFFF == 1 {
                let physical = pci::base_address(&config, config.read32(capability + 12)? & 7)?;
                let (_, length) = extent(&copy(physical, RECORD_SIZE)?).map_err(damaged)?;
                tables.push(Table::parse(&copy(physical, length)?).map_err(damaged)?);
            }
        }
        Ok(tables)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_slots_between_boxes_are_skipped() {
        // A memory channel, as a real Sapphire Rapids machine describes it.
        let channel = 1 << 62 | 8 << 24 | 48 << 16 | 64 << 8 | 4;
        let records: [[u64; 3]; 5] = [
            [4 << 16 | 3 << 8, 0x2FF0, 0],
            [0; 3],
            [u64::MAX; 3],
            [3 << 62 | channel, 0xC8AA_2800, 6],
            [channel, 0xC8AA_A800, 1 << 16 | 6],
        ];
        let bytes: Vec<u8> = records.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
        let control = Location::Memory(0xC8AA_A800);
        let only = BoxRecord {
            kind: 6,
            id: 1,
            control,
            counters: 4,
            width: 48,
            selector_offset: 64,
            counter_offset: 8,
        };
        assert_eq!(
            Table::parse(&bytes),
            Ok(Table { global_control: Some(Location::Msr(0x2FF0)), boxes: vec![only] })
        );
        assert!(Table::parse(&bytes[..bytes.len() - 1]).is_err());
        assert!(Table::parse(&[0xFF; 4096]).is_err());
    }
}
