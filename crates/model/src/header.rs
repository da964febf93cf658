//! What a recording says about its node and its series.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Bounds, Inventory, RunId, Series, Topology, Unit};

/// A processor, as CPUID describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuIdentity {
    pub vendor: String,
    pub family: u32,
    pub model: u32,
    pub stepping: u32,
    pub brand: String,
}

/// A metric that a profile or an event file adds to the built-in ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricDefinition {
    pub name: String,
    pub formula: String,
    pub units: String,
    /// The values that it can have.
    #[serde(default)]
    pub bounds: Bounds,
}

/// The most that a node was seen to do, as `hwtally bench peaks` measures it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    /// Double-precision operations a second, with every core at work.
    pub flops_per_core: f64,
    /// Bytes a second from memory.
    pub bytes_per_socket: f64,
}

/// Everything needed to make sense of samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// A run may have several headers, as series come and go. The total of a series that two of them share
    /// runs on; across runs totals cannot be subtracted.
    pub run: RunId,
    pub host: String,
    /// TSC values compare only within one boot.
    pub boot_id: String,
    /// The name of the simulated node, if the counts come from one.
    pub simulated: Option<String>,
    pub cpu: CpuIdentity,
    /// Kernel, command line, microcode, mitigations, huge pages and the like, as text.
    pub environment: BTreeMap<String, String>,
    pub topology: Topology,
    #[serde(default)]
    pub inventory: Inventory,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peaks: Option<Peaks>,
    pub tsc_hz: f64,
    pub interval_ns: u64,
    pub profile: String,
    pub series: Vec<Series>,
    /// The units for which each sample says when they were read. Any other is read at the sample's TSC.
    #[serde(default)]
    pub timed_units: Vec<Unit>,
    pub metrics: Vec<MetricDefinition>,
    /// Which back end each unit got, and why the other was passed over.
    pub choices: Vec<String>,
    /// What every reader of a report should know, such as that only a child process was counted.
    pub notes: Vec<String>,
}

impl Header {
    /// The positions of each event's series, in the order of the events' first. A job's own are left out.
    pub fn events(&self) -> Vec<Vec<usize>> {
        let (mut numbers, mut events) = (foldhash::HashMap::default(), Vec::<Vec<usize>>::new());
        for (position, series) in self.series.iter().enumerate().filter(|(_, it)| it.place.window.is_none()) {
            let number = *numbers.entry(series.event_key()).or_insert_with(|| {
                events.push(Vec::new());
                events.len() - 1
            });
            events[number].push(position);
        }
        events
    }

    /// A copy of all but its series.
    pub fn with_series(&self, series: Vec<Series>) -> Header {
        Header {
            series,
            host: self.host.clone(),
            boot_id: self.boot_id.clone(),
            simulated: self.simulated.clone(),
            cpu: self.cpu.clone(),
            environment: self.environment.clone(),
            topology: self.topology.clone(),
            inventory: self.inventory.clone(),
            profile: self.profile.clone(),
            timed_units: self.timed_units.clone(),
            metrics: self.metrics.clone(),
            choices: self.choices.clone(),
            notes: self.notes.clone(),
            ..*self
        }
    }
}
