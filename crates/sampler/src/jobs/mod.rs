//! The series that are counted for one job alone, for as long as its window is open.

mod cgroup_events;
mod cgroup_files;
mod resctrl;

use hwtally_events::Event;
use hwtally_hw::{Origin, cgroup::Cgroup};
use hwtally_model::{CpuList, Place, PlaceKind, WindowId};

pub(crate) use self::{cgroup_events::CgroupEvents, cgroup_files::CgroupFiles};
use crate::source::{NodeContext, Source};

/// What to count for a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobWatch {
    pub window: WindowId,
    pub cgroup: Option<Cgroup>,
    /// The cgroup was made after the window opened, so all that it has counted is the window's.
    pub is_cgroup_new: bool,
    /// Its CPUs, while no other job has any of them.
    pub own_cpus: Option<CpuList>,
    /// Others run on its CPUs too, so the kernel must count events for its cgroup.
    pub shares_cpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobSource {
    Files,
    Events,
    Resctrl,
}

impl JobWatch {
    /// The sources that it needs and that `before` did not. Events stay open once they are, since a job's
    /// counts must not lose a part.
    pub(crate) fn changes(&self, before: Option<&JobWatch>) -> Vec<JobSource> {
        let has_events = |watch: &JobWatch| watch.shares_cpus && watch.cgroup.is_some();
        let changes = [
            (JobSource::Files, before.is_none_or(|it| it.cgroup != self.cgroup)),
            (JobSource::Events, has_events(self) && !before.is_some_and(has_events)),
            (JobSource::Resctrl, before.is_none_or(|it| it.own_cpus != self.own_cpus)),
        ];
        changes.into_iter().filter_map(|(source, has_changed)| has_changed.then_some(source)).collect()
    }

    /// `None` where the node has no such source. `events` are those that a cgroup may count.
    pub(crate) fn open(
        &self,
        source: JobSource,
        node: &NodeContext,
        events: &[Event],
    ) -> Option<Box<dyn Source>> {
        // The host's cgroups do not keep a model's time.
        let cgroup = self.cgroup.as_ref().filter(|_| node.machine.origin() == Origin::Live);
        let place = Place { window: Some(self.window), ..Place::of_kind(PlaceKind::Cgroup) };
        Some(match source {
            JobSource::Files => Box::new(CgroupFiles::open(cgroup?, self.is_cgroup_new, &place)),
            JobSource::Events => Box::new(CgroupEvents::open(node, cgroup?, events, &place).ok()?),
            JobSource::Resctrl => Box::new(resctrl::Monitor::open(node, self.own_cpus.as_ref()?, &place)?),
        })
    }
}
