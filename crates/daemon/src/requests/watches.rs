//! Tells the sampler what to count for each job, as jobs come and go and their cgroups appear.

use std::collections::BTreeMap;

use hwtally_model::WindowId;
use hwtally_sampler::JobWatch;

use super::jobs::Job;
use crate::sampling::{Control, SamplerHandle};

type Jobs = BTreeMap<WindowId, Job>;

pub struct Watches {
    sampler: SamplerHandle,
    told: BTreeMap<WindowId, JobWatch>,
}

impl Watches {
    pub fn new(sampler: SamplerHandle) -> Self {
        Watches { sampler, told: BTreeMap::new() }
    }

    /// Passes on what has changed. A new job can change what is counted for those whose CPUs it shares.
    pub fn follow(&mut self, jobs: &Jobs) {
        for (&window, job) in jobs {
            let is_in_the_way = |other: &Job| match (&job.cpus, &other.cpus) {
                _ if other.id() == job.id() => false,
                (Some(own), Some(theirs)) => !own.0.is_disjoint(&theirs.0),
                (Some(_), None) => other.is_unconfined(),
                (None, _) => false,
            };
            let shares_cpus = job.is_unconfined() || jobs.values().any(is_in_the_way);
            // A step is part of the job that came first, which keeps its CPUs in resctrl.
            let is_step = jobs.range(..window).any(|(_, other)| other.id() == job.id());
            let watch = JobWatch {
                window,
                cgroup: job.cgroup.clone(),
                is_cgroup_new: job.awaits_cgroup(),
                own_cpus: job.cpus.clone().filter(|_| !shares_cpus && !is_step),
                shares_cpus,
            };
            if self.told.get(&window) != Some(&watch) {
                drop(self.sampler.control(Control::Watch(Box::new(watch.clone()))));
                self.told.insert(window, watch);
            }
        }
    }

    pub fn look_for_cgroups(&mut self, jobs: &mut Jobs) {
        let mut is_any_awaited = false;
        for (&window, job) in jobs.iter_mut().filter(|(_, job)| job.is_being_set_up()) {
            is_any_awaited = true;
            let labels = job.look_for_cgroup();
            if !labels.is_empty() {
                drop(self.sampler.control(Control::Relabel(window, labels)));
            }
        }
        if is_any_awaited {
            self.follow(jobs);
        }
    }

    /// Call it once the ends have gone to the sampler, whose last sample for a job must still have its series.
    pub fn drop_ended(&mut self, jobs: &Jobs) {
        for (window, _) in self.told.extract_if(.., |window, _| !jobs.contains_key(window)) {
            drop(self.sampler.control(Control::Unwatch(window)));
        }
    }
}
