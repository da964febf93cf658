//! Arm's telemetry files, each of which describes one core or one mesh.

use std::collections::BTreeMap;

use hwtally_model::CpuIdentity;
use serde::Deserialize;
use serde_json::Value;

use super::{
    event::{MeshNode, PublishedEvent},
    metric::PublishedMetric,
    published::Perfmon,
};
use crate::parse_number;

#[derive(Deserialize)]
pub(super) struct Telemetry {
    #[serde(default)]
    product_configuration: Product,
    events: BTreeMap<String, TelemetryEvent>,
    #[serde(default)]
    metrics: BTreeMap<String, TelemetryMetric>,
    #[serde(default)]
    groups: TelemetryGroups,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TelemetryEvent {
    code: Option<String>,
    description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TelemetryMetric {
    formula: String,
    description: String,
    units: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TelemetryGroups {
    metrics: BTreeMap<String, MetricGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MetricGroup {
    metrics: Vec<String>,
}

/// How far the file's revision of the core is from that of `cpu`, or `None` if it is for another core. Errata
/// are mended in later revisions, so any earlier revision is nearer than a later one.
pub(super) fn distance(file: &Value, cpu: &CpuIdentity) -> Option<u64> {
    let number = |key| {
        let value = file.get("product_configuration")?.get(key)?;
        value.as_u64().or_else(|| parse_number(value.as_str()?))
    };
    if (number("implementer")?, number("part_num")?) != (cpu.family.into(), cpu.model.into()) {
        return None;
    }
    let (revision, ours) =
        ((number("major_revision")? & 0xF) << 4 | number("minor_revision")? & 0xF, u64::from(cpu.stepping));
    Some(ours.checked_sub(revision).unwrap_or(0x100 + revision))
}

impl Telemetry {
    /// `node` is set for a part of a mesh.
    pub fn add_to(self, perfmon: &mut Perfmon, node: Option<&MeshNode>) {
        let Telemetry { events, metrics, groups, .. } = self;
        for (name, TelemetryEvent { code, description }) in events {
            code.into_iter().for_each(|code| {
                perfmon.add_event(PublishedEvent::of_number(
                    name.clone(),
                    code,
                    description.clone(),
                    node.cloned(),
                ))
            });
        }
        let mut groups_of = BTreeMap::<_, String>::new();
        for (group, MetricGroup { metrics }) in groups.metrics {
            metrics.into_iter().for_each(|metric| groups_of.entry(metric).or_default().extend([&group, ";"]));
        }
        let metric = |(name, TelemetryMetric { formula, description, units })| {
            let groups = groups_of.remove(&name).unwrap_or_default();
            let (formula, units) =
                (formula.replace("SYS_CMN_CYCLES", "dtc_cycles"), units.unwrap_or_default());
            PublishedMetric::of_plain_formula(name, formula, units, description, groups)
        };
        perfmon.metrics.extend(metrics.into_iter().map(metric));
    }
}

/// The file of a CMN mesh, which describes each kind of node as a core's file does its core.
#[derive(Deserialize)]
pub(super) struct Mesh {
    product_configuration: Product,
    components: BTreeMap<String, Telemetry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Product {
    product_name: String,
    /// The kernel's `type` for a kind of node.
    device_id: Option<u64>,
}

impl Mesh {
    pub fn add_to(self, perfmon: &mut Perfmon) {
        for component in self.components.into_values() {
            if let Some(kind) = component.product_configuration.device_id {
                let mesh = self.product_configuration.product_name.clone();
                component.add_to(perfmon, Some(&MeshNode { mesh, kind }));
            }
        }
    }
}
