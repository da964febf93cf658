//! The metrics that need no definition. Each lists its formulas, best first: one for each set of events.

use std::{collections::HashMap, sync::OnceLock};

use hwtally_model::{Bounds, Quantity};

use super::derived;
use crate::{ArmCore, Formula, arm};

#[derive(Debug)]
pub struct Builtin {
    pub name: &'static str,
    pub units: &'static str,
    pub about: &'static str,
    /// The values that it can have.
    pub bounds: Bounds,
    exact: &'static [&'static str],
    /// A last resort, and why it gives only an estimate.
    estimate: Option<(&'static str, &'static str)>,
    /// The formula for sockets and NUMA nodes, where the others are for the whole node alone.
    pub(crate) of_parts: Option<&'static str>,
}

/// One of a metric's formulas.
pub(super) struct Candidate {
    text: String,
    /// Why it gives only an estimate, if it does.
    pub caveat: Option<&'static str>,
    parsed: OnceLock<Formula>,
}

impl Candidate {
    /// The formula, if all that it names `is_known`.
    pub fn formula_if(&self, is_known: impl Fn(&str) -> bool) -> Option<&Formula> {
        // Most formulas are for other CPUs, and are not worth parsing.
        let formula = self.first_event_in_capitals().is_none_or(&is_known).then(|| self.formula())?;
        formula.events().iter().all(|name| is_known(name)).then_some(formula)
    }

    fn formula(&self) -> &Formula {
        self.parsed.get_or_init(|| Formula::parse(&self.text).expect("a test parses each built-in formula"))
    }

    fn first_event_in_capitals(&self) -> Option<&str> {
        let mut words = self.text.split([' ', '\n', '(', ')', ',']);
        words.find(|word| word.starts_with(|letter: char| letter.is_ascii_uppercase()))
    }
}

impl Builtin {
    pub(crate) fn named(name: &str) -> Option<&'static Builtin> {
        BUILTIN.iter().find(|metric| metric.name.eq_ignore_ascii_case(name))
    }

    /// The metric that a built-in formula means by `name`. In capitals, `DRAM_ENERGY` is an event.
    pub(crate) fn part(name: &str) -> Option<&'static Builtin> {
        BUILTIN.iter().find(|metric| metric.name == name)
    }

    /// Whether all its formulas are in other tables. Files and profiles may use such a name for their own.
    pub(crate) fn may_be_redefined(&self) -> bool {
        self.exact.is_empty() && self.estimate.is_none()
    }

    /// Its formulas on a CPU with this Arm core, if any, best first.
    pub(super) fn formulas(&self, core: Option<&'static ArmCore>) -> &'static [Candidate] {
        // Every report asks for every metric, so its formulas are kept for each core.
        type OfCore = HashMap<&'static str, OnceLock<Vec<Candidate>>>;
        static KEPT: [OnceLock<OfCore>; arm::CORE_COUNT + 1] = [const { OnceLock::new() }; _];
        let empty = || BUILTIN.iter().map(|metric| (metric.name, OnceLock::new())).collect();
        let of_core = KEPT[core.map_or(arm::CORE_COUNT, ArmCore::position)].get_or_init(empty);
        of_core[self.name].get_or_init(|| self.candidates(core))
    }

    fn candidates(&self, core: Option<&'static ArmCore>) -> Vec<Candidate> {
        let exact = self.exact.iter().map(|&text| (text.to_owned(), None));
        let estimate = self.estimate.map(|(text, caveat)| (text.to_owned(), Some(caveat)));
        exact
            .chain(estimate)
            .chain(arm::formulas(core, self.name))
            .chain(derived::formulas(self.name))
            .map(|(text, caveat)| Candidate { text, caveat, parsed: OnceLock::new() })
            .collect()
    }

    /// What `find` gives for the events of the best formula whose events it all finds.
    pub(crate) fn find_events<T>(
        &self,
        core: Option<&'static ArmCore>,
        find: impl Fn(&str) -> Option<T>,
    ) -> Option<Vec<T>> {
        let best = self.formulas(core).iter().find_map(|it| it.formula_if(|name| find(name).is_some()))?;
        best.events().iter().map(|name| find(name)).collect()
    }

    /// The formulas to record for. Where there is an estimate, the exact one's events do not fit.
    pub(crate) fn texts_that_fit_first(
        &self,
        core: Option<&'static ArmCore>,
    ) -> impl Iterator<Item = String> {
        let own = self.estimate.map(|(text, _)| text).into_iter().chain(self.exact.iter().copied());
        let tabled = arm::formulas(core, self.name).chain(derived::formulas(self.name));
        own.map(str::to_owned).chain(tabled.map(|(text, _)| text))
    }

    const fn within(self, bounds: Bounds) -> Self {
        Builtin { bounds, ..self }
    }

    const fn of_parts(self, formula: &'static str) -> Self {
        Builtin { of_parts: Some(formula), ..self }
    }

    const fn or_estimate(self, formula: &'static str, caveat: &'static str) -> Self {
        Builtin { estimate: Some((formula, caveat)), ..self }
    }
}

const fn metric(
    name: &'static str,
    units: &'static str,
    about: &'static str,
    exact: &'static [&'static str],
) -> Builtin {
    Builtin { name, units, about, bounds: Bounds::NOT_NEGATIVE, exact, estimate: None, of_parts: None }
}

/// A metric that runs from 0 to 1.
const fn share(name: &'static str, about: &'static str, exact: &'static [&'static str]) -> Builtin {
    metric(name, "", about, exact).within(Bounds::SHARE)
}

const SAMPLED_POWER: &str = "it rests on samples of the power, and the time between them is not seen";
/// Far above what any core retires in a cycle.
const IPC: Bounds = Bounds::between(0.0, 32.0);
/// Far above the clock of any core or mesh.
const CLOCK: Bounds = Bounds::between(0.0, 10e9);

#[rustfmt::skip]
pub const BUILTIN: &[Builtin] = &[
    metric("ipc", "", "Instructions per core cycle", &[
        "INST_RETIRED.ANY / CPU_CLK_UNHALTED.THREAD",
        "INST_RETIRED.ANY / APERF",
        "EX_RET_INSTR / LS_NOT_HALTED_CYC",
        "EX_RET_INSTR / APERF",
        "instructions / cycles",
    ]).within(IPC),
    metric("frequency", "Hz", "Mean core clock while not halted", &[
        "tsc_hz * CPU_CLK_UNHALTED.THREAD / CPU_CLK_UNHALTED.REF_TSC",
        "tsc_hz * APERF / MPERF",
        "tsc_hz * cycles / ref-cycles",
    ]).within(CLOCK),
    share("utilization", "Share of the time that CPUs were not halted", &[
        "mean(CPU_CLK_UNHALTED.REF_TSC) / (tsc_hz * seconds)",
        "mean(MPERF) / (tsc_hz * seconds)",
        "(cpu.user + cpu.system + cpu.irq) / (cpu.user + cpu.system + cpu.irq + cpu.idle + cpu.iowait + cpu.steal)",
        "mean(ref-cycles) / (tsc_hz * seconds)",
    ]),
    share("kernel_ratio", "Share of the busy time that went to the kernel, interrupts and the hypervisor", &[]),
    metric("cpus_used", "", "How many CPUs were busy, on average", &[
        "cgroup.cpu_time / seconds",
        "task-clock / seconds",
        "(cpu.user + cpu.system + cpu.irq) / seconds",
    ]),
    // The Skylake formula gives each kind of instruction its weight from four counters:
    // 1 = 2 - 1, 2 = 2, 4 = 5 - 1, 8 = 9 - 1 and 16 = 2 + 5 + 9.
    metric("flops", "1/s", "Floating-point operations, on x86 those of SSE and AVX; a fused multiply-add is two", &[
        "(2 * FP_ARITH_INST_RETIRED.1_2_16_FLOPS + 5 * FP_ARITH_INST_RETIRED.4_16_FLOPS
          + 9 * FP_ARITH_INST_RETIRED.8_16_FLOPS - FP_ARITH_INST_RETIRED.1_4_8_FLOPS) / seconds",
        "(FP_ARITH_INST_RETIRED.SCALAR + 2 * FP_ARITH_INST_RETIRED.128B_PACKED_DOUBLE
          + 4 * FP_ARITH_INST_RETIRED.4_FLOPS + 8 * FP_ARITH_INST_RETIRED.8_FLOPS
          + 16 * FP_ARITH_INST_RETIRED.512B_PACKED_SINGLE) / seconds",
        "FP_RET_SSE_AVX_OPS.ALL / seconds",
    ]),
    metric("double_flops", "1/s", "Double-precision operations", &[
        "(FP_ARITH_INST_RETIRED.SCALAR_DOUBLE + 2 * FP_ARITH_INST_RETIRED.128B_PACKED_DOUBLE
          + 4 * FP_ARITH_INST_RETIRED.256B_PACKED_DOUBLE + 8 * FP_ARITH_INST_RETIRED.512B_PACKED_DOUBLE) / seconds",
    ]),
    metric("single_flops", "1/s", "Single-precision operations", &[
        "(FP_ARITH_INST_RETIRED.SCALAR_SINGLE + 4 * FP_ARITH_INST_RETIRED.128B_PACKED_SINGLE
          + 8 * FP_ARITH_INST_RETIRED.256B_PACKED_SINGLE + 16 * FP_ARITH_INST_RETIRED.512B_PACKED_SINGLE) / seconds",
    ]),
    share("stall_ratio", "Share of core cycles in which nothing executed", &[
        "CYCLE_ACTIVITY.STALLS_TOTAL / CPU_CLK_UNHALTED.THREAD",
        "CYCLE_ACTIVITY.STALLS_TOTAL / APERF",
    ]),
    share("l1_miss_stall_ratio", "Share of core cycles stalled while a load was missing L1", &[
        "CYCLE_ACTIVITY.STALLS_L1D_MISS / CPU_CLK_UNHALTED.THREAD",
        "CYCLE_ACTIVITY.STALLS_L1D_MISS / APERF",
    ]),
    share("l2_miss_stall_ratio", "Share of core cycles stalled while a load was missing L2", &[
        "CYCLE_ACTIVITY.STALLS_L2_MISS / CPU_CLK_UNHALTED.THREAD",
        "CYCLE_ACTIVITY.STALLS_L2_MISS / APERF",
    ]),
    share("l3_miss_stall_ratio", "Share of core cycles stalled while a load was missing L3", &[
        "CYCLE_ACTIVITY.STALLS_L3_MISS / CPU_CLK_UNHALTED.THREAD",
        "CYCLE_ACTIVITY.STALLS_L3_MISS / APERF",
    ]),
    share("frontend_stall_ratio", "Share of core cycles in which the decoders delivered nothing", &[
        "stalled-cycles-frontend / LS_NOT_HALTED_CYC",
        "stalled-cycles-frontend / cycles",
    ]),
    share("backend_stall_ratio", "Share of core cycles in which the back end took nothing", &[
        "stalled-cycles-backend / cycles",
    ]),
    share("retiring", "Share of the slots that did useful work", &[]),
    share("bad_speculation", "Share of the slots that wrong paths cost", &[]),
    share("frontend_bound", "Share of the slots that the front end left empty", &[]),
    share("backend_bound", "Share of the slots that the back end could not take", &[]),
    share("heavy_operations", "The part of retiring that is long or microcoded instructions", &[]),
    share("light_operations", "The rest of retiring", &[]),
    share("branch_mispredicts", "The part of bad_speculation that mispredicted branches cost", &[]),
    share("machine_clears", "The rest of bad_speculation", &[]),
    share("fetch_latency", "The part of frontend_bound in which no instruction came", &[]),
    share("fetch_bandwidth", "The rest of frontend_bound", &[]),
    share("memory_bound", "The part of backend_bound that waited for data", &[]),
    share("core_bound", "The rest of backend_bound", &[]),
    metric("l2_fill_bandwidth", "B/s", "Data brought into L2", &["64 * L2_LINES_IN.ALL / seconds"]),
    share("l3_miss_ratio", "Share of L3 lookups that missed", &[
        "LONGEST_LAT_CACHE.MISS / LONGEST_LAT_CACHE.REFERENCE",
        "L3_LOOKUPS.MISS / L3_LOOKUPS.ALL",
        "cache-misses / cache-references",
    ]),
    metric("l3_miss_rate", "1/s", "L3 misses", &[
        "LONGEST_LAT_CACHE.MISS / seconds",
        "L3_LOOKUPS.MISS / seconds",
        "cache-misses / seconds",
    ]),
    metric("sf_eviction_rate", "1/s", "Lines that a full snoop filter evicted from the cores' caches", &[
        "(UNC_CHA_SF_EVICTION.M_STATE + UNC_CHA_SF_EVICTION.E_STATE + UNC_CHA_SF_EVICTION.S_STATE) / seconds",
    ]),
    metric("dram_read_bandwidth", "B/s", "Data read from DRAM", &[
        "64 * UNC_M_CAS_COUNT.RD / seconds",
        "64 * (UNC_M_CAS_COUNT_SCH0.RD + UNC_M_CAS_COUNT_SCH1.RD) / seconds",
        "64 * UMC_CAS_CMD.RD / seconds",
        "cas_count_read / seconds",
        "(cas_count_read_sch0 + cas_count_read_sch1) / seconds",
    ]),
    metric("dram_write_bandwidth", "B/s", "Data written to DRAM", &[
        "64 * UNC_M_CAS_COUNT.WR / seconds",
        "64 * (UNC_M_CAS_COUNT_SCH0.WR + UNC_M_CAS_COUNT_SCH1.WR) / seconds",
        "64 * UMC_CAS_CMD.WR / seconds",
        "cas_count_write / seconds",
        "(cas_count_write_sch0 + cas_count_write_sch1) / seconds",
    ]),
    metric("dram_bandwidth", "B/s", "Data read from and written to DRAM", &[
        "resctrl.traffic / seconds",
        "64 * (UNC_M_CAS_COUNT.RD + UNC_M_CAS_COUNT.WR) / seconds",
        "64 * (UNC_M_CAS_COUNT_SCH0.RD + UNC_M_CAS_COUNT_SCH1.RD
               + UNC_M_CAS_COUNT_SCH0.WR + UNC_M_CAS_COUNT_SCH1.WR) / seconds",
        "64 * (UMC_CAS_CMD.RD + UMC_CAS_CMD.WR) / seconds",
        "64 * (DRAM_CHANNEL_DATA_CONTROLLER_0 + DRAM_CHANNEL_DATA_CONTROLLER_1 + DRAM_CHANNEL_DATA_CONTROLLER_2
               + DRAM_CHANNEL_DATA_CONTROLLER_3 + DRAM_CHANNEL_DATA_CONTROLLER_4 + DRAM_CHANNEL_DATA_CONTROLLER_5
               + DRAM_CHANNEL_DATA_CONTROLLER_6 + DRAM_CHANNEL_DATA_CONTROLLER_7) / seconds",
        "(cas_count_read + cas_count_write) / seconds",
        "(cas_count_read_sch0 + cas_count_read_sch1 + cas_count_write_sch0 + cas_count_write_sch1) / seconds",
    ]).or_estimate(
        "128 * (DRAM_CHANNEL_DATA_CONTROLLER_0 + DRAM_CHANNEL_DATA_CONTROLLER_2
                + DRAM_CHANNEL_DATA_CONTROLLER_4 + DRAM_CHANNEL_DATA_CONTROLLER_6) / seconds",
        "twice the traffic of four of the eight channels, since the data fabric has four counters",
    ),
    share("vectorization_ratio", "Share of the flops that vector instructions did", &[]),
    metric("arithmetic_intensity", "1/B", "Flops for each byte of DRAM traffic", &[]),
    metric("flops_peak_ratio", "", "Flops against the CPUs' peak in double precision", &[]),
    metric("dram_peak_ratio", "", "DRAM traffic against the sockets' peak", &[]),
    share("dram_page_hit_ratio", "Share of DRAM accesses that found their page open", &[
        "1 - UNC_M_ACT_COUNT.ALL / (UNC_M_CAS_COUNT.RD + UNC_M_CAS_COUNT.WR)",
        "1 - UMC_ACT_CMD.ALL / (UMC_CAS_CMD.RD + UMC_CAS_CMD.WR)",
    ]),
    share("dram_page_miss_ratio", "Share of DRAM accesses that found no page open", &[
        "(UNC_M_ACT_COUNT.ALL - UNC_M_PRE_COUNT.PAGE_MISS) / (UNC_M_CAS_COUNT.RD + UNC_M_CAS_COUNT.WR)",
    ]),
    share("dram_page_conflict_ratio", "Share of DRAM accesses that had to close another page", &[
        "UNC_M_PRE_COUNT.PAGE_MISS / (UNC_M_CAS_COUNT.RD + UNC_M_CAS_COUNT.WR)",
    ]),
    share("remote_read_ratio", "Share of a socket's memory reads that another socket asked for", &[
        "UNC_CHA_REQUESTS.READS_REMOTE / UNC_CHA_REQUESTS.READS",
    ]),
    metric("upi_send_bandwidth", "B/s", "Data sent to other sockets", &[
        "64 / 9 * UNC_UPI_TxL_FLITS.ALL_DATA / seconds",
    ]),
    metric("upi_receive_bandwidth", "B/s", "Data received from other sockets", &[
        "64 / 9 * UNC_UPI_RxL_FLITS.ALL_DATA / seconds",
    ]),
    metric("io_in_bandwidth", "B/s", "Data from PCIe devices", &[
        "(UNC_IIO_BANDWIDTH_IN.PART0_FREERUN + UNC_IIO_BANDWIDTH_IN.PART1_FREERUN
          + UNC_IIO_BANDWIDTH_IN.PART2_FREERUN + UNC_IIO_BANDWIDTH_IN.PART3_FREERUN
          + UNC_IIO_BANDWIDTH_IN.PART4_FREERUN + UNC_IIO_BANDWIDTH_IN.PART5_FREERUN
          + UNC_IIO_BANDWIDTH_IN.PART6_FREERUN + UNC_IIO_BANDWIDTH_IN.PART7_FREERUN) / seconds",
        "(UNC_IIO_BANDWIDTH_IN.PART0_FREERUN + UNC_IIO_BANDWIDTH_IN.PART1_FREERUN
          + UNC_IIO_BANDWIDTH_IN.PART2_FREERUN + UNC_IIO_BANDWIDTH_IN.PART3_FREERUN) / seconds",
    ]),
    metric("io_out_bandwidth", "B/s", "Data to PCIe devices", &[
        "(UNC_IIO_BANDWIDTH_OUT.PART0_FREERUN + UNC_IIO_BANDWIDTH_OUT.PART1_FREERUN
          + UNC_IIO_BANDWIDTH_OUT.PART2_FREERUN + UNC_IIO_BANDWIDTH_OUT.PART3_FREERUN
          + UNC_IIO_BANDWIDTH_OUT.PART4_FREERUN + UNC_IIO_BANDWIDTH_OUT.PART5_FREERUN
          + UNC_IIO_BANDWIDTH_OUT.PART6_FREERUN + UNC_IIO_BANDWIDTH_OUT.PART7_FREERUN) / seconds",
        "(UNC_IIO_BANDWIDTH_OUT.PART0_FREERUN + UNC_IIO_BANDWIDTH_OUT.PART1_FREERUN
          + UNC_IIO_BANDWIDTH_OUT.PART2_FREERUN + UNC_IIO_BANDWIDTH_OUT.PART3_FREERUN) / seconds",
    ]),
    metric("fabric_receive_bandwidth", "B/s", "InfiniBand or Omni-Path data received", &["fabric.received / seconds"]),
    metric("fabric_send_bandwidth", "B/s", "InfiniBand or Omni-Path data sent", &["fabric.sent / seconds"]),
    metric("uncore_frequency", "Hz", "Mean clock of the mesh and L3", &["mean(UNC_U_CLOCKTICKS) / seconds"]).within(CLOCK),
    metric("package_power", "W", "Mean power of the processors", &["PKG_ENERGY / seconds", "grace.power"]).within(Quantity::POWER.bounds),
    metric("dram_power", "W", "Mean power of the memory", &["DRAM_ENERGY / seconds"]).within(Quantity::POWER.bounds),
    metric("package_energy", "J", "Energy used by the processors", &["PKG_ENERGY", "grace.power * seconds"]),
    metric("dram_energy", "J", "Energy used by the memory", &["DRAM_ENERGY"]),
    share("throttled_ratio", "Share of the time that the power limit slowed a processor", &[
        "mean(PKG_THROTTLED) / seconds",
    ]),
    metric("module_power", "W", "Mean power of the Grace modules, with their GPUs", &["grace.module_power"]),
    metric("module_energy", "J", "Energy used by the Grace modules, with their GPUs", &["grace.module_power * seconds"]),
    metric("node_power", "W", "Mean power of the whole node", &["platform.energy / seconds"])
        .or_estimate("platform.power", SAMPLED_POWER).within(Quantity::POWER.bounds),
    metric("node_energy", "J", "Energy used by the whole node", &["platform.energy"])
        .or_estimate("platform.power * seconds", SAMPLED_POWER),
    metric("memory_used", "B", "Mean memory in use, without the caches that the kernel can drop", &["cgroup.memory_used", "memory.used"])
        .of_parts("numa.used"),
    // NUMA nodes peak at different times, so the peak of the node is less than the sum of theirs.
    metric("memory_peak", "B", "The most memory in use; for a job, with its page cache", &["peak(cgroup.memory_peak)"])
        .or_estimate("peak(memory.used)", "it is the highest sample, and misses a spike between two")
        .of_parts("peak(numa.used)"),
    share("cpu_pressure", "Share of the time in which some task waited for a CPU", &["cgroup.cpu_pressure / seconds", "pressure.cpu / seconds"]),
    share("memory_pressure", "Share of the time in which some task waited for memory", &["cgroup.memory_pressure / seconds", "pressure.memory / seconds"]),
    share("io_pressure", "Share of the time in which some task waited for I/O", &["cgroup.io_pressure / seconds", "pressure.io / seconds"]),
    metric("disk_read_bandwidth", "B/s", "Data read from disks", &["cgroup.read / seconds", "disk.read / seconds"]),
    metric("disk_write_bandwidth", "B/s", "Data written to disks", &["cgroup.written / seconds", "disk.written / seconds"]),
    metric("nfs_read_bandwidth", "B/s", "Data read from NFS servers", &["nfs.read / seconds"]),
    metric("nfs_write_bandwidth", "B/s", "Data written to NFS servers", &["nfs.written / seconds"]),
    metric("lustre_read_bandwidth", "B/s", "Data that programs read from Lustre", &["lustre.read / seconds"]),
    metric("lustre_write_bandwidth", "B/s", "Data that programs wrote to Lustre", &["lustre.written / seconds"]),
    metric("ethernet_receive_bandwidth", "B/s", "Data received by Ethernet ports", &["ethernet.received / seconds"]),
    metric("ethernet_send_bandwidth", "B/s", "Data sent by Ethernet ports", &["ethernet.sent / seconds"]),
    metric("hbm_read_bandwidth", "B/s", "Data read from Xeon Max's HBM", &["32 * UNC_MCHBM_CAS_COUNT.RD / seconds"]),
    metric("hbm_write_bandwidth", "B/s", "Data written to Xeon Max's HBM", &["32 * UNC_MCHBM_CAS_COUNT.WR / seconds"]),
    share("gpu_utilization", "Share of the time in which a GPU ran any kernel", &["mean(gpu.utilization)"]),
    metric("gpu_power", "W", "Mean power of the GPUs", &["gpu.power"]).within(Quantity::POWER.bounds),
    metric("gpu_energy", "J", "Energy used by the GPUs", &["gpu.energy"]),
    metric("gpu_memory_used", "B", "Mean memory allocated on the GPUs", &["gpu.memory_used"]),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_formula_parses_and_its_first_word_in_capitals_is_an_event() {
        for core in arm::CORES.iter().map(Some).chain([None]) {
            for candidate in BUILTIN.iter().flat_map(|metric| metric.formulas(core)) {
                let (events, first) = (candidate.formula().events(), candidate.first_event_in_capitals());
                assert!(first.is_none_or(|first| events.iter().any(|it| it == first)), "{}", candidate.text);
            }
        }
    }
}
