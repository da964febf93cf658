//! The open sources, and where the series of each lie in a sample.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
};

use hwtally_model::{Part, Series, Unit, WindowId};

use crate::{
    jobs::JobSource,
    source::{RawSeries, Source},
};

pub struct OpenSource {
    pub source: Box<dyn Source>,
    /// The positions of its events in each event set.
    pub sets: Vec<Vec<usize>>,
    /// The positions of its series in a sample.
    pub series: Range<usize>,
    /// The units that it reads.
    pub units: BTreeSet<Unit>,
    /// The job for which alone it counts, and as what.
    pub job: Option<(WindowId, JobSource)>,
}

#[derive(Default)]
pub struct Sources {
    pub open: Vec<OpenSource>,
    /// A series for each event that no back end would take, so that the recording says why.
    refused: Vec<RawSeries>,
    /// The positions of those series in a sample.
    pub unmeasured: Range<usize>,
    /// A source of a job has come or gone since the series were laid out.
    have_changed: bool,
}

impl Sources {
    pub fn new(refused: Vec<RawSeries>) -> Sources {
        Sources { refused, ..Sources::default() }
    }

    pub fn add(&mut self, source: Box<dyn Source>, sets: Vec<Vec<usize>>) {
        self.open.push(OpenSource { source, sets, series: 0..0, units: BTreeSet::new(), job: None });
    }

    /// Puts `source` in the place of the one that a job has as `role`.
    pub fn set_for_job(
        &mut self,
        role: (WindowId, JobSource),
        source: Option<Box<dyn Source>>,
        set_count: usize,
    ) {
        self.have_changed |=
            self.open.extract_if(.., |open| open.job == Some(role)).count() > 0 || source.is_some();
        let open = |source| OpenSource {
            source,
            sets: vec![Vec::new(); set_count],
            series: 0..0,
            units: BTreeSet::new(),
            job: Some(role),
        };
        self.open.extend(source.map(open));
    }

    /// The series of a sample, as the sources now give them.
    pub fn lay_out(&mut self) -> Vec<RawSeries> {
        let mut all = Vec::new();
        for open in &mut self.open {
            let own = open.source.raw_series();
            // A job's copies of events do not say when their units were read.
            let is_copy = |series: &Series| open.job.is_some() && series.unit != Unit::Cgroup;
            let measured = own.iter().filter(|it| it.series.unavailable.is_none() && !is_copy(&it.series));
            open.units = measured.map(|it| it.series.unit).collect();
            open.series = all.len()..all.len() + own.len();
            all.extend(own);
        }
        // An event that was refused for want of a device is measured once there is one.
        let measured: HashSet<_> = all.iter().map(|it| it.series.event.clone()).collect();
        let first = all.len();
        all.extend(self.refused.iter().filter(|it| !measured.contains(&it.series.event)).cloned());
        self.unmeasured = first..all.len();
        all
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.open.iter().flat_map(|open| open.source.parts())
    }

    pub fn each(&mut self) -> impl Iterator<Item = &mut Box<dyn Source>> {
        self.open.iter_mut().map(|open| &mut open.source)
    }

    /// Returns whether any series came or went.
    pub fn follow_devices(&mut self) -> bool {
        let have_changed = std::mem::take(&mut self.have_changed);
        self.each().fold(have_changed, |changed, source| source.follow_devices() | changed)
    }

    /// Asks every source, whatever the others answer.
    pub fn pause(&mut self) -> Result<(), String> {
        self.each().map(|source| source.pause()).fold(Ok(()), Result::and)
    }
}
