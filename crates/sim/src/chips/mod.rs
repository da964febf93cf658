//! Each processor's registers and their addresses.

mod arm;
mod discovery;
mod ice_lake;
mod intel;
mod sapphire;
mod skylake;
mod zen;

use crate::{Chip, Spec, bank::Bank, board::Board, design::Role, mask::bit};

pub use intel::core_counters;

pub fn build(spec: Spec) -> Board {
    let mut board = Board::empty(spec);
    match board.spec.chip {
        Chip::SkylakeSp | Chip::CascadeLake => skylake::populate(&mut board),
        Chip::IceLakeSp => ice_lake::populate(&mut board),
        Chip::SapphireRapids | Chip::EmeraldRapids | Chip::GraniteRapids | Chip::Unknown => {
            sapphire::populate(&mut board)
        }
        Chip::Zen2 | Chip::Zen3 | Chip::Zen4 | Chip::Zen5 => zen::populate(&mut board),
        _ => arm::populate(&mut board),
    }
    for bank in &mut board.banks {
        power_on(bank, &board.spec, &board.meter);
    }
    board
}

/// Puts a CPU's controls and programmable counters back as they were when the node started.
pub fn reset_cpu(board: &mut Board, cpu: usize) {
    let bank = &mut board.banks[cpu];
    for at in 0..bank.cells.len() {
        let register = &bank.design.registers[at];
        if register.writable != 0 {
            bank.set(at, register.initial, &board.meter);
        }
    }
    power_on(bank, &board.spec, &board.meter);
}

fn power_on(bank: &mut Bank, spec: &Spec, meter: &crate::meter::Meter) {
    let design = bank.design.clone();
    let watchdog = spec.nmi_watchdog && design.name == "core";
    let is_amd = spec.chip.is_amd();
    for (at, register) in design.registers.iter().enumerate() {
        let cell = &mut bank.cells[at];
        match register.role {
            Role::Fixed(1, ..) if watchdog => bank.watchdog = Some(at),
            Role::Counter(0) if watchdog && is_amd => bank.watchdog = Some(at),
            Role::FixedControl if watchdog => cell.value = 0xB0,
            Role::Selector(0) if watchdog && is_amd => cell.value = 0x53_0076,
            Role::GlobalControl if watchdog => cell.value |= bit(if is_amd { 0 } else { 33 }),
            Role::Metric(..) => {}
            role if role.counts() && spec.near_wrap && meter.seconds() == 0.0 => {
                cell.value = register.held - 15
            }
            // As after some days of uptime.
            Role::Free(..) if meter.seconds() == 0.0 => cell.value = register.held.min(bit(50)) / 5,
            _ => {}
        }
        bank.left[at].expected = cell.value;
    }
    bank.rewire(meter);
}
