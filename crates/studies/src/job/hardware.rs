//! What a job had of a node, and the state of that node.

use hwtally_model::{PlaceKind, Quality, Unit};
use hwtally_query::{By, Metrics, ScopeKind, Totals, groups};
use serde::{Deserialize, Serialize};

use crate::findings::Cores;

/// A channel that carries less than this share of the busiest's traffic has no memory.
const LEAST_TRAFFIC: f64 = 0.001;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hardware {
    /// Nodes that have the same are peers.
    pub model: String,
    /// `None` for a scope that has no CPUs of its own.
    pub cores: Option<f64>,
    pub threads_per_core: f64,
    pub gpus: usize,
    /// The processors' mean, in degrees Celsius.
    pub temperature: Option<f64>,
}

impl Hardware {
    pub fn of(totals: &Totals) -> Hardware {
        let (header, scope) = (totals.header(), totals.scope());
        let cores = Cores::of(header);
        let is_gpu = |name: Option<&str>, kind| name == Some("gpu.utilization") && kind == PlaceKind::Device;
        let of_processors = groups(header, By::Node)
            .into_iter()
            .find(|it| it.standard_name.as_deref() == Some("TEMPERATURE"));
        let model = match header.topology.cpus.len() + header.topology.unplaced.len() {
            0 => header.cpu.brand.clone(),
            cpus => format!("{}, {cpus} CPUs", header.cpu.brand.trim()),
        };
        Hardware {
            model,
            cores: cores.count.filter(|_| scope.cpus.is_some() || scope.kind == ScopeKind::Node),
            threads_per_core: cores.threads_each,
            gpus: header
                .series
                .iter()
                .filter(|it| is_gpu(it.standard_name.as_deref(), it.place.kind))
                .count(),
            temperature: of_processors
                .map(|it| totals.measure(&it))
                .filter(|it| it.quality() <= Quality::Estimated)
                .and_then(|it| it.value()),
        }
    }

    /// How many memory channels carried traffic, if each was counted and any did.
    pub fn channels(totals: &Totals) -> Option<usize> {
        let rows = Metrics::new(totals.header(), By::Instance)
            .named(|name| name == "dram_bandwidth")
            .evaluate(totals);
        let of_channels = rows.iter().filter(|row| matches!(row.unit, Some(Unit::Imc | Unit::Umc)));
        let traffic: Vec<f64> = of_channels.map(|row| row.value).collect::<Option<_>>()?;
        let most = traffic.iter().copied().reduce(f64::max).filter(|&most| most > 0.0)?;
        Some(traffic.iter().filter(|&&own| own > LEAST_TRAFFIC * most).count())
    }
}
