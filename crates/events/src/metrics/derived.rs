//! The formulas of top-down on x86, and of the metrics that are made of other metrics.
//!
//! A formula may name a metric that comes before its own in [`super::BUILTIN`].

/// A metric, a formula for it, and why that gives only an estimate, if it does.
type Entry = (&'static str, &'static str, Option<&'static str>);

/// Intel's four parts are each rounded to 1/255, so their own sum is a truer whole than the count of slots.
const PARTS: &str = "(PERF_METRICS.RETIRING + PERF_METRICS.BAD_SPECULATION + PERF_METRICS.FRONTEND_BOUND + PERF_METRICS.BACKEND_BOUND)";
const ABBREVIATIONS: [(&str, &str); 3] = [
    ("{parts}", PARTS),
    ("{skylake}", "(4 * CPU_CLK_UNHALTED.THREAD_P_ANY / threads_per_core)"),
    ("{zen}", "(slots_per_cycle * LS_NOT_HALTED_CYC)"),
];

const EQUAL_SLOTS: Option<&str> =
    Some("Skylake counts no slots, so each thread is given an equal part of its core's");
const NO_RECOVERY: Option<&str> = Some(
    "Skylake counts no slots, and without --rotate the cycles that follow a wrong path go to the back end",
);
const APPORTIONED: Option<&str> =
    Some("this CPU counts no slots for it, so its part is judged from other events");
const NO_WIDEST_SINGLES: Option<&str> =
    Some("an upper bound, which is exact unless the code has 512-bit vectors of singles");

#[rustfmt::skip]
const FORMULAS: &[Entry] = &[
    ("retiring", "PERF_METRICS.RETIRING / {parts}", None),
    ("retiring", "EX_RET_OPS / {zen}", None),
    ("retiring", "UOPS_RETIRED.RETIRE_SLOTS / {skylake}", EQUAL_SLOTS),

    ("bad_speculation", "PERF_METRICS.BAD_SPECULATION / {parts}", None),
    ("bad_speculation", "max(0, DE_SRC_OP_DISP.ALL - EX_RET_OPS) / {zen}", None),
    ("bad_speculation",
        "max(0, UOPS_ISSUED.ANY - UOPS_RETIRED.RETIRE_SLOTS + 4 * INT_MISC.RECOVERY_CYCLES_ANY / threads_per_core) / {skylake}",
        EQUAL_SLOTS),
    ("bad_speculation", "max(0, UOPS_ISSUED.ANY - UOPS_RETIRED.RETIRE_SLOTS) / {skylake}", NO_RECOVERY),

    ("frontend_bound", "PERF_METRICS.FRONTEND_BOUND / {parts}", None),
    ("frontend_bound", "DE_NO_DISPATCH_PER_SLOT.NO_OPS_FROM_FRONTEND / {zen}", None),
    ("frontend_bound", "IDQ_UOPS_NOT_DELIVERED.CORE / {skylake}", EQUAL_SLOTS),

    ("backend_bound", "PERF_METRICS.BACKEND_BOUND / {parts}", None),
    ("backend_bound", "DE_NO_DISPATCH_PER_SLOT.BACKEND_STALLS / {zen}", None),
    ("backend_bound",
        "1 - (IDQ_UOPS_NOT_DELIVERED.CORE + UOPS_ISSUED.ANY + 4 * INT_MISC.RECOVERY_CYCLES_ANY / threads_per_core) / {skylake}",
        EQUAL_SLOTS),
    ("backend_bound", "1 - (IDQ_UOPS_NOT_DELIVERED.CORE + UOPS_ISSUED.ANY) / {skylake}", NO_RECOVERY),

    ("heavy_operations", "PERF_METRICS.HEAVY_OPERATIONS / {parts}", None),
    ("heavy_operations", "EX_RET_UCODE_OPS / {zen}", None),
    ("heavy_operations", "max(0, UOPS_RETIRED.RETIRE_SLOTS + UOPS_RETIRED.MACRO_FUSED - INST_RETIRED.ANY) / {skylake}", EQUAL_SLOTS),
    ("heavy_operations", "min(retiring, IDQ.MS_UOPS / {parts})",
        Some("Ice Lake counts no slots for it, so it has only the microcode's operations")),
    ("light_operations", "max(0, retiring - heavy_operations)", None),

    ("branch_mispredicts", "PERF_METRICS.BRANCH_MISPREDICTS / {parts}", None),
    ("branch_mispredicts", "bad_speculation * EX_RET_BRN_MISP / (EX_RET_BRN_MISP + RESYNCS_OR_NC_REDIRECTS)", APPORTIONED),
    ("branch_mispredicts",
        "bad_speculation * BR_MISP_RETIRED.ALL_BRANCHES / (BR_MISP_RETIRED.ALL_BRANCHES + MACHINE_CLEARS.COUNT)", APPORTIONED),
    ("machine_clears", "max(0, bad_speculation - branch_mispredicts)", None),

    ("fetch_latency", "PERF_METRICS.FETCH_LATENCY / {parts}", None),
    ("fetch_latency", "DE_NO_DISPATCH_PER_CYCLE.NO_OPS_FROM_FRONTEND / LS_NOT_HALTED_CYC", None),
    ("fetch_latency", "4 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE / {skylake}", EQUAL_SLOTS),
    ("fetch_latency", "min(frontend_bound, 5 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE / {parts})", APPORTIONED),
    ("fetch_bandwidth", "max(0, frontend_bound - fetch_latency)", None),

    ("memory_bound", "PERF_METRICS.MEMORY_BOUND / {parts}", None),
    ("memory_bound", "backend_bound * EX_NO_RETIRE.LOAD_NOT_COMPLETE / EX_NO_RETIRE.NOT_COMPLETE", APPORTIONED),
    ("memory_bound",
        "backend_bound * min(1, (CYCLE_ACTIVITY.STALLS_MEM_ANY + EXE_ACTIVITY.BOUND_ON_STORES) / (CYCLE_ACTIVITY.STALLS_TOTAL
         + EXE_ACTIVITY.1_PORTS_UTIL + retiring * EXE_ACTIVITY.2_PORTS_UTIL + EXE_ACTIVITY.BOUND_ON_STORES))", APPORTIONED),
    ("memory_bound", "backend_bound * min(1, STALL_BACKEND_MEM / stalled-cycles-backend)", APPORTIONED),
    ("core_bound", "max(0, backend_bound - memory_bound)", None),

    ("vectorization_ratio", "1 - FP_ARITH_INST_RETIRED.SCALAR / (flops * seconds)", None),
    ("vectorization_ratio",
        "1 - max(0, FP_ARITH_INST_RETIRED.1_4_8_FLOPS - FP_ARITH_INST_RETIRED.4_16_FLOPS - FP_ARITH_INST_RETIRED.8_16_FLOPS)
         / (flops * seconds)", NO_WIDEST_SINGLES),
    ("arithmetic_intensity", "flops / dram_bandwidth", None),
    ("flops_peak_ratio", "flops / peak_flops", None),
    ("dram_peak_ratio", "dram_bandwidth / peak_bandwidth", None),
    ("kernel_ratio", "(cpu.system + cpu.irq + cpu.steal) / (cpu.user + cpu.system + cpu.irq + cpu.steal)", None),
];

/// The formulas for a built-in metric, best first, each with its caveat.
pub(super) fn formulas(metric: &str) -> impl Iterator<Item = (String, Option<&'static str>)> {
    let spell_out = |text: String, (short, long): &(&str, &str)| text.replace(short, long);
    let own = FORMULAS.iter().filter(move |(name, ..)| *name == metric);
    own.map(move |&(_, text, caveat)| (ABBREVIATIONS.iter().fold(text.to_owned(), spell_out), caveat))
}
