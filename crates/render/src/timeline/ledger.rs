//! Running totals for a monitoring system, which can never take a number back. So they go only as far as
//! the last sample that a re-reading of the control registers vouches for.

use std::{collections::BTreeMap, sync::Arc};

use hwtally_model::{Dimension, EventId, Flag, Kind, Sequence, Unit, Window};
use hwtally_query::{Across, By, Group, Measured, MetricRow, Metrics, Result, Totals, groups};
use hwtally_store::{Intervals, Recording};

use super::recent::{last_checked, running_jobs, totals_before};

/// The names of the flags that leave a reading without a value. Any other is `other`.
const CAUSES: [(Flag, &str); 15] = [
    (Flag::NOT_MEASURED, "not_measured"),
    (Flag::READ_FAILED, "read_failed"),
    (Flag::OFFLINE, "offline"),
    (Flag::PAUSED, "paused"),
    (Flag::TAKEN_OVER, "taken_over"),
    (Flag::IMPLAUSIBLE, "implausible"),
    (Flag::MAY_HAVE_WRAPPED, "may_have_wrapped"),
    (Flag::NOT_SCHEDULED, "not_scheduled"),
    (Flag::ROTATED_OUT, "rotated_out"),
    (Flag::STUCK, "stuck"),
    (Flag::SUSPENDED, "suspended"),
    (Flag::HOTPLUG, "hotplug"),
    (Flag::REPROGRAMMED, "reprogrammed"),
    (Flag::OUT_OF_RANGE, "out_of_range"),
    (Flag::DETACHED, "detached"),
];

/// The running total of one event in one place.
pub struct RunningTotal {
    pub group: Group,
    /// `None` until something was counted that the control registers vouch for.
    pub total: Option<Measured>,
}

/// What is true of the last moments.
pub struct Scrape {
    /// The time that `metrics` and `events` cover. It is short after a restart.
    pub seconds: Option<f64>,
    pub metrics: Vec<MetricRow>,
    pub events: Vec<(Group, Measured)>,
    /// The jobs that ran throughout, each with some metrics of its own scope.
    pub jobs: Vec<(Window, Vec<MetricRow>)>,
}

/// A unit, a label and an event; then the dimension, the socket and index, and the device.
type EntryKey = (Unit, String, EventId, Dimension, [Option<u32>; 2], Option<Arc<str>>);

pub struct Ledger {
    by: By,
    /// The sample that the totals have reached.
    position: Option<Sequence>,
    /// An event keeps its entry under a label, whichever other event has that label before or after it.
    entries: BTreeMap<EntryKey, RunningTotal>,
    /// The event that each standard name was first given to.
    named: BTreeMap<(Unit, String), EventId>,
    doubts: [u64; CAUSES.len() + 1],
    samples: u64,
}

impl Ledger {
    pub fn new(by: By) -> Ledger {
        Ledger {
            by,
            position: None,
            entries: BTreeMap::new(),
            named: BTreeMap::new(),
            doubts: Default::default(),
            samples: 0,
        }
    }

    pub fn counters(&self) -> impl Iterator<Item = &RunningTotal> {
        self.entries.values()
    }

    /// Whether the group's label is enough to tell its event from every other that has been served.
    pub fn is_known_by_label(&self, group: &Group) -> bool {
        self.named.get(&(group.unit, group.label.clone())) == Some(&group.event)
    }

    /// How many readings each cause has spoilt.
    pub fn doubts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        CAUSES.iter().map(|cause| cause.1).chain(["other"]).zip(self.doubts)
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Adds what is new in the recording. The first call only finds its end.
    pub fn catch_up(&mut self, recording: &Recording) -> Result<()> {
        let Some(last) = last_checked(recording)? else { return Ok(()) };
        // A position past the end is one in a tail that a crash has cut off.
        let end = recording.span().map(|span| span.last);
        let first = self.position.filter(|&position| Some(position) <= end).unwrap_or(last);
        // A later sample can vouch for less than an earlier one did, and nothing may be added twice.
        let last = last.max(first);
        self.position = Some(last);
        let mut intervals = Intervals::new(recording, first..=last);
        let (mut totals, mut is_unchecked) = (Totals::new(recording.header().clone()), false);
        while let Some(interval) = intervals.advance()? {
            // Thinning has joined what was already added to what was not, so none of it can be.
            if interval.before.sequence < first {
                continue;
            }
            // A run that was killed leaves a tail that nothing will ever vouch for, which is posted apart.
            if !totals.is_under(interval.header) || is_unchecked != interval.is_unchecked {
                self.post(&std::mem::replace(&mut totals, Totals::new(interval.header.clone())));
                is_unchecked = interval.is_unchecked;
            }
            totals.add(&interval);
            self.samples += 1;
            for flag in interval.flags.iter().filter(|flag| !flag.has_value()) {
                self.doubts[CAUSES.iter().position(|cause| cause.0 == *flag).unwrap_or(CAUSES.len())] += 1;
            }
        }
        self.post(&totals);
        Ok(())
    }

    fn post(&mut self, totals: &Totals) {
        for group in groups(totals.header(), self.by) {
            if group.standard_name.as_ref() == Some(&group.label) {
                self.named.entry((group.unit, group.label.clone())).or_insert_with(|| group.event.clone());
            }
            if group.kind != Kind::Counter {
                continue;
            }
            let measured = totals.measure(&group);
            let key = (
                group.unit,
                group.label.clone(),
                group.event.clone(),
                group.dimension,
                [group.socket, group.index],
                group.device.clone(),
            );
            let entry = self.entries.entry(key).or_insert(RunningTotal { group, total: None });
            match &mut entry.total {
                _ if measured.value().is_none() || measured.is_unchecked() => {}
                // The key holds the event, so it is the same.
                Some(total) => drop(total.merge(measured, Across::Time)),
                None => entry.total = Some(measured),
            }
        }
    }

    /// The metrics and levels of about `seconds` before the last sample in the totals, if there is one yet.
    pub fn scrape(&self, recording: &Recording, seconds: f64) -> Result<Option<Scrape>> {
        let Some(position) = self.position.filter(|_| recording.span().is_some()) else { return Ok(None) };
        let totals = totals_before(recording, position, seconds)?;
        let rows = Metrics::new(totals.header(), By::Socket).evaluate(&totals);
        // A node's row beside those of its sockets would be counted twice by any sum.
        let is_finest = |row: &&MetricRow| {
            row.socket.is_some() || rows.iter().all(|it| it.name != row.name || it.socket.is_none())
        };
        let measured = |group: Group| {
            let measured = totals.measure(&group);
            (group, measured)
        };
        Ok(Some(Scrape {
            jobs: running_jobs(recording, position, seconds)?,
            seconds: totals.seconds(),
            metrics: rows.iter().filter(is_finest).cloned().collect(),
            events: groups(totals.header(), self.by).into_iter().map(measured).collect(),
        }))
    }
}
