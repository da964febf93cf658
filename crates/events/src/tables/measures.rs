//! What each built-in event measures.

use hwtally_model::{Bounds, Dimension, Kind, Quantity, Unit};

use crate::event::CPU_TIME;

/// RAPL's registers are updated about once a millisecond.
const RAPL_STEP_SECONDS: f64 = 0.001;
/// The kernel weighs each CPU's stalls by its busy time in timer ticks, of which there are at least 100 a second.
const STALLS: Quantity = Quantity::OWN_TIME.in_steps_of(0.01);
/// Cray's controller refreshes its files ten times a second.
const CRAY_ENERGY: Quantity = Quantity::ENERGY.in_steps_of(0.1);

pub(super) fn measures(unit: Unit, name: &str) -> (Kind, Quantity) {
    if let Some(measures) = of_files(unit, name) {
        return measures;
    }
    let counter = |quantity| (Kind::Counter, quantity);
    match (unit, name) {
        (Unit::Rapl, "PKG_THROTTLED") => counter(Quantity::SUMMED_TIME.in_steps_of(RAPL_STEP_SECONDS)),
        (Unit::Rapl, _) => counter(Quantity::ENERGY.in_steps_of(RAPL_STEP_SECONDS)),
        (Unit::Package, "TEMPERATURE") => (Kind::Gauge, Quantity::TEMPERATURE),
        (Unit::Package, "THERM_STATUS" | "CORE_LIMIT_REASONS" | "RING_LIMIT_REASONS") => {
            (Kind::Bits, Quantity::EVENTS)
        }
        (Unit::Gpu, name) => of_gpu(name),
        (Unit::Power, _) => (Kind::Gauge, Quantity::NODE_POWER),
        (Unit::Net, _) => counter(Quantity::BYTES),
        (Unit::Iio, name) if name.contains("BANDWIDTH") => counter(Quantity::BYTES),
        (Unit::Software, "cpu-clock" | "task-clock") => counter(Quantity::SUMMED_TIME),
        (Unit::Os, name) if name.starts_with("cpu.") => counter(CPU_TIME),
        (Unit::Os, "hugepages.free") => (Kind::Gauge, Quantity::EVENTS),
        _ => counter(Quantity::EVENTS),
    }
}

/// Of memory, storage, Ethernet and power meters, unless it is a plain count.
fn of_files(unit: Unit, name: &str) -> Option<(Kind, Quantity)> {
    use Unit::{Disk, Ethernet, Lustre, Memory, Nfs, Os, Power};
    Some(match (unit, name.split_once('.')?) {
        (Memory, _) => (Kind::Gauge, Quantity::BYTES),
        (Os, ("pressure", _)) => (Kind::Counter, STALLS),
        (Ethernet, _) | (Disk | Nfs | Lustre, (_, "read" | "written")) => (Kind::Counter, Quantity::BYTES),
        (Power, ("grace", _)) => (Kind::Gauge, Quantity::NODE_POWER),
        (Power, (_, what)) if what.ends_with("energy") => (Kind::Counter, CRAY_ENERGY),
        _ => return None,
    })
}

/// GPU drivers give power and utilisation as means over as much as the last second.
const MEAN_SECONDS: f64 = 1.0;
/// Their counters move at least this often.
const STEP_SECONDS: f64 = 0.1;
const SHARE: Quantity = Quantity { is_averaged: true, ..Quantity::new(Dimension::Count, Bounds::SHARE) };
/// The top is far above any GPU's clock, and below 65,535 MHz, which is an error code.
const CLOCK: Quantity =
    Quantity { is_averaged: true, ..Quantity::new(Dimension::Frequency, Bounds::between(0.0, 50e9)) };

fn of_gpu(name: &str) -> (Kind, Quantity) {
    match name {
        "gpu.utilization" | "gpu.memory_utilization" => (Kind::Gauge, SHARE.in_steps_of(MEAN_SECONDS)),
        "gpu.memory_used" | "gpu.memory_total" => (Kind::Gauge, Quantity::BYTES),
        "gpu.power" => (Kind::Gauge, Quantity::NODE_POWER.in_steps_of(MEAN_SECONDS)),
        "gpu.energy" => (Kind::Counter, Quantity::ENERGY.in_steps_of(STEP_SECONDS)),
        "gpu.temperature" => (Kind::Gauge, Quantity::TEMPERATURE),
        "gpu.clock" | "gpu.memory_clock" => (Kind::Gauge, CLOCK),
        "gpu.throttle_reasons" => (Kind::Bits, Quantity::EVENTS),
        "gpu.power_throttled" | "gpu.thermal_throttled" => {
            (Kind::Counter, Quantity::OWN_TIME.in_steps_of(STEP_SECONDS))
        }
        "gpu.link_sent" | "gpu.link_received" => (Kind::Counter, Quantity::BYTES),
        "gpu.pcie_send_rate" | "gpu.pcie_receive_rate" => (Kind::Gauge, Quantity::of(Dimension::DataRate)),
        _ => (Kind::Gauge, Quantity::EVENTS),
    }
}
