//! Event names, profiles, formulas, metrics and Intel's files.
#![allow(clippy::unwrap_used, clippy::disallowed_macros)]

mod arm;
mod formulas;
mod identity;
mod libpfm;
mod listing;
mod metrics;
mod perfmon;
mod profiles;
mod specs;
mod spellings;
mod top_down;

use std::path::Path;

use hwtally_events::{
    Catalog, Encoding, Event, Model, Programmable, Request,
    fit::{Capacity, Counters},
    layout::Layout,
};
use hwtally_model::{Cpu, CpuIdentity, Topology, Unit};

const INTEL: [Model; 6] = *Model::ALL.first_chunk().unwrap();

fn cpu(model: Model) -> CpuIdentity {
    let (family, number, stepping) = match model {
        Model::SkylakeSp => (6, 0x55, 4),
        Model::CascadeLake => (6, 0x55, 7),
        Model::IceLakeSp => (6, 0x6A, 6),
        Model::SapphireRapids => (6, 0x8F, 8),
        Model::EmeraldRapids => (6, 0xCF, 2),
        Model::GraniteRapids => (6, 0xAD, 1),
        Model::Zen2 => (0x17, 0x31, 0),
        Model::Zen3 => (0x19, 0x01, 1),
        Model::Zen4 => (0x19, 0x11, 1),
        Model::Zen5 => (0x1A, 0x02, 1),
    };
    let vendor = if model.is_amd() { "AuthenticAMD" } else { "GenuineIntel" }.into();
    CpuIdentity { vendor, family, model: number, stepping, brand: String::new() }
}

/// Ice Lake-D: Intel's files know it, and our tables do not.
fn unknown_cpu() -> CpuIdentity {
    CpuIdentity { model: 0x6C, ..cpu(Model::IceLakeSp) }
}

fn catalog(model: Model, files: Option<&Path>) -> Catalog<'static> {
    Catalog::new(&cpu(model), &[], files).unwrap()
}

fn programmable(event: &Event) -> Programmable {
    let Encoding::Programmable(programmable) = event.encoding else { panic!("{event:?} takes no selector") };
    programmable
}

fn events(lists: &[&str]) -> Request {
    Request { events: lists.iter().map(|&list| list.into()).collect(), ..Request::default() }
}

/// Two sockets of two cores.
fn topology(threads: u32) -> Topology {
    let place = |id| Cpu { id, socket: id / 2 % 2, die: 0, core: id % 2, l3: None, numa_node: None };
    Topology { cpus: (0..4 * threads).map(place).collect(), ..Topology::default() }
}

/// The counters of a model with SMT on.
fn capacity(model: Model) -> Capacity {
    let units = Layout::of(model).units.iter().map(|boxes| {
        let mut registers = boxes.registers;
        match (boxes.unit, model) {
            (Unit::Core, Model::SkylakeSp | Model::CascadeLake) => {
                (registers.count, registers.fixed) = (4, &registers.fixed[..3]);
            }
            (Unit::Core, _) if !model.is_amd() => registers.count = 8,
            (Unit::Umc, _) => registers.count = 4,
            _ => {}
        }
        (boxes.unit, Counters::all(registers))
    });
    Capacity(units.collect())
}

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "wanted {parts:?} in:\n{message}");
}
