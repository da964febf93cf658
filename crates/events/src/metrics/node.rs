//! What formulas know of the node, besides its counts.

use std::collections::BTreeSet;

use hwtally_model::{Backend, Header, Topology};

use crate::Model;

pub(super) const NOMINAL: &str =
    "it is set against the nominal peak; `hwtally bench peaks` measures this node's own";

#[derive(Clone, Copy, Debug)]
pub struct NodeFacts {
    pub tsc_hz: Option<f64>,
    pub threads_per_core: Option<f64>,
    pub cores_per_socket: Option<f64>,
    pub slots_per_cycle: Option<f64>,
    /// The peaks, measured if the header has them and else nominal.
    pub flops_per_core: Option<f64>,
    pub bytes_per_socket: Option<f64>,
}

impl NodeFacts {
    pub fn of(header: &Header) -> Self {
        // The text of periodic-performance-counters names no CPU, but that program runs on Skylake-SP.
        let is_imported = header.series.first().is_some_and(|series| series.backend == Backend::Import)
            && header.cpu.brand.is_empty();
        let model = Model::identify(&header.cpu).or(is_imported.then_some(Model::SkylakeSp));
        let (tsc_hz, peaks) = (Some(header.tsc_hz).filter(|&hz| hz > 0.0), header.peaks);
        let nominal_flops = model.zip(tsc_hz).map(|(model, hz)| flops_per_cycle(model) * hz);
        let (cores, sockets) = (cores(&header.topology), header.topology.sockets().len());
        NodeFacts {
            tsc_hz,
            threads_per_core: threads_per_core(&header.topology),
            cores_per_socket: (sockets > 0).then(|| cores as f64 / sockets as f64),
            slots_per_cycle: model.map(slots_per_cycle),
            flops_per_core: peaks.map(|peaks| peaks.flops_per_core).or(nominal_flops),
            bytes_per_socket: peaks.map(|peaks| peaks.bytes_per_socket).or(model.map(nominal_bandwidth)),
        }
    }
}

fn cores(topology: &Topology) -> usize {
    topology.cpus.iter().map(|cpu| (cpu.socket, cpu.die, cpu.core)).collect::<BTreeSet<_>>().len()
}

pub(crate) fn threads_per_core(topology: &Topology) -> Option<f64> {
    (!topology.cpus.is_empty()).then(|| topology.cpus.len() as f64 / cores(topology) as f64)
}

fn slots_per_cycle(model: Model) -> f64 {
    match model {
        Model::SkylakeSp | Model::CascadeLake => 4.0,
        Model::IceLakeSp => 5.0,
        Model::Zen5 => 8.0,
        _ => 6.0,
    }
}

/// In double precision: two fused multiply-adds a cycle, each 256 or 512 bits wide.
fn flops_per_cycle(model: Model) -> f64 {
    if matches!(model, Model::Zen2 | Model::Zen3 | Model::Zen4) { 16.0 } else { 32.0 }
}

/// Bytes a second for a socket of the largest part, with all its channels at their top speed.
fn nominal_bandwidth(model: Model) -> f64 {
    let (channels, megatransfers) = match model {
        Model::SkylakeSp => (6.0, 2666.0),
        Model::CascadeLake => (6.0, 2933.0),
        Model::IceLakeSp | Model::Zen2 | Model::Zen3 => (8.0, 3200.0),
        Model::SapphireRapids => (8.0, 4800.0),
        Model::EmeraldRapids => (8.0, 5600.0),
        Model::Zen4 => (12.0, 4800.0),
        Model::GraniteRapids | Model::Zen5 => (12.0, 6400.0),
    };
    channels * megatransfers * 8e6
}
