//! What GPUs tell, of any vendor.

use hwtally_model::Unit::Gpu;

use super::row::{Code, Row, row};
use crate::model_set::{ANY, ModelSet};

const FILE: &[(ModelSet, Code)] = &[(ANY, Code::File)];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row(Gpu, "gpu.utilization", "Share of the time in which any kernel ran", FILE),
    row(Gpu, "gpu.memory_utilization", "Share of the time in which the GPU's memory was read or written", FILE),
    row(Gpu, "gpu.memory_used", "GPU memory that is allocated", FILE),
    row(Gpu, "gpu.memory_total", "GPU memory that is fitted", FILE),
    row(Gpu, "gpu.power", "Power of the GPU and its memory", FILE),
    row(Gpu, "gpu.energy", "Energy used by the GPU and its memory", FILE),
    row(Gpu, "gpu.temperature", "Temperature of the GPU", FILE),
    row(Gpu, "gpu.clock", "Clock of the GPU's cores", FILE),
    row(Gpu, "gpu.memory_clock", "Clock of the GPU's memory", FILE),
    row(Gpu, "gpu.throttle_reasons", "What holds the GPU's clock down, in NVML's bits", FILE),
    row(Gpu, "gpu.power_throttled", "Time that the power limit slowed the GPU", FILE),
    row(Gpu, "gpu.thermal_throttled", "Time that its temperature slowed the GPU", FILE),
    row(Gpu, "gpu.link_sent", "Data sent over NVLink, or written over xGMI", FILE),
    row(Gpu, "gpu.link_received", "Data received over NVLink, or read over xGMI", FILE),
    row(Gpu, "gpu.pcie_send_rate", "Rate of data from the GPU over PCIe", FILE),
    row(Gpu, "gpu.pcie_receive_rate", "Rate of data to the GPU over PCIe", FILE),
    row(Gpu, "gpu.processes", "Processes that use the GPU", FILE),
];
