//! Draws a node. It is small, so that a history is cheap.

use hwtally_sim::{Chip, Numbering, Spec};

use super::{Dice, config::REGISTER_FAULTS};
use crate::{events::Event, history::Fault};

pub fn draw(dice: &mut Dice) -> Spec {
    let needs_uncore_boxes = dice.allows(Fault::HiddenChannel) || dice.allows(Fault::Freeze);
    let needs_tables =
        REGISTER_FAULTS.iter().chain(&[Fault::Rotation, Fault::SetPerRun]).any(|&it| dice.allows(it));
    let suits = |&chip: &Chip| {
        (!needs_uncore_boxes || !chip.is_amd() && Event::DramReads.is_on(chip))
            && (!needs_tables || chip != Chip::Unknown)
    };
    // Cascade Lake has more chances, as only it comes with two dies in a package.
    let all = Chip::all().chain([Chip::CascadeLake; 2]);
    let chip = dice.pick(&all.filter(suits).collect::<Vec<_>>());

    let dies_per_package = if chip == Chip::CascadeLake { dice.pick(&[1, 2, 2]) } else { 1 };
    let needs_two = dice.allows(Fault::OfflineDie) || dice.allows(Fault::HiddenChannel);
    let sockets = match dies_per_package {
        1 if chip.is_amd() => dice.rng.u32(1 + u32::from(needs_two)..=2),
        1 => dice.pick(&[1 + u32::from(needs_two), 2, 2, 2, 3]),
        _ => dice.pick(&[2, 4]),
    };
    let cores = if sockets > 2 { dice.rng.u32(1..=2) } else { dice.rng.u32(2..=3) };
    let mut spec = Spec {
        sockets,
        dies_per_package,
        cores,
        slices: if chip.is_amd() { 1 } else { 2 },
        smt: sockets * cores <= 4 && dice.rng.bool(),
        clusters: if cores > 1 && dice.one_in(3) { 2 } else { 1 },
        numbering: dice.pick(&[Numbering::Blocks, Numbering::Interleaved, Numbering::SiblingsAdjacent]),
        reversed_buses: dice.one_in(4),
        near_wrap: dice.allows(Fault::Wrap),
        nmi_watchdog: !chip.is_amd() && dice.one_in(6),
        ..Spec::of(chip)
    };

    // CPU 0 is always online.
    let seats = spec.seats();
    if dice.allows(Fault::OfflineCpu) {
        spec.offline.extend((0..dice.rng.u32(1..=2)).map(|_| dice.rng.u32(1..seats.len() as u32)));
    }
    if dice.allows(Fault::OfflineDie) {
        let die = dice.rng.u32(1..sockets);
        spec.offline.extend((0..).zip(&seats).filter(|(_, seat)| seat.socket == die).map(|(cpu, _)| cpu));
    }
    if dice.allows(Fault::HiddenChannel) {
        spec.hidden_channels.push((dice.rng.u32(..sockets), dice.rng.u32(..6)));
    }
    spec
}
