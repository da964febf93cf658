//! The kernels whose counts are known, and what runs them.

use anyhow::Result;
use hwtally_daemon::Plan;
use hwtally_sampler::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Kernel {
    PageFaults,
    Instructions,
    Branches,
    #[strum(serialize = "dram_read_bytes")]
    DramReads,
    #[strum(serialize = "dram_write_bytes")]
    DramWrites,
}

/// Where a kernel's count shows.
#[derive(Clone, Copy)]
pub enum Gauge {
    Event(&'static str),
    /// A rate, which times the window's length is the count.
    Metric(&'static str),
}

impl Kernel {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The first that the CPU has is used. Before Zen 4, AMD counts reads and writes together.
    pub fn gauges(self) -> &'static [Gauge] {
        match self {
            Kernel::PageFaults => &[Gauge::Event("page-faults")],
            Kernel::Instructions => &[Gauge::Event("instructions")],
            Kernel::Branches => &[Gauge::Event("branches")],
            Kernel::DramReads => &[Gauge::Metric("dram_read_bandwidth"), Gauge::Metric("dram_bandwidth")],
            Kernel::DramWrites => &[Gauge::Metric("dram_write_bandwidth"), Gauge::Metric("dram_bandwidth")],
        }
    }

    /// Prefetchers and directories move some data of their own.
    pub fn tolerance(self) -> f64 {
        if matches!(self, Kernel::DramReads | Kernel::DramWrites) { 0.10 } else { 0.01 }
    }
}

/// Something that runs kernels on one CPU.
pub trait Bench {
    /// How to sample it.
    fn plan(&self, kernel: Kernel, settings: Settings) -> Plan;
    fn cpu(&self) -> u32;
    /// Does whatever must not be counted.
    fn prepare(&mut self, kernel: Kernel) -> Result<()>;
    /// Returns the true count.
    fn run(&mut self, kernel: Kernel) -> Result<u64>;
    /// Does nothing for as long as the last run took.
    fn rest(&mut self);
}
