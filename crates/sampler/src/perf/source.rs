//! Every open perf event, as one source.

use hwtally_model::{CpuList, Flag, Sequence};

use super::{context::EventContext, refusal};
use crate::source::{Audit, NodeContext, RawSeries, Readings, Source};

pub struct PerfSource {
    node: NodeContext,
    series: Vec<RawSeries>,
    /// The columns that could not be opened at the start.
    unavailable: Vec<usize>,
    /// For each event that a kind of core may not implement, its columns there, until one of them has counted.
    unproven: Vec<Vec<usize>>,
    pub(crate) contexts: Vec<EventContext>,
    /// Whether the last read found events that would not open again.
    is_failing: bool,
}

impl PerfSource {
    pub(super) fn new(
        node: &NodeContext,
        series: Vec<RawSeries>,
        contexts: Vec<EventContext>,
        unproven: Vec<Vec<usize>>,
    ) -> Self {
        let unavailable = (0..series.len()).filter(|&at| series[at].series.unavailable.is_some()).collect();
        PerfSource { node: node.clone(), series, unavailable, unproven, contexts, is_failing: false }
    }
}

impl Source for PerfSource {
    fn raw_series(&self) -> Vec<RawSeries> {
        self.series.clone()
    }

    fn read(&mut self, mut readings: Readings<'_>) {
        let machine = &*self.node.machine;
        let Some(perf) = machine.perf() else { return };
        let failure = self.contexts.iter_mut().filter_map(|context| context.read(perf, &mut readings)).last();
        match (&failure, self.is_failing) {
            (Some(failure), false) => tracing::warn!(
                "cannot open {} again: {}",
                self.series[failure.column].series.label,
                refusal::explain(&self.node, &failure.attributes, &failure.error)
            ),
            (None, true) => tracing::info!("all perf events are open again"),
            _ => {}
        }
        self.is_failing = failure.is_some();
        self.unproven.retain(|columns| columns.iter().all(|&column| readings.raw[column] == 0));
        for &column in self.unproven.iter().flatten() {
            if readings.flags[column].has_value() {
                readings.flags[column] = Flag::UNPROVEN;
            }
        }
        self.unavailable.iter().for_each(|&column| readings.flags[column] = Flag::NOT_MEASURED);
    }

    fn audit(&mut self, mut audit: Audit<'_>) -> Sequence {
        if let Some(perf) = self.node.machine.perf() {
            self.contexts.iter_mut().for_each(|context| context.audit(perf, &mut audit));
        }
        audit.sequence
    }

    fn hotplug(&mut self, node: &NodeContext, online: &CpuList) {
        let Some(perf) = node.machine.perf() else { return };
        self.contexts.iter_mut().for_each(|context| context.hotplug(perf, node, online));
    }

    fn pause(&mut self) -> Result<(), String> {
        let Some(perf) = self.node.machine.perf() else { return Ok(()) };
        let paused = self.contexts.iter_mut().try_for_each(|context| context.pause(perf));
        paused.map_err(|error| format!("cannot stop a perf event: {error}"))
    }

    fn resume(&mut self) {
        let Some(perf) = self.node.machine.perf() else { return };
        self.contexts.iter_mut().for_each(|context| context.resume(perf));
    }

    fn activate(&mut self, events: &[usize]) {
        let Some(perf) = self.node.machine.perf() else { return };
        self.contexts.iter_mut().for_each(|context| context.activate(perf, events));
    }
}
