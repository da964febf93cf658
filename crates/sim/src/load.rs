//! What the node is doing, as a few figures from which every rate follows.

use crate::{Quantity, Spec};

/// A steady activity. Rates are for one socket; each CPU, slice and channel gets a slightly different
/// share, so that a mix-up shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// The fraction of the time for which CPUs are not halted.
    pub busy: f64,
    pub core_hz: f64,
    /// For a core, all its threads together.
    pub instructions_per_cycle: f64,
    /// For a core, all its threads together.
    pub flops_per_cycle: f64,
    /// The fraction of cycles stalled on an L2 miss.
    pub stalled: f64,
    /// The fractions of the slots that retire nothing which go to wrong paths, and to the front end.
    pub wrong_paths: f64,
    pub starved: f64,
    /// The fraction of the flops that are scalar, beyond the few that all code has.
    pub scalar: f64,
    /// Lines that come from other sockets, for each that is read from memory.
    pub remote: f64,
    /// L2 misses a second that hit in L3.
    pub l3_hits: f64,
    /// Bytes a second.
    pub dram_read: f64,
    /// Bytes a second.
    pub dram_write: f64,
    /// Snoop-filter evictions a second.
    pub evictions: f64,
    /// How many times more evictions each slice of the last third has than the others.
    pub eviction_skew: f64,
    pub package_watts: f64,
    pub dram_watts: f64,
    pub celsius: u8,
    /// Bytes a second that arrive from the fabric.
    pub io: f64,
    /// Rates for each CPU, slice, channel or socket that replace what the figures above imply.
    pub exact: Vec<(Quantity, f64)>,
}

impl Load {
    pub fn idle() -> Load {
        Load {
            busy: 0.002,
            core_hz: 1.0e9,
            instructions_per_cycle: 0.9,
            flops_per_cycle: 0.0,
            stalled: 0.2,
            wrong_paths: 0.04,
            starved: 0.08,
            scalar: 0.0,
            remote: 0.04,
            l3_hits: 2.0e5,
            dram_read: 2.0e7,
            dram_write: 1.2e7,
            evictions: 300.0,
            eviction_skew: 1.0,
            package_watts: 42.0,
            dram_watts: 7.0,
            celsius: 38,
            io: 2.0e4,
            exact: Vec::new(),
        }
    }

    /// Every core streams through memory.
    pub fn stream() -> Load {
        Load {
            busy: 1.0,
            core_hz: 2.5e9,
            instructions_per_cycle: 0.24,
            flops_per_cycle: 0.08,
            stalled: 0.72,
            l3_hits: 2.0e7,
            dram_read: 58.0e9,
            dram_write: 38.0e9,
            evictions: 4.0e5,
            package_watts: 138.0,
            dram_watts: 34.0,
            celsius: 62,
            io: 4.0e8,
            ..Load::idle()
        }
    }

    /// A matrix product, blocked for L2, at the package's power limit.
    pub fn dgemm() -> Load {
        Load {
            core_hz: 2.0e9,
            instructions_per_cycle: 2.9,
            flops_per_cycle: 29.5,
            stalled: 0.012,
            l3_hits: 3.2e8,
            dram_read: 16.0e9,
            dram_write: 5.0e9,
            evictions: 1.5e5,
            package_watts: 150.0,
            dram_watts: 17.0,
            celsius: 71,
            ..Load::stream()
        }
    }

    /// The same product on unlucky physical pages, which overfill sets of the snoop filter: evictions
    /// rise 270 times on two thirds of the CHAs and 1,080 times on the rest, as McCalpin measured.
    pub fn snoop_conflict() -> Load {
        let normal = Load::dgemm();
        let evictions = normal.evictions * (2.0 * 270.0 + 1080.0) / 3.0;
        let speed = 0.8;
        Load {
            instructions_per_cycle: normal.instructions_per_cycle * speed,
            flops_per_cycle: normal.flops_per_cycle * speed,
            stalled: normal.stalled * speed + (1.0 - speed),
            l3_hits: normal.l3_hits * speed,
            // Each evicted line is fetched again.
            dram_read: normal.dram_read * speed + 64.0 * evictions,
            dram_write: normal.dram_write * speed,
            evictions,
            eviction_skew: 4.0,
            dram_watts: 18.5,
            ..normal
        }
    }

    /// Each socket is a degree cooler than the one before.
    pub fn celsius_of(&self, socket: u32) -> u8 {
        self.celsius.saturating_sub(socket as u8)
    }

    pub(crate) fn is_power_limited(&self) -> bool {
        self.package_watts >= 150.0
    }

    /// Counts a second at one place. `index` is the CPU's number, or the position within the socket.
    pub(crate) fn rate(&self, spec: &Spec, tsc_hz: f64, quantity: Quantity, socket: u32, index: u32) -> f64 {
        use Quantity::*;
        if let Some((_, rate)) = self.exact.iter().find(|(named, _)| *named == quantity) {
            return *rate;
        }
        let part = spec.chip.part();
        let weight = 1.0 - f64::from((socket * 53 + index * 37) % 101) * 2e-4;
        let share = weight / f64::from(quantity.site().places(spec));
        let busy = self.busy * weight;
        let cycles = busy * self.core_hz;
        let own_cycles = cycles / f64::from(spec.threads());
        let instructions = own_cycles * self.instructions_per_cycle;
        let all_flops = own_cycles * self.flops_per_cycle;
        let flops = all_flops * (1.0 - self.scalar);
        let slots = own_cycles * f64::from(spec.chip.slots());
        let spare_slots = (slots - instructions).max(0.0);
        let (hits, reads) = (self.l3_hits * share, self.dram_read / 64.0 * share);
        let writes = self.dram_write / 64.0 * share;
        let skew = |slice: u32| if slice * 3 >= spec.slices * 2 { self.eviction_skew } else { 1.0 };
        let evictions = || self.evictions * weight * skew(index) / (0..spec.slices).map(skew).sum::<f64>();
        let io = self.io * share / if spec.chip.is_skylake() { 4.0 } else { 32.0 };
        let limited = f64::from(self.is_power_limited()) * 0.9 * weight;
        let [package_counts, dram_counts] = spec.chip.energy_counts();
        match quantity {
            Instructions => instructions,
            Cycles => cycles,
            ReferenceCycles => busy * tsc_hz,
            CrystalCycles => busy * 25e6,
            Slots => slots,
            RetiringSlots => slots - spare_slots,
            BadSpeculationSlots => spare_slots * self.wrong_paths,
            FrontendSlots => spare_slots * self.starved,
            StarvedCycles => spare_slots * self.starved / 2.0 / f64::from(spec.chip.slots()),
            BackendSlots => spare_slots * (1.0 - self.wrong_paths - self.starved),
            Branches => instructions * 0.04,
            BranchMisses => instructions * 2e-4,
            L1Fills => (hits + reads) * 3.0,
            L2Fills => hits + reads,
            L3Hits | SliceHits => hits,
            L3Misses | SliceMisses | DramReads => reads,
            EvictionSnoops => self.evictions * share,
            Stalls => cycles * (self.stalled + 0.05),
            MemoryStalls => cycles * (self.stalled + 0.03),
            L1MissStalls => cycles * (self.stalled + 0.01),
            L2MissStalls => cycles * self.stalled,
            L3MissStalls => cycles * self.stalled * reads / (hits + reads).max(1.0),
            // A little of every width, so that a wrong weight shows.
            ScalarDouble => flops * 0.003 + all_flops * self.scalar,
            ScalarSingle => flops * 0.001,
            Double128 => flops * 0.004 / 2.0,
            Single128 => flops * 0.002 / 4.0,
            Double256 => flops * 0.01 / 4.0,
            Single256 => flops * 0.005 / 8.0,
            Double512 => flops * 0.968 / 8.0,
            Single512 => flops * 0.007 / 16.0,
            Flops => all_flops,
            SliceCycles | UncoreCycles => 2.4e9 - f64::from(socket) * 1e7,
            MissOccupancy => reads * 210.0,
            SliceWrites | DramWrites | WriteBacks => writes,
            // HBM moves one and a half times the bytes that DDR does.
            HbmReads => 3.0 * reads,
            HbmWrites => 3.0 * writes,
            ModifiedEvictions => evictions() * 0.09,
            ExclusiveEvictions => evictions() * 0.9,
            SharedEvictions => evictions() * 0.01,
            SnoopsOfEvictions => evictions(),
            DramCycles => f64::from(part.dram_mhz) * 1e6,
            Activates => (reads + writes) * 0.45,
            PageConflicts => (reads + writes) * 0.15,
            PageCloses => (reads + writes) * 0.3,
            LinkCycles => 1.3e9,
            FlitsSent => reads * 0.05 * 9.0,
            FlitsReceived => reads * self.remote * 9.0,
            StackCycles => 5.0e8,
            Inbound => io,
            Outbound => io * 0.6,
            PcuCycles => 1.0e9,
            PowerLimitCycles => limited * 1.0e9,
            TransitionCycles => busy * 2.0e6,
            PackageEnergy => self.package_watts * weight * package_counts,
            DramEnergy => self.dram_watts * weight * dram_counts,
            ThrottledTime => limited * 1024.0,
            Smis => 1.0 / 600.0,
            ContextSwitches => 150.0 + 900.0 * busy,
            Interrupts => 200.0 + 250.0 * busy * f64::from(spec.cores),
            PageFaults => 20.0 + 400.0 * busy,
            FabricSent => self.io * 0.6,
            FabricReceived => self.io,
        }
    }
}
