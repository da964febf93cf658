//! The events and metrics that a CPU's files publish.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    event::PublishedEvent,
    files::{MAX_BYTES, damaged, json_files, read_json},
    metric::{Latencies, PerfMetric, PublishedMetric},
};
use crate::{Error, read_text};

#[derive(Default)]
pub(crate) struct Perfmon {
    /// By name in upper case.
    pub events: BTreeMap<String, PublishedEvent>,
    pub metrics: Vec<PublishedMetric>,
    /// Typical retirement latencies, for the metrics that would otherwise need sampling.
    pub latencies: Latencies,
    pub(super) other_cpus: BTreeSet<PathBuf>,
}

impl Perfmon {
    pub(super) fn add_event(&mut self, event: PublishedEvent) {
        self.events.insert(event.event_name.to_ascii_uppercase(), event);
    }

    /// Each of perf's files is a list of records, which may be events, metrics or neither. `complete` may add to
    /// a record before it is read.
    pub(super) fn add_folder_of_perf(
        &mut self,
        folder: &Path,
        complete: impl Fn(&mut Map<String, Value>),
    ) -> Result<(), Error> {
        let mut metrics = Vec::new();
        for path in &json_files(folder)? {
            let Value::Array(records) = read_json(path)? else { continue };
            for mut record in records {
                record.as_object_mut().into_iter().for_each(&complete);
                let record = &record;
                if record.get("EventName").is_some() {
                    self.add_event(
                        PublishedEvent::deserialize(record).map_err(|cause| damaged(path, &cause))?,
                    );
                }
                if record.get("MetricName").is_some() && record.get("MetricExpr").is_some() {
                    metrics.push(PerfMetric::deserialize(record).map_err(|cause| damaged(path, &cause))?);
                }
            }
        }
        self.metrics = PublishedMetric::of_perf(metrics);
        Ok(())
    }

    pub fn event(&self, name: &str) -> Option<&PublishedEvent> {
        self.events.get(&name.to_ascii_uppercase())
    }

    /// A file of another CPU that has this event.
    pub fn other_cpu_with(&self, name: &str) -> Option<&PathBuf> {
        let quoted = format!("\"{}\"", name.to_ascii_uppercase());
        let has_it = |text: String| text.to_ascii_uppercase().contains(&quoted);
        self.other_cpus.iter().find(|path| read_text(path, MAX_BYTES).is_ok_and(has_it))
    }
}
