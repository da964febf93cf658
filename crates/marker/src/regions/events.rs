//! Which events threads count.

use hwtally_hw::perf::{Attributes, HARDWARE, SOFTWARE, ThreadGroup};
use hwtally_model::{Backend, Place, PlaceKind, Quantity, Series, Unit};
use hwtally_protocol::{REGION_EVENTS_VARIABLE, RegionEvent};

const USER_MODE: &str = "counted in user mode only, as kernel.perf_event_paranoid demands";

/// Those that `hwtally run` chose; or else the best that the kernel gives this user.
pub fn choose() -> Vec<RegionEvent> {
    if let Some(events) =
        std::env::var(REGION_EVENTS_VARIABLE).ok().and_then(|it| serde_json::from_str(&it).ok())
    {
        return events;
    }
    let event = |kind, config, unit, name: &str, exclude_kernel| {
        let series =
            Series { place: Place::of_kind(PlaceKind::Thread), ..Series::counter(unit, name, Backend::Perf) };
        RegionEvent { kind, config: [config, 0, 0], exclude_user: false, exclude_kernel, series }
    };
    let core = |exclude_kernel: bool| {
        let mut events = [(1, "instructions"), (0, "cycles")]
            .map(|(config, name)| event(HARDWARE, config, Unit::Core, name, exclude_kernel));
        events.iter_mut().for_each(|it| it.series.caveat = exclude_kernel.then(|| USER_MODE.into()));
        events.to_vec()
    };
    // The clock counts kernel time whatever it is told.
    let mut clock = event(SOFTWARE, 1, Unit::Software, "task-clock", true);
    (clock.series.scale, clock.series.quantity) = (1e-9, Quantity::SUMMED_TIME);
    let faults = event(SOFTWARE, 2, Unit::Software, "page-faults", false);
    let choices = [core(false), core(true), vec![clock.clone(), faults], vec![clock]];
    choices.into_iter().find(|events| open(events).is_some()).unwrap_or_default()
}

/// A group of the first events, and how many it has.
pub fn open_as_many_as_fit(events: &[RegionEvent]) -> (Option<ThreadGroup>, usize) {
    let opened = (1..=events.len()).rev().find_map(|count| Some((Some(open(&events[..count])?), count)));
    opened.unwrap_or((None, 0))
}

fn open(events: &[RegionEvent]) -> Option<ThreadGroup> {
    let attributes = |&RegionEvent { kind, config, exclude_user, exclude_kernel, .. }: &RegionEvent| {
        Attributes { kind, config, exclude_user, exclude_kernel }
    };
    ThreadGroup::open(&Vec::from_iter(events.iter().map(attributes))).ok()
}
