//! Which series of a header a job may see: those of places that are its alone.

use hwtally_model::{Cpu, CpuList, Header, Inventory, Place, PlaceKind, Presence, Series, Topology, Window};
use hwtally_protocol::is_metered;

const SHARED: &str = "it is shared with others; only a job that has all of its CPUs alone may see it";
const IN_STEPS: &str = "inside a job, energy is read in steps of a second or more";

/// The CPUs of a job, and those of the other jobs that ran beside it. `None` stands for the whole node.
pub struct Claims {
    own: Option<CpuList>,
    others: Vec<Option<CpuList>>,
    /// The windows of the job, and then of those others.
    jobs: Vec<Window>,
}

/// A header as a job sees it.
#[derive(Default)]
pub struct View {
    pub header: Header,
    /// For each of its series, the position in the whole header. This is `None` if the counts are withheld.
    pub positions: Vec<Option<usize>>,
}

impl Claims {
    pub fn new<'a>(job: &Window, others: impl Iterator<Item = &'a Window>) -> Self {
        let list = |window: &Window| window.labels.get(Window::CPUS).map(|list| list.parse::<CpuList>().ok());
        let jobs: Vec<Window> = [job.clone()].into_iter().chain(others.cloned()).collect();
        // A list that cannot be read gives its job nothing, and keeps the others off what is shared.
        Claims {
            own: list(job).map(Option::unwrap_or_default),
            others: jobs[1..].iter().map(|it| list(it).flatten()).collect(),
            jobs,
        }
    }

    pub fn view(&self, header: &Header) -> View {
        let cpus = header.topology.cpus.iter().filter(|cpu| self.was_given(cpu.id)).copied().collect();
        let unplaced = header.topology.unplaced.iter().copied().filter(|&id| self.was_given(id)).collect();
        let topology = Topology { cpus, unplaced, ..header.topology };
        let sockets = topology.sockets();
        let touches = |place: &Place| match (place.kind, place.cpu_id()) {
            (PlaceKind::Cgroup, _) => self.jobs.first().is_some_and(|job| place.window == Some(job.id)),
            (PlaceKind::Process | PlaceKind::Thread, _) => false,
            (_, Some(cpu)) => self.was_given(cpu),
            _ => place.socket.is_none_or(|socket| sockets.contains(&socket)),
        };
        let busy = BusyCpus::of(header, self);
        let (mut series, mut positions) = (Vec::new(), Vec::new());
        let of_cgroup =
            header.series.iter().filter(|it| it.place.kind == PlaceKind::Cgroup && touches(&it.place));
        let of_cgroup: Vec<&Series> = of_cgroup.collect();
        for (position, whole) in header.series.iter().enumerate() {
            let gpu_holders = || self.jobs.iter().map(|job| job.has_gpu(whole));
            let has_gpu = gpu_holders().next().flatten();
            if !has_gpu.unwrap_or_else(|| touches(&whole.place)) {
                continue;
            }
            let is_own = match has_gpu {
                Some(_) => gpu_holders().flatten().filter(|&has| has).count() == 1,
                None => self.has_alone(whole, header, &busy),
            };
            // The cgroup's count takes the place of those of the CPUs that it shares.
            if !is_own && of_cgroup.iter().any(|own| own.is_same_event(whole)) {
                continue;
            }
            let mut seen = whole.clone();
            if !is_own {
                seen.unavailable = Some(SHARED.to_owned());
            } else if is_metered(whole) {
                seen.caveat.get_or_insert_with(|| IN_STEPS.to_owned());
            }
            series.push(seen);
            positions.push(is_own.then_some(position));
        }
        let parts = header.inventory.parts.iter().filter(|part| touches(&part.place)).cloned().collect();
        let own_cpus: CpuList = topology.cpus.iter().map(|cpu| cpu.id).collect();
        let mut header = Header {
            series,
            topology,
            inventory: Inventory { parts },
            choices: Vec::new(),
            ..header.clone()
        };
        header
            .notes
            .push(format!("These are the counts of the job's own CPUs ({own_cpus}), not of the whole node."));
        View { header, positions }
    }

    fn was_given(&self, cpu: u32) -> bool {
        self.own.as_ref().is_none_or(|own| own.contains(cpu))
    }

    /// A job with no list may be anywhere, so it is alone only while there is no other.
    fn has_cpu_alone(&self, cpu: u32) -> bool {
        match &self.own {
            Some(own) => own.contains(cpu) && !self.others.iter().flatten().any(|other| other.contains(cpu)),
            None => self.others.is_empty(),
        }
    }

    fn has_alone(&self, series: &Series, header: &Header, busy: &BusyCpus) -> bool {
        let is_clear = |shares: &dyn Fn(&Cpu) -> bool| {
            self.others.iter().all(Option::is_some) && !busy.has_unplaced && !busy.placed.iter().any(shares)
        };
        match (series.place.kind, series.place.cpu_id(), series.place.socket) {
            (PlaceKind::Cgroup, ..) => true,
            (_, Some(id), _) => {
                let is_sibling = |other: &Cpu| {
                    header.topology.cpu(id).is_none_or(|it| {
                        (it.socket, it.die, it.core) == (other.socket, other.die, other.core)
                    })
                };
                self.has_cpu_alone(id)
                    && (!series.counts_whole_core() && !is_metered(series) || is_clear(&is_sibling))
            }
            (PlaceKind::Socket | PlaceKind::Die | PlaceKind::Box, _, Some(socket)) => {
                is_clear(&|cpu| cpu.socket == socket)
            }
            _ => is_clear(&|_| true),
        }
    }
}

/// The CPUs on which someone else may run.
struct BusyCpus {
    placed: Vec<Cpu>,
    has_unplaced: bool,
}

impl BusyCpus {
    fn of(header: &Header, claims: &Claims) -> Self {
        let offline = header.inventory.parts.iter().filter(|part| part.presence == Presence::Offline);
        let offline: CpuList = offline.filter_map(|part| part.place.cpu_id()).collect();
        let is_busy = |cpu: u32| !offline.contains(cpu) && !claims.has_cpu_alone(cpu);
        BusyCpus {
            placed: header.topology.cpus.iter().filter(|cpu| is_busy(cpu.id)).copied().collect(),
            has_unplaced: header.topology.unplaced.iter().any(|&cpu| is_busy(cpu)),
        }
    }
}

#[cfg(test)]
mod tests {
    use hwtally_model::{Backend, EventId, Unit};

    use super::*;

    /// Two sockets of one core with two threads each.
    fn visible(own: Option<&str>, others: &[Option<&str>]) -> String {
        let cpu = |id| Cpu { id, socket: id / 2, die: 0, core: 0, l3: None, numa_node: None };
        let at = |unit, name: String, place| Series { place, ..Series::counter(unit, name, Backend::Perf) };
        let mut series: Vec<_> =
            (0..4).map(|id| at(Unit::Core, format!("cpu{id}"), Place::cpu(id, None))).collect();
        let any = EventId::new("cpu", "config=0x20003c");
        series.push(Series { event: any, ..at(Unit::Core, "core0".into(), Place::cpu(0, None)) });
        series.extend((0..2).map(|id| at(Unit::Imc, format!("socket{id}"), Place::socket(id))));
        series.push(at(Unit::Os, "node".into(), Place::NODE));
        let topology = Topology { cpus: (0..4).map(cpu).collect(), ..Topology::default() };
        let header = Header { series, topology, ..Header::default() };
        let list = |text: Option<&str>| text.map(|text| text.parse().unwrap());
        let view =
            Claims { own: list(own), others: others.iter().copied().map(list).collect(), jobs: Vec::new() }
                .view(&header);
        let labels = view.positions.iter().flatten().map(|&position| header.series[position].label.as_str());
        labels.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_job_sees_only_the_places_that_are_its_alone() {
        assert_eq!(visible(Some("0"), &[]), "cpu0");
        assert_eq!(visible(Some("0-2"), &[Some("3")]), "cpu0 cpu1 cpu2 core0 socket0");
        assert_eq!(visible(Some("0-1"), &[Some("1-3")]), "cpu0");
        assert_eq!(visible(Some("0-1"), &[None]), "cpu0 cpu1");
        assert_eq!(visible(None, &[Some("3")]), "");
        assert_eq!(visible(None, &[]), "cpu0 cpu1 cpu2 cpu3 core0 socket0 socket1 node");
    }
}
