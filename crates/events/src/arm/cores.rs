//! The Arm cores that have tables. A new core is one more entry of [`CORES`].

use std::ops::RangeInclusive;

/// An event's name in Arm's manuals, its number, and what it counts.
pub(super) type ArmEvent = (&'static str, u16, &'static str);

/// How one core or fabric gives a built-in metric.
pub(crate) struct ArmFormula {
    pub metric: &'static str,
    /// A name in braces stands for one of the core's `constants`.
    pub text: &'static str,
    /// Why it gives only an estimate, if it does.
    pub caveat: Option<&'static str>,
}

const fn exact(metric: &'static str, text: &'static str) -> ArmFormula {
    ArmFormula { metric, text, caveat: None }
}

const fn estimate(metric: &'static str, text: &'static str, caveat: &'static str) -> ArmFormula {
    ArmFormula { metric, text, caveat: Some(caveat) }
}

pub struct ArmCore {
    /// The name that messages and event ids use.
    pub name: &'static str,
    /// The implementer and the part number in its MIDR.
    pub(super) part: (u32, u32),
    /// Each is 16 times a variant plus a revision, so r0p3 is 0x03.
    pub(super) revisions: RangeInclusive<u32>,
    /// The events that it has besides [`COMMON`].
    pub(super) events: &'static [&'static [ArmEvent]],
    pub(super) formulas: &'static [&'static [ArmFormula]],
    pub(super) constants: &'static [(&'static str, &'static str)],
}

const ARM: u32 = 0x41;
const FUJITSU: u32 = 0x46;
const ALL_REVISIONS: RangeInclusive<u32> = 0..=0xFF;

/// The first entry that matches a CPU is its own.
///
/// `slots` is the width of the core, and `sve` its vector length in units of 128 bits. `idle` is the number of
/// slots in each cycle that an erratum adds to the stalls. `flush`, `front` and `back` are the cycles that wrong
/// paths cost: in all, among the front end's stalls, and among the back end's.
#[rustfmt::skip]
pub(crate) static CORES: &[ArmCore] = &[
    ArmCore {
        name: "neoverse-n1", part: (ARM, 0xD0C), revisions: ALL_REVISIONS,
        events: &[LAST_LEVEL], formulas: &[CACHES, STALLED_CYCLES], constants: &[],
    },
    ArmCore {
        name: "neoverse-v1", part: (ARM, 0xD40), revisions: ALL_REVISIONS,
        events: &[LAST_LEVEL, SLOTS, VECTORS], formulas: &[CACHES, TOP_DOWN, FLOPS],
        constants: &[("slots", "8"), ("sve", "2"), ("idle", "0"), FLUSH, ("front", "4 * BR_MIS_PRED"), ("back", "0")],
    },
    ArmCore {
        name: "neoverse-n2", part: (ARM, 0xD49), revisions: 0x00..=0x02,
        events: &[LAST_LEVEL, SLOTS, VECTORS], formulas: &[CACHES, TOP_DOWN, FLOPS],
        constants: &[("slots", "5"), ("sve", "1"), ("idle", "1"), FLUSH, FRONT, BACK],
    },
    ArmCore {
        name: "neoverse-n2", part: (ARM, 0xD49), revisions: ALL_REVISIONS,
        events: &[LAST_LEVEL, SLOTS, VECTORS], formulas: &[CACHES, TOP_DOWN, FLOPS],
        constants: &[("slots", "5"), ("sve", "1"), ("idle", "0"), FLUSH, FRONT, BACK],
    },
    ArmCore {
        name: "neoverse-v2", part: (ARM, 0xD4F), revisions: ALL_REVISIONS,
        events: &[LAST_LEVEL, SLOTS, VECTORS], formulas: &[CACHES, TOP_DOWN, FLOPS],
        constants: &[("slots", "8"), ("sve", "1"), ("idle", "0"), FLUSH, FRONT, BACK],
    },
    // Azure's Cobalt 100 is the first revision of Neoverse N2, with its erratum.
    ArmCore {
        name: "cobalt-100", part: (0x6D, 0xD49), revisions: ALL_REVISIONS,
        events: &[LAST_LEVEL, SLOTS, VECTORS], formulas: &[CACHES, TOP_DOWN, FLOPS],
        constants: &[("slots", "5"), ("sve", "1"), ("idle", "1"), FLUSH, FRONT, BACK],
    },
    ArmCore {
        name: "a64fx", part: (FUJITSU, 0x001), revisions: ALL_REVISIONS,
        events: &[VECTORS, A64FX], formulas: &[FLOPS, STALLED_CYCLES, A64FX_FORMULAS], constants: &[("sve", "4")],
    },
    ArmCore {
        name: "neoverse-v3", part: (ARM, 0xD84), revisions: ALL_REVISIONS,
        events: &[LAST_LEVEL, SLOTS, VECTORS, &[("STALL_FRONTEND_FLUSH", 0x8162, "Cycles lost to a pipeline flush")]],
        formulas: &[CACHES, TOP_DOWN, FLOPS],
        constants: &[
            ("slots", "10"), ("sve", "1"), ("idle", "0"),
            ("flush", "STALL_FRONTEND_FLUSH"), ("front", "STALL_FRONTEND_FLUSH"), ("back", "0"),
        ],
    },
];

const FLUSH: (&str, &str) = ("flush", "4 * BR_MIS_PRED");
const FRONT: (&str, &str) = ("front", "BR_MIS_PRED");
const BACK: (&str, &str) = ("back", "3 * BR_MIS_PRED");

/// The events that have the same number on every Arm core.
pub(super) const COMMON: &[ArmEvent] = &[
    ("CPU_CYCLES", 0x11, "Core cycles"),
    ("INST_RETIRED", 0x08, "Instructions completed"),
    ("STALL_FRONTEND", 0x23, "Cycles in which the front end had nothing to issue"),
    ("STALL_BACKEND", 0x24, "Cycles in which the back end took nothing"),
    ("BR_MIS_PRED", 0x10, "Mispredicted branches, also on wrong paths"),
    ("L1D_CACHE", 0x04, "Accesses to the L1 data cache"),
    ("L1D_CACHE_REFILL", 0x03, "Lines brought into the L1 data cache"),
    ("L2D_CACHE_REFILL", 0x17, "Lines brought into L2"),
    ("L2D_CACHE_WB", 0x18, "Lines written back from L2"),
];

const LAST_LEVEL: &[ArmEvent] = &[
    ("LL_CACHE_RD", 0x36, "Reads that reached the last cache"),
    ("LL_CACHE_MISS_RD", 0x37, "Reads that missed the last cache"),
];

const SLOTS: &[ArmEvent] = &[
    ("OP_RETIRED", 0x3A, "Operations completed"),
    ("OP_SPEC", 0x3B, "Operations issued, also on wrong paths"),
    ("STALL_SLOT_BACKEND", 0x3D, "Slots that the back end could not take"),
    ("STALL_SLOT_FRONTEND", 0x3E, "Slots that the front end left empty"),
    ("STALL_SLOT", 0x3F, "Slots in which nothing was issued"),
    ("CNT_CYCLES", 0x4004, "Ticks of the generic timer while the core runs"),
    ("STALL_BACKEND_MEM", 0x4005, "Cycles in which the back end waited for memory"),
];

const VECTORS: &[ArmEvent] = &[
    ("FP_SCALE_OPS_SPEC", 0x80C0, "SVE floating-point operations, for each 128 bits of a vector"),
    ("FP_FIXED_OPS_SPEC", 0x80C1, "Scalar and NEON floating-point operations"),
];

const A64FX: &[ArmEvent] = &[
    ("FP_DP_SCALE_OPS_SPEC", 0x80C6, "SVE double-precision operations, for each 128 bits of a vector"),
    ("FP_DP_FIXED_OPS_SPEC", 0x80C7, "Scalar and NEON double-precision operations"),
    ("L2D_SWAP_DM", 0x325, "Demand accesses to a line that a prefetch was already bringing in"),
    ("L2D_CACHE_MIBMCH_PRF", 0x326, "Prefetches of a line that a demand access was already bringing in"),
];

const READS_ONLY: &str = "Arm cores count only their reads of the last cache";
const UPPER_BOUND: &str =
    "an upper bound: Arm counts operations on wrong paths, and lanes that are switched off";
const ONE_SOURCE: &str = "worked out from L2 traffic, by a formula that is known from one source only";

const CACHES: &[ArmFormula] = &[
    exact("l2_fill_bandwidth", "64 * L2D_CACHE_REFILL / seconds"),
    estimate("l3_miss_ratio", "LL_CACHE_MISS_RD / LL_CACHE_RD", READS_ONLY),
    estimate("l3_miss_rate", "LL_CACHE_MISS_RD / seconds", READS_ONLY),
];

#[rustfmt::skip]
const TOP_DOWN: &[ArmFormula] = &[
    exact("frequency", "tsc_hz * cycles / CNT_CYCLES"),
    exact("retiring", "OP_RETIRED / OP_SPEC * (1 - (STALL_SLOT / cycles - {idle}) / {slots})"),
    exact("bad_speculation",
        "(1 - OP_RETIRED / OP_SPEC) * (1 - (STALL_SLOT / cycles - {idle}) / {slots}) + {flush} / cycles"),
    exact("frontend_bound", "(STALL_SLOT_FRONTEND / cycles - {idle}) / {slots} - {front} / cycles"),
    exact("backend_bound", "STALL_SLOT_BACKEND / cycles / {slots} - {back} / cycles"),
];

const WHOLE_CYCLES: &str = "this core counts no slots, only the cycles in which all of them were empty";

const STALLED_CYCLES: &[ArmFormula] = &[
    estimate("frontend_bound", "stalled-cycles-frontend / cycles", WHOLE_CYCLES),
    estimate("backend_bound", "stalled-cycles-backend / cycles", WHOLE_CYCLES),
];

const FLOPS: &[ArmFormula] =
    &[estimate("flops", "(FP_FIXED_OPS_SPEC + {sve} * FP_SCALE_OPS_SPEC) / seconds", UPPER_BOUND)];

#[rustfmt::skip]
const A64FX_FORMULAS: &[ArmFormula] = &[
    estimate("double_flops", "(FP_DP_FIXED_OPS_SPEC + {sve} * FP_DP_SCALE_OPS_SPEC) / seconds", UPPER_BOUND),
    estimate("dram_read_bandwidth",
        "256 * (L2D_CACHE_REFILL - L2D_SWAP_DM - L2D_CACHE_MIBMCH_PRF) / seconds", ONE_SOURCE),
    estimate("dram_write_bandwidth", "256 * L2D_CACHE_WB / seconds", ONE_SOURCE),
    estimate("dram_bandwidth",
        "256 * (L2D_CACHE_REFILL - L2D_SWAP_DM - L2D_CACHE_MIBMCH_PRF + L2D_CACHE_WB) / seconds", ONE_SOURCE),
];

const CPUS_ONLY: &str = "Grace's fabric counts the CPUs' traffic, and not that of GPUs and devices";
const WITH_RETRIES: &str = "the mesh counts a request again when it is retried, as near saturation";

/// One core is built into several chips, so these go by the events that the kernel names: those of the CMN
/// mesh, whose home nodes are HN-F or HN-S, and those of Grace's fabric.
#[rustfmt::skip]
pub(super) const FABRICS: &[ArmFormula] = &[
    exact("sf_eviction_rate", "hnf_sf_evictions / seconds"),
    exact("sf_eviction_rate", "hns_sf_evictions_all / seconds"),
    estimate("dram_bandwidth", "64 * hnf_mc_reqs / seconds", WITH_RETRIES),
    estimate("dram_bandwidth", "64 * hns_mc_reqs_local_all / seconds", WITH_RETRIES),
    estimate("dram_read_bandwidth", "32 * cmem_rd_data / seconds", CPUS_ONLY),
    estimate("dram_write_bandwidth", "cmem_wr_total_bytes / seconds", CPUS_ONLY),
    estimate("dram_bandwidth", "(32 * cmem_rd_data + cmem_wr_total_bytes) / seconds", CPUS_ONLY),
];
