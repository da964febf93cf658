//! Every published event and metric of one CPU, from Intel's perfmon files, Arm's telemetry files or perf's own.

mod arm;
mod event;
mod expression;
mod files;
mod map;
mod metric;
mod published;
mod telemetry;

use std::path::Path;

use event::PublishedEvent;
use files::{read_json, read_map};
use hwtally_model::CpuIdentity;
use metric::{Latencies, PublishedMetric};
pub(crate) use published::Perfmon;
use serde::Deserialize;

use crate::{Error, arm::is_arm};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EventFile {
    events: Vec<PublishedEvent>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricFile {
    metrics: Vec<PublishedMetric>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct LatencyFile {
    data: Latencies,
}

impl Perfmon {
    pub fn load(folder: &Path, cpu: &CpuIdentity) -> Result<Perfmon, Error> {
        if is_arm(cpu) {
            return Perfmon::of_arm(folder, cpu);
        }
        let map = folder.join("mapfile.csv");
        let (ours, others): (Vec<_>, Vec<_>) = read_map(&map)?.into_iter().partition(|row| row.is_for(cpu));
        let Some(first) = ours.iter().find(|row| row.lists_events()) else {
            let (map, CpuIdentity { vendor, family, model, stepping, .. }) = (map.display(), cpu);
            return Err(Error::File(format!(
                "{map} lists no events for this CPU, {vendor}-{family}-{model:X} stepping {stepping}"
            )));
        };
        let other_cpus = others.iter().filter(|row| row.lists_events()).map(|row| row.path(folder)).collect();
        let mut perfmon = Perfmon { other_cpus, ..Perfmon::default() };
        // In perf's map the first row that matches counts, and it names a folder.
        if first.path(folder).is_dir() {
            return perfmon.add_folder_of_perf(&first.path(folder), |_| {}).map(|()| perfmon);
        }
        for row in ours {
            let path = row.path(folder);
            if row.lists_events() {
                for mut event in read_json::<EventFile>(&path)?.events {
                    event.is_hybrid = row.is("hybridcore");
                    perfmon.add_event(event);
                }
            } else if row.is("metrics") {
                perfmon.metrics.extend(read_json::<MetricFile>(&path)?.metrics);
            } else if row.is("retire latency") {
                perfmon.latencies = read_json::<LatencyFile>(&path)?.data;
            }
        }
        Ok(perfmon)
    }
}
