//! Boxes from the firmware's discovery tables, each checked against what such a box must look like.

use std::ops::Range;

use hwtally_events::layout::{Boxes, Freeze, Registers, Run};
use hwtally_hw::firmware::discovery::{BoxRecord, DEVICE_ID, Location, Table};
use hwtally_model::Unit;

use super::{Discovery, Found};
use crate::direct::{
    bus::Port,
    site::{Place, Site},
};

/// Where these models keep their uncore MSRs, and nothing else.
const UNCORE_MSRS: Range<u64> = 0x2000..0x4000;
const MSRS_IN_A_BOX: u8 = 0x10;

impl Discovery {
    fn tables_of(&self, socket: u32) -> Result<impl Iterator<Item = &Table>, String> {
        let tables = self.tables.get_or_init(|| self.read_tables()).as_ref().map_err(String::clone)?;
        Ok(tables.iter().filter(move |(owner, _)| *owner == socket).map(|(_, table)| table))
    }

    fn read_tables(&self) -> Result<Vec<(u32, Table)>, String> {
        let usual = self.intel_functions().any(|function| function.id == DEVICE_ID);
        let mut tables = Vec::new();
        for function in self.intel_functions().filter(|function| !usual || function.id == DEVICE_ID) {
            for table in Table::read_all(&*self.node.machine, function, self.memory_map())
                .map_err(|error| error.to_string())?
            {
                let unplaced = || {
                    format!(
                        "nothing says to which socket the discovery table of {} belongs",
                        function.address
                    )
                };
                tables.push((self.socket_of(function).ok_or_else(unplaced)?, table));
            }
        }
        if tables.is_empty() {
            Err("no PCI function has an uncore discovery table; have the firmware unhide it".to_owned())
        } else {
            Ok(tables)
        }
    }

    /// A socket's boxes of one type, each once, by rising ID.
    pub(super) fn records(&self, socket: u32, kind: u16) -> Result<Vec<BoxRecord>, String> {
        let mut records: Vec<BoxRecord> = self
            .tables_of(socket)?
            .flat_map(|table| &table.boxes)
            .filter(|record| record.kind == kind)
            .copied()
            .collect();
        records.sort_by_key(|record| (record.control, record.id));
        records.dedup_by_key(|record| record.control);
        records.sort_unstable();
        Ok(records)
    }

    pub(super) fn listed_boxes(
        &mut self,
        socket: u32,
        kind: u16,
        boxes: &Boxes,
        found: &mut Found,
    ) -> Result<(), String> {
        let records = self.records(socket, kind)?;
        if records.is_empty() && boxes.unit != Unit::Upi {
            return Err(format!("the uncore discovery table lists no {} box", boxes.unit));
        }
        for (position, record) in records.into_iter().enumerate() {
            // An IIO box's ID is its stack, by which its free-running counters are found.
            let index = if boxes.unit == Unit::Iio { record.id.into() } else { position as u32 };
            let place = Place { unit: boxes.unit, socket: Some(socket), index: Some(index) };
            found.add(place, self.listed_box(place, socket, &record, boxes.registers));
        }
        Ok(())
    }

    fn listed_box(
        &mut self,
        place: Place,
        socket: u32,
        record: &BoxRecord,
        known: Registers,
    ) -> Result<Site, String> {
        let wrong = |how: &str| {
            format!(
                "the uncore discovery table is damaged: its record for {place} {how}; update the firmware"
            )
        };
        if record.counters < known.count || record.width != known.width {
            return Err(wrong(&format!("gives {} counters of {} bits", record.counters, record.width)));
        }
        let control = known.freeze.map_or(0, |freeze| freeze.control);
        let (selectors, counters) =
            (control + u32::from(record.selector_offset), control + u32::from(record.counter_offset));
        let as_known = (selectors, counters) == (known.selectors.first, known.counters.first);
        let is_msr_box = known.selectors.step == 1;
        match record.control {
            Location::Msr(address) if is_msr_box => {
                let inside = record.selector_offset.max(record.counter_offset) <= MSRS_IN_A_BOX - known.count;
                let apart = record.selector_offset.abs_diff(record.counter_offset) >= known.count;
                if !(UNCORE_MSRS.contains(&address)
                    && address.is_multiple_of(MSRS_IN_A_BOX.into())
                    && inside
                    && apart)
                {
                    return Err(wrong(&format!("points at MSRs from {address:#x}, where no box is")));
                }
                let registers = Registers {
                    selectors: Run { first: selectors, step: 1 },
                    counters: Run { first: counters, step: 1 },
                    ..known
                };
                Ok(Site::new(place, self.socket_port(socket)?, address as u32, registers))
            }
            Location::Memory(physical) if as_known && control == 0 && !is_msr_box => {
                self.memory_map()
                    .check_device(physical, 8)
                    .map_err(|how| wrong(&format!("is wrong, since {how}")))?;
                Ok(Site::new(place, self.memory(physical)?, 0, known))
            }
            Location::Pci(address, offset) if as_known && offset == control && control != 0 => {
                let function = self.intel_functions().find(|function| function.address == address).copied();
                let function = function
                    .ok_or_else(|| wrong(&format!("points at {address}, which is no Intel function")))?;
                Ok(Site::new(place, self.config(&function)?, 0, known))
            }
            _ => Err(wrong("does not describe such a box")),
        }
    }

    /// The MSRs that freeze all of a socket's boxes.
    pub fn global_controls(&self, socket: u32) -> Vec<u32> {
        let msr = |table: &Table| match table.global_control {
            Some(Location::Msr(address)) if UNCORE_MSRS.contains(&address) => Some(address as u32),
            _ => None,
        };
        let mut msrs: Vec<u32> = self.tables_of(socket).into_iter().flatten().filter_map(msr).collect();
        msrs.sort_unstable();
        msrs.dedup();
        msrs
    }

    /// A global control, as a box without counters.
    pub fn global_site(&self, socket: u32, port: Port, msr: u32) -> Option<Site> {
        let freeze = Some(Freeze { control: 0, bit: 1, always: 0 });
        let registers =
            Registers { count: 0, fixed: &[], freeze, ..self.layout.boxes(Unit::Ubox)?.registers };
        Some(Site::new(
            Place { unit: Unit::Package, socket: Some(socket), index: None },
            port,
            msr,
            registers,
        ))
    }
}
