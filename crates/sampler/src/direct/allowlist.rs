//! The MSRs that a selection of events touches, for msr-safe. It works with no access to any of them.

use std::collections::BTreeMap;

use hwtally_events::{
    Encoding, Event,
    fit::{self, Counters, Placement},
    layout::{
        Boxes, Count, FRONTEND_BITS, FRONTEND_MSR, Find, Layout, OFFCORE_MSRS, Reading, Scale, Scope,
        SocketFreeze,
    },
};
use hwtally_hw::msr;
use hwtally_model::{Unit, wrap};

use super::{
    bus::Port,
    discover::{self, TSX_FORCE_ABORT},
    freeze::Sentinel,
    probe::Probe,
    site::{Place, Site},
};
use crate::source::Node;

/// Each MSR, with the bits that may be written.
#[derive(Default)]
struct Allowlist(BTreeMap<u32, u64>);

/// Boxes that only the discovery table lists are left out unless `probe` can read it.
pub fn allowlist(node: &Node, mut probe: Option<&mut Probe>, events: &[&Event]) -> Vec<(u32, u64)> {
    let Some(layout) = node.model.map(Layout::of) else { return Vec::new() };
    let mut list = Allowlist::default();
    list.allow(msr::TSC, 0);
    let mut sites = |unit: Unit| {
        let found = probe.as_mut().and_then(|probe| Some(probe.found(unit).ok()?.sites.clone()));
        found.or_else(|| Some(possible_sites(node, layout.boxes(unit)?))).unwrap_or_default()
    };
    for event in events {
        if let Some((table, port)) = layout.free_running(event.unit, event.standard_name()) {
            match table.scope {
                Scope::Cpu(address) | Scope::Socket(address) => list.allow(address, 0),
                Scope::Stack { address, .. } => {
                    sites(Unit::Iio)
                        .iter()
                        .filter_map(|site| address(site.place.index?, port))
                        .for_each(|address| list.allow(address, 0));
                }
            }
            if let Reading::Counter { scale: Scale::FromMsr { msr, .. }, .. }
            | Reading::Temperature { limit: msr } = table.reading
            {
                list.allow(msr, 0);
            }
        } else if fit::takes_counter(event) {
            sites(event.unit)
                .iter()
                .for_each(|site| list.allow_box(site, matches!(event.encoding, Encoding::TopDown(_))));
        }
    }
    if events.iter().any(|event| event.unit != Unit::Core && fit::takes_counter(event)) {
        match layout.socket_freeze {
            SocketFreeze::Unreadable { msr, thaw } => {
                list.allow(msr, thaw);
                sites(Unit::Ubox).iter().for_each(|site| list.allow_box(site, false));
            }
            SocketFreeze::Msr(msr) => list.allow(msr, 1),
            SocketFreeze::Discovery => {
                probe.map(Sentinel::sites).iter().flatten().for_each(|(_, site)| list.allow_box(site, false))
            }
            SocketFreeze::None => {}
        }
        let counts = layout
            .units
            .iter()
            .flat_map(|boxes| if let Find::Counted { sources, .. } = boxes.find { sources } else { &[] });
        let counts = counts
            .filter_map(|source| if let Count::Msr { address, .. } = *source { Some(address) } else { None });
        counts
            .chain(layout.uboxes.iter().filter_map(|uboxes| uboxes.bus_list))
            .for_each(|address| list.allow(address, 0));
    }
    list.0.into_iter().collect()
}

/// Every MSR box of this kind that a socket may have.
fn possible_sites(node: &Node, boxes: &Boxes) -> Vec<Site> {
    let counters = discover::counters(node, None, boxes).unwrap_or(Counters::all(boxes.registers));
    let bases = match boxes.find {
        Find::Pci { .. } | Find::MemoryBars { .. } | Find::Discovery(_) => Vec::new(),
        Find::Counted { limit, base, .. } => (0..limit).map(base).collect(),
        Find::Msrs(bases) => bases.to_vec(),
        Find::AmdUmc => discover::umc_bases(node).unwrap_or_default(),
        Find::IntelCore | Find::AmdCore | Find::AmdL3 | Find::AmdFabric | Find::Socket => vec![0],
    };
    let site = |(index, base)| Site {
        place: Place { unit: boxes.unit, socket: None, index: Some(index) },
        port: Port::Cpu(0),
        base,
        counters,
    };
    (0..).zip(bases).map(site).collect()
}

impl Allowlist {
    fn allow(&mut self, address: u32, mask: u64) {
        *self.0.entry(address).or_default() |= mask;
    }

    /// Every counter of the box, since which are free differs from run to run.
    fn allow_box(&mut self, site: &Site, top_down: bool) {
        if !matches!(site.port, Port::Cpu(_) | Port::Domain(_)) {
            return;
        }
        let registers = site.counters.registers;
        for placement in
            site.selectors().map(|(_, placement)| placement).chain(top_down.then_some(Placement::TopDown(0)))
        {
            let (read, write) = site.counter(&placement);
            self.allow(read.address, 0);
            self.allow(
                write.address,
                if placement == Placement::TopDown(0) { u64::MAX } else { wrap::mask(registers.width) },
            );
            site.fields(&placement)
                .iter()
                .for_each(|field| self.allow(field.register.address, field.written_bits()));
        }
        site.unfrozen().iter().for_each(|field| self.allow(field.register.address, field.written_bits()));
        registers.filters.iter().for_each(|filter| self.allow(site.base + filter.offset, filter.bits));
        if registers.offcore_bits != 0 {
            OFFCORE_MSRS.into_iter().for_each(|address| self.allow(address, registers.offcore_bits));
            self.allow(FRONTEND_MSR, FRONTEND_BITS);
            self.allow(TSX_FORCE_ABORT, 0);
        }
    }
}
