//! The sums of every series over a range of a recording, from which numbers are measured.

mod accounts;
mod inventory;
mod join;
mod measure;
mod narrow;
mod pass;
mod scoped;
mod share;
mod tenants;
mod trail;

use std::sync::Arc;

pub(crate) use accounts::header_of;
use hwtally_model::{Flag, Header, PlaceKind};
use hwtally_store::{Fraction, Interval, Moment, Sum};
pub use scoped::{Scoper, each_window};

use crate::{
    scope::{Scope, ScopeKind},
    selection::Ends,
};

/// The total of every series over some intervals.
#[derive(Clone, Debug)]
pub struct Totals {
    /// The header of the last interval, as it was recorded.
    recorded: Arc<Header>,
    /// `recorded`, and after its series those that it lacks: stand-ins for places that were not counted,
    /// and the series of earlier headers.
    header: Arc<Header>,
    /// For each stand-in, whether it is an offline CPU.
    offline_stand_ins: Arc<[bool]>,
    /// It has a tally for each series of `header`.
    sum: Sum,
    ends: Ends,
    /// `None` for all that was recorded.
    scope: Option<Arc<Scope>>,
}

impl Totals {
    /// Totals of no intervals yet.
    pub fn new(recorded: Arc<Header>) -> Totals {
        let (stand_ins, mut header) = (inventory::stand_ins(&recorded), recorded.clone());
        let offline_stand_ins = stand_ins.iter().map(|stand_in| stand_in.is_offline).collect();
        if !stand_ins.is_empty() {
            Arc::make_mut(&mut header).series.extend(stand_ins.into_iter().map(|stand_in| stand_in.series));
        }
        Totals {
            sum: Sum::new(header.series.len()),
            recorded,
            header,
            offline_stand_ins,
            ends: Ends::default(),
            scope: None,
        }
    }

    /// The header that groups and metrics are made from: that of the last interval, with a series for
    /// each place that should have been counted at any time.
    pub fn header(&self) -> &Arc<Header> {
        &self.header
    }

    pub fn scope(&self) -> Scope {
        let has_processes =
            || self.header.series.iter().any(|series| series.place.kind == PlaceKind::Process);
        let recorded = || Scope::of_kind(if has_processes() { ScopeKind::Process } else { ScopeKind::Node });
        self.scope.as_deref().cloned().unwrap_or_else(recorded)
    }

    /// Whether its last interval had this header, so that adding another such leaves its series as they are.
    pub fn is_under(&self, header: &Arc<Header>) -> bool {
        Arc::ptr_eq(&self.recorded, header)
    }

    /// The time that the intervals span, holes included. It is unknown across a reboot, or if the TSC was
    /// reset, as it may be in a suspend.
    pub fn seconds(&self) -> Option<f64> {
        let was_reset = self.sum.extent.is_some_and(|(start, end)| end.tsc < start.tsc);
        (self.sum.reboots == 0 && !was_reset && self.header.tsc_hz > 0.0)
            .then(|| self.in_seconds(self.sum.ticks))
    }

    fn in_seconds(&self, ticks: u64) -> f64 {
        if self.header.tsc_hz > 0.0 { ticks as f64 / self.header.tsc_hz } else { 0.0 }
    }

    pub(crate) fn is_interpolated(&self) -> bool {
        self.sum.is_interpolated
    }

    /// The start of the first interval and the end of the last.
    pub fn extent(&self) -> Option<(Moment, Moment)> {
        self.sum.extent
    }

    /// Starts again with no intervals, and the same series.
    pub fn clear(&mut self) {
        self.sum.clear();
        self.ends = Ends::default();
    }

    /// Adds an interval that follows those added so far.
    pub fn add(&mut self, interval: &Interval) {
        self.add_part(interval, Fraction::WHOLE);
    }

    fn add_part(&mut self, interval: &Interval, part: Fraction) {
        if !self.is_under(interval.header) {
            let mut later = Totals::new(interval.header.clone());
            later.add_part(interval, part);
            return self.merge(&later);
        }
        let before = self.sum.sampled_intervals();
        self.sum.add(interval, part);
        let added = self.sum.sampled_intervals() - before;
        if added == 0 {
            return;
        }
        let unrecorded =
            self.sum.tallies.iter_mut().zip(&self.header.series).skip(self.recorded.series.len());
        for (at, (tally, series)) in unrecorded.enumerate() {
            let (flag, is_absent) = match self.offline_stand_ins.get(at) {
                Some(true)
                    if interval
                        .earlier_header
                        .is_some_and(|earlier| !inventory::is_offline(earlier, &series.place)) =>
                {
                    (Some(Flag::HOTPLUG), false)
                }
                Some(true) => (Some(Flag::OFFLINE), true),
                Some(false) => (Some(Flag::NOT_MEASURED), false),
                None => (None, join::comes_and_goes(series)),
            };
            flag.into_iter().for_each(|flag| tally.flags.insert(flag));
            if is_absent {
                tally.extras_mut().absent_intervals += added;
            }
        }
    }
}
