//! Which jobs were on the node at each sample.

use std::{collections::BTreeMap, ops::RangeInclusive};

use hwtally_model::{CpuList, Sequence, Window};
use hwtally_store::Recording;

use crate::{Result, selection::Locator};

/// A job that says where it ran.
pub(super) struct Tenant {
    pub window: Window,
    /// `None` if it could run on any.
    pub cpus: Option<CpuList>,
}

impl Tenant {
    pub fn is_job_of(&self, window: &Window) -> bool {
        self.window.labels.get(Window::JOB) == window.labels.get(Window::JOB)
    }

    pub fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }
}

#[derive(Default)]
pub(super) struct Tenancy {
    tenants: Vec<Tenant>,
    /// The positions of the tenants that were there from each of these samples until the next.
    spells: BTreeMap<Sequence, Vec<usize>>,
}

impl Tenancy {
    /// A job whose edge lies between two samples is there for all of that interval.
    pub fn during(recording: &Recording, samples: RangeInclusive<Sequence>) -> Result<Tenancy> {
        let (mut jobs, referee) = (recording.windows_open_during(samples)?, recording.referee());
        jobs.retain(|it| referee.is_job(it) && (it.cpus().is_some() || it.cgroup().is_some()));
        let mut changes = BTreeMap::<Sequence, Vec<(usize, bool)>>::new();
        for (position, range) in Locator::new(recording)?.of_windows(&jobs)?.into_iter().enumerate() {
            changes.entry(range.start.sequence).or_default().push((position, true));
            changes.entry(range.end.ceiling().max(range.start.sequence)).or_default().push((position, false));
        }
        let tenants: Vec<Tenant> =
            jobs.into_iter().map(|window| Tenant { cpus: window.cpus(), window }).collect();
        let mut present = Vec::new();
        let spell = |(sample, changes): (Sequence, Vec<(usize, bool)>)| {
            for (position, arrives) in changes {
                if arrives { present.push(position) } else { present.retain(|&it| it != position) }
            }
            // A step is part of the job whose window opened first.
            let is_step =
                |at: usize| present.iter().any(|&it| it < at && tenants[it].is_job_of(&tenants[at].window));
            (sample, present.iter().copied().filter(|&at| !is_step(at)).collect())
        };
        Ok(Tenancy { spells: changes.into_iter().map(spell).collect(), tenants })
    }

    /// Those that were there in the interval which starts at `sample`.
    pub fn after(&self, sample: Sequence) -> Vec<&Tenant> {
        let positions =
            self.spells.range(..=sample).next_back().into_iter().flat_map(|(_, positions)| positions);
        positions.map(|&position| &self.tenants[position]).collect()
    }

    /// The samples after `first` and before `last` at which a job came or went.
    pub fn changes(&self, first: Sequence, last: Sequence) -> impl Iterator<Item = Sequence> {
        self.spells.range(first + 1..).map(|(&sample, _)| sample).take_while(move |&sample| sample < last)
    }
}
