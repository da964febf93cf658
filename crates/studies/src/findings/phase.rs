//! The figures of one phase of a run, as rules name them.

use std::collections::BTreeSet;

use hwtally_events::{Formula, Model, Term};
use hwtally_model::{Header, PlaceKind, Quality};
use hwtally_query::{MetricRow, NoValue};
use serde::{Deserialize, Serialize};

/// Where the CPUs' places are not known, each core may have this many.
const MOST_THREADS: f64 = 2.0;

/// What a rule knows of the CPUs in the scope.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cores {
    pub count: Option<f64>,
    pub threads_each: f64,
    base_hz: Option<f64>,
    /// How much they are of all the cores of their sockets.
    socket_share: f64,
}

impl Cores {
    pub fn of(header: &Header) -> Cores {
        let of_cpus = header.series.iter().filter(|series| series.place.kind == PlaceKind::Cpu);
        let mut cpus: BTreeSet<u32> = of_cpus.filter_map(|series| series.place.index).collect();
        if cpus.is_empty() {
            cpus.extend(header.topology.cpus.iter().map(|cpu| cpu.id));
        }
        let placed = header.topology.cpus.iter().filter(|cpu| cpus.contains(&cpu.id));
        let cores: BTreeSet<_> = placed.clone().map(|cpu| (cpu.socket, cpu.die, cpu.core)).collect();
        let sockets: BTreeSet<_> = cores.iter().map(|core| core.0).collect();
        let near = header.topology.cpus.iter().filter(|cpu| sockets.contains(&cpu.socket));
        let all: BTreeSet<_> = near.map(|cpu| (cpu.socket, cpu.die, cpu.core)).collect();
        let (count, threads_each) = match cores.len() {
            0 => (cpus.len() as f64 / MOST_THREADS, if cpus.is_empty() { 1.0 } else { MOST_THREADS }),
            // A CPU that has never been online is in no core.
            cores => (cores as f64, placed.count() as f64 / cores as f64),
        };
        Cores {
            count: Some(count).filter(|&count| count > 0.0),
            threads_each,
            socket_share: if all.is_empty() { 1.0 } else { cores.len() as f64 / all.len() as f64 },
            // Only on x86 does the TSC run at the cores' base rate.
            base_hz: Model::identify(&header.cpu).map(|_| header.tsc_hz).filter(|&hz| hz > 0.0),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub metric: String,
    pub value: f64,
    pub units: String,
    pub quality: Quality,
}

#[derive(Clone)]
pub(super) struct Figure {
    pub name: String,
    /// `None` for a ratio of sound zeros.
    pub value: Option<f64>,
    pub units: String,
    pub quality: Quality,
    pub reason: Option<String>,
}

#[derive(Default)]
pub(super) struct Figures(pub Vec<Figure>);

impl Figures {
    /// The metrics from which `busy` comes.
    pub const BUSY: [&str; 2] = ["utilization", "cpus_used"];

    pub fn new(rows: Vec<MetricRow>, cores: Cores) -> Figures {
        let figure = |MetricRow { name, value, units, quality, reason, is_own_reason, .. }| match value {
            Some(_) => Some(Figure { name, value, units, quality, reason }),
            None => {
                is_own_reason.then_some(Figure { name, value, units, quality: Quality::Ok, reason: None })
            }
        };
        let mut figures = Figures(rows.into_iter().filter_map(figure).collect());
        // A core counts as busy while any of its threads is, so this is the most that it can be.
        let scaled = |name, factor: f64| {
            let part = figures.find(name)?;
            Some(Figure { name: "busy".into(), value: Some((part.value? * factor).min(1.0)), ..part.clone() })
        };
        let busy = scaled(Self::BUSY[0], cores.threads_each).or_else(|| scaled(Self::BUSY[1], 1.0));
        let fact = |(name, value, units): (&str, Option<f64>, &str)| {
            Some(Figure {
                name: name.into(),
                value: Some(value?),
                units: units.into(),
                quality: Quality::Ok,
                reason: None,
            })
        };
        let facts = [
            ("cores", cores.count, ""),
            ("socket_share", Some(cores.socket_share), ""),
            ("base_frequency", cores.base_hz, "Hz"),
        ];
        figures.0.extend(busy.into_iter().chain(facts.into_iter().filter_map(fact)));
        figures
    }

    pub fn find(&self, name: &str) -> Option<&Figure> {
        let exact = self.0.iter().find(|figure| figure.name == name);
        // Intel's files have percentages under the same names in capitals.
        exact.or_else(|| {
            let lower = name.to_ascii_lowercase();
            self.0.iter().find(|figure| figure.name == lower)
        })
    }

    /// The value of `formula`, and the worst quality of what it names. `None` if any of that is missing.
    pub fn evaluate(&self, formula: &Formula) -> Option<(Result<f64, NoValue>, Quality)> {
        let named: Vec<&Figure> =
            formula.events().iter().map(|name| self.find(name)).collect::<Option<_>>()?;
        let value = formula.evaluate(|term| if let Term::Sum(at) = term { named[at].value } else { None });
        Some((value, named.iter().map(|figure| figure.quality).max().unwrap_or_default()))
    }
}

impl Figure {
    pub fn as_evidence(&self) -> Option<Evidence> {
        Some(Evidence {
            metric: self.name.clone(),
            value: self.value?,
            units: self.units.clone(),
            quality: self.quality,
        })
    }
}

#[cfg(test)]
mod tests {
    use hwtally_model::{Backend, Cpu, Place, Series, Topology, Unit};

    use super::*;

    #[test]
    fn offline_cpus_are_no_threads_of_the_online_cores() {
        let cpu = |id| Cpu { id, socket: 0, die: 0, core: id, l3: None, numa_node: None };
        let series =
            |id| Series { place: Place::cpu(id, None), ..Series::counter(Unit::Core, "e", Backend::Perf) };
        let cores = Cores::of(&Header {
            topology: Topology { cpus: vec![cpu(0), cpu(1)], unplaced: vec![2, 3], stated_dies: None },
            series: (0..4).map(series).collect(),
            ..Header::default()
        });
        assert_eq!((cores.count, cores.threads_each), (Some(2.0), 1.0));
    }
}
