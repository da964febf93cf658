//! Draws which windows are jobs, and their CPUs.

use std::collections::BTreeMap;

use hwtally_model::{CpuList, WindowId};
use hwtally_sim::Spec;

use super::Dice;

/// In half of the histories most windows are. A job has the node, a socket, or some CPUs that may be another's too.
pub fn draw(dice: &mut Dice, spec: &Spec) -> BTreeMap<WindowId, CpuList> {
    let (seats, has_jobs) = (spec.seats(), dice.rng.bool());
    let package = |cpu: u32| spec.package_and_die(seats[cpu as usize].socket).0;
    let job = |window: u32| {
        let (all, some) = (0..seats.len() as u32, dice.rng.u32(..seats.len() as u32));
        let cpus: CpuList = match dice.rng.u32(..6) {
            0 => return None,
            1 => all.collect(),
            2 => all.filter(|&cpu| package(cpu) == package(some)).collect(),
            3 => all.filter(|&cpu| cpu == some || dice.rng.bool()).collect(),
            _ => all.filter(|cpu| cpu % 4 == window % 4).collect(),
        };
        (!cpus.0.is_empty()).then_some((WindowId(window.into()), cpus))
    };
    (1..=6).filter(|_| has_jobs).filter_map(job).collect()
}
