//! Leaves in totals only the series that belong to a scope.

use std::sync::Arc;

use hwtally_model::{Dimension, Header, Place, PlaceKind, Series, Unit, Window, WindowId};
use hwtally_store::{Levels, Sum};

use super::{Totals, inventory::is_offline};
use crate::scope::Scope;

const PEAK: &str = "cgroup.memory_peak";
const TRAFFIC: &str = "resctrl.traffic";

/// All that decides which series of a header a scope has.
#[derive(Clone, PartialEq)]
pub(super) struct Sight {
    pub scope: Scope,
    /// The job whose own series it has.
    pub job: Option<WindowId>,
    pub gpus: Option<String>,
    pub has_neighbours: bool,
    /// It had its sockets to itself, so their memory controllers tell its traffic better than resctrl.
    pub has_own_sockets: bool,
    /// Its cgroup's peak of memory was reached within its time.
    pub has_peak: bool,
}

/// Totals of one header and one sight get one narrowed header, so that what is planned for it can be used again.
#[derive(Default)]
pub(super) struct Narrower(Option<Narrowing>);

struct Narrowing {
    whole: Arc<Header>,
    sight: Sight,
    header: Arc<Header>,
    /// Where each series of `header` is in `whole`.
    positions: Vec<usize>,
}

impl Narrower {
    pub fn narrow(&mut self, totals: &Totals, sight: Sight, window: Option<&Window>) -> Totals {
        self.0.take_if(|known| !Arc::ptr_eq(&known.whole, &totals.header) || known.sight != sight);
        let Narrowing { sight, header, positions, .. } = self.0.get_or_insert_with(|| {
            let (header, positions) = sight.view(&totals.header, window);
            Narrowing { whole: totals.header.clone(), sight, header: Arc::new(header), positions }
        });
        let mut tallies: Vec<_> =
            positions.iter().map(|&position| totals.sum.tallies[position].clone()).collect();
        for (tally, _) in tallies.iter_mut().zip(&header.series).filter(|(_, series)| series.label == PEAK) {
            tally.extras_mut().levels = tally.extras().levels.map(|levels| Levels::steady(levels.max));
            // The peak of the whole time is known at its end.
            tally.intervals += std::mem::take(&mut tally.extras_mut().absent_intervals);
        }
        Totals {
            recorded: header.clone(),
            header: header.clone(),
            offline_stand_ins: Arc::default(),
            sum: Sum { tallies, ..totals.sum },
            ends: totals.ends,
            scope: Some(Arc::new(sight.scope.clone())),
        }
    }
}

impl Totals {
    /// Whether the peak of a job's memory was reached within these totals. One from before the job reads 0.
    pub(super) fn has_peak_of(&self, job: WindowId, is_whole_job: bool) -> bool {
        let at = self.header.series.iter().position(|it| it.place.window == Some(job) && it.label == PEAK);
        at.and_then(|at| self.sum.tallies[at].extras().levels)
            .is_some_and(|it| it.max > if is_whole_job { 0 } else { it.min })
    }
}

impl Sight {
    /// The narrowed header, and where each of its series is in `whole`.
    fn view(&self, whole: &Header, window: Option<&Window>) -> (Header, Vec<usize>) {
        let Sight { scope, job, .. } = self;
        let (topology, is_own) =
            (&whole.topology, |series: &Series| job.is_some() && series.place.window == *job);
        let all = || topology.cpus.iter().map(|cpu| cpu.id).chain(topology.unplaced.iter().copied());
        let is_whole_node = scope.cpus.is_some()
            && !self.has_neighbours
            && all().all(|cpu| scope.has_cpu(cpu) || is_offline(whole, &Place::cpu(cpu, None)));
        // A CPU that the kernel hides may be on any socket.
        let has_hidden = topology
            .unplaced
            .iter()
            .any(|&cpu| scope.has_cpu(cpu) && !is_offline(whole, &Place::cpu(cpu, None)));
        let touches = |socket: Option<u32>| match socket {
            Some(socket) => has_hidden || topology.cpus_of(socket).any(|cpu| scope.has_cpu(cpu.id)),
            None => topology.unplaced.iter().any(|&cpu| scope.has_cpu(cpu)),
        };
        let copies: Vec<&Series> =
            whole.series.iter().filter(|it| is_own(it) && it.unit != Unit::Cgroup).collect();
        let belongs = |series: &Series| match series.place.kind {
            _ if series.place.window.is_some() => {
                let is_useful = match series.label.as_str() {
                    PEAK => self.has_peak,
                    TRAFFIC => !self.has_own_sockets,
                    _ => true,
                };
                is_own(series) && is_useful && series.place.socket.is_none_or(|it| touches(Some(it)))
            }
            // The idle time of CPUs that it was not given is not a cgroup's.
            PlaceKind::Cpu if scope.cpus.is_none() => series.unit != Unit::Os,
            PlaceKind::Cpu => series.place.index.is_some_and(|cpu| scope.has_cpu(cpu)),
            PlaceKind::Process | PlaceKind::Thread => job.is_some(),
            _ if let Some(has_gpu) = window.and_then(|it| it.has_gpu(series)) => has_gpu,
            _ if is_whole_node => true,
            PlaceKind::Socket | PlaceKind::Die | PlaceKind::Box => touches(series.place.socket),
            // An event that is not measured anywhere stays, to say why.
            PlaceKind::Node if series.unavailable.is_some() => true,
            PlaceKind::Node => matches!(series.quantity.dimension, Dimension::Energy | Dimension::Power),
            _ => false,
        };
        let positions: Vec<usize> =
            (0..whole.series.len()).filter(|&at| belongs(&whole.series[at])).collect();
        let seen = |&at: &usize| {
            let series = &whole.series[at];
            // A cgroup's count is not known for each CPU, so neither is a sum that holds it.
            let is_of_cgroup = series.place.kind == PlaceKind::Cpu
                && (scope.cpus.is_none() || copies.iter().any(|copy| copy.is_same_event(series)));
            let place = match is_of_cgroup {
                true => Place { socket: series.place.socket, ..Place::of_kind(PlaceKind::Cgroup) },
                false => Place { window: None, ..series.place.clone() },
            };
            Series { place, ..series.clone() }
        };
        let series = positions.iter().map(seen).collect();
        (whole.with_series(series), positions)
    }
}
