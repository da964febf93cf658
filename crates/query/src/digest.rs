//! One number for each event of a scope. Digests add up over hosts, ranks and calls, and can be stored.

use std::sync::Arc;

use hwtally_model::{Header, Peaks, PlaceKind, Series, Unit};
use serde::{Deserialize, Serialize};

use crate::{
    Across, By, Figure, Group, Measured, MetricRow, Metrics, Totals, group::events, groups, metrics::Numbers,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    /// It has one series for each event, which stands for all of that event's.
    header: Arc<Header>,
    /// For each event, its number and how many sockets that has values from.
    numbers: Vec<(Measured, usize)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CounterRow {
    #[serde(flatten)]
    pub group: Group,
    #[serde(flatten)]
    pub figure: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A digest as reports give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Rows {
    pub counters: Vec<CounterRow>,
    pub metrics: Vec<MetricRow>,
}

impl Rows {
    pub fn metric(&self, name: &str) -> Option<&MetricRow> {
        self.metrics.iter().find(|row| row.name == name)
    }
}

impl Digest {
    pub fn of(totals: &Totals) -> Digest {
        Digest::of_series(totals, |_| true)
    }

    /// What was counted in a command's processes, if anything was.
    pub fn of_processes(totals: &Totals) -> Option<Digest> {
        let is_of_process = |series: &Series| series.place.kind == PlaceKind::Process;
        totals.header().series.iter().any(is_of_process).then(|| Digest::of_series(totals, is_of_process))
    }

    fn of_series(totals: &Totals, is_wanted: impl Fn(&Series) -> bool) -> Digest {
        let whole = totals.header();
        let mut events = events(whole);
        events.retain(|members| is_wanted(&whole.series[members[0]]));
        let like = |members: &Vec<usize>| {
            let series = members.iter().map(|&at| &whole.series[at]);
            series.min_by_key(|it| it.unavailable.is_some()).unwrap_or(&whole.series[members[0]]).clone()
        };
        let number = |members: &Vec<usize>| (totals.measure_series(members), totals.sockets_counted(members));
        let header = Header {
            inventory: Default::default(),
            choices: Vec::new(),
            ..whole.with_series(events.iter().map(like).collect())
        };
        Digest { header: Arc::new(header), numbers: events.iter().map(number).collect() }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether it has a number for each series. One that was read from a damaged file may not.
    pub fn is_whole(&self) -> bool {
        self.numbers.len() == self.header.series.len()
    }

    pub fn rows(&self) -> Rows {
        let counter = |group: crate::Group| {
            let measured = self.measure_series(&group.members);
            CounterRow { group, figure: measured.figure(), reason: measured.reason() }
        };
        Rows {
            counters: groups(&self.header, By::Node).into_iter().map(counter).collect(),
            metrics: self.metrics(),
        }
    }

    pub fn metrics(&self) -> Vec<MetricRow> {
        Metrics::new(&self.header, By::Node).evaluate(self)
    }

    /// Makes its reasons name this host or rank, and none of its places.
    pub fn named(mut self, name: &str) -> Digest {
        self.numbers.iter_mut().for_each(|(measured, _)| measured.put_in_one_place(name));
        self
    }

    /// Takes its rates over a longer time, in the rest of which it counted nothing.
    pub(crate) fn spread_over(mut self, seconds: f64) -> Digest {
        self.numbers.iter_mut().for_each(|(measured, _)| measured.spread_over(seconds));
        self
    }

    /// Takes in `count` places of which nothing is known. Each is as large as the average of `known` others, or
    /// of unknown size if there are none.
    pub fn add_missing(&mut self, count: usize, known: usize, why: &str) {
        self.numbers
            .iter_mut()
            .filter(|_| count > 0)
            .for_each(|(it, _)| it.add_missing(count as f64 / known as f64, why));
    }

    /// Adds `other`. An event that only one of them has is missing from the sum, unless it is of a GPU.
    pub fn merge(&mut self, other: Digest, across: Across) {
        const LACKING: &str = "it was not counted in every part of the sum";
        let header = Arc::make_mut(&mut self.header);
        let mut is_in_both = vec![false; self.numbers.len()];
        for (series, (mut measured, sockets)) in other.header.series.iter().zip(other.numbers) {
            let Some(at) = header.series.iter().position(|own| own.is_same_event(series)) else {
                if series.unit != Unit::Gpu {
                    measured.add_missing(1.0, LACKING);
                }
                header.series.push(series.clone());
                self.numbers.push((measured, sockets));
                continue;
            };
            let (own, own_sockets) = &mut self.numbers[at];
            let is_added = own.merge(measured, across).is_ok();
            is_in_both.get_mut(at).into_iter().for_each(|it| *it = is_added);
            *own_sockets =
                if across == Across::Places { *own_sockets + sockets } else { sockets.max(*own_sockets) };
            if series.place.kind == PlaceKind::Cgroup || header.series[at].unavailable.is_some() {
                header.series[at] = series.clone();
            }
        }
        for (at, _) in is_in_both
            .into_iter()
            .enumerate()
            .filter(|&(at, is_in_both)| !is_in_both && header.series[at].unit != Unit::Gpu)
        {
            self.numbers[at].0.add_missing(1.0, LACKING);
        }
        // Formulas know one rate of the TSC.
        if (other.header.tsc_hz / header.tsc_hz - 1.0).abs() > 0.001 {
            header.tsc_hz = 0.0;
        }
        // They know one peak, too.
        let is_alike = |own: &Peaks| {
            let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 0.02;
            other.header.peaks.is_some_and(|it| {
                is_near(it.flops_per_core, own.flops_per_core)
                    && is_near(it.bytes_per_socket, own.bytes_per_socket)
            })
        };
        header.peaks = header.peaks.filter(is_alike);
        header.simulated = header.simulated.take().or_else(|| other.header.simulated.clone());
    }

    pub fn sum(digests: impl IntoIterator<Item = Digest>, across: Across) -> Option<Digest> {
        digests.into_iter().reduce(|mut sum, other| {
            sum.merge(other, across);
            sum
        })
    }
}

impl Numbers for Digest {
    fn measure_series(&self, members: &[usize]) -> Measured {
        self.numbers[members[0]].0.clone()
    }

    fn sockets_counted(&self, members: &[usize]) -> usize {
        self.numbers[members[0]].1
    }
}
