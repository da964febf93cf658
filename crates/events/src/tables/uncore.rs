//! Events of the caches, memory controllers, links and power units.

use hwtally_model::Unit::*;

use super::row::{Code, Code::*, Row, row};
use crate::model_set::*;

const ALWAYS_RUNS: &[(ModelSet, Code)] = &[(INTEL | AMD, FreeRunning)];
/// The kernel offers these on most CPUs.
const ALWAYS_RUNS_ANYWHERE: &[(ModelSet, Code)] = &[(ANY, FreeRunning)];

/// The published event against which Sapphire Rapids' unpublished evictions are checked.
pub const EVICTION_WITNESS: &str = "UNC_CHA_CORE_SNP.EVICT";

/// The bits that make an L3 counter see all slices and threads.
const WHOLE_L3_ZEN2: u64 = 0xFF0F << 48;
const WHOLE_L3: u64 = 0x0300_C000 << 32;

/// The data fabric's event code for a channel is 7 + 64 n, split over bits 7:0 and 35:32.
const fn fabric_channel(channel: u64) -> Code {
    Select((channel >> 2) << 32 | 0x3807 | (channel & 3) << 6)
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row(Cha, "UNC_CHA_SF_EVICTION.M_STATE", "Modified lines evicted by the snoop filter",
        &[(SKX | ICX | GNR, Select(0x013D)), (SPR, Unpublished(0x013D))]),
    row(Cha, "UNC_CHA_SF_EVICTION.E_STATE", "Exclusive lines evicted by the snoop filter",
        &[(SKX | ICX | GNR, Select(0x023D)), (SPR, Unpublished(0x023D))]),
    row(Cha, "UNC_CHA_SF_EVICTION.S_STATE", "Shared lines evicted by the snoop filter",
        &[(SKX | ICX | GNR, Select(0x043D)), (SPR, Unpublished(0x043D))]),
    row(Cha, EVICTION_WITNESS, "Snoops that evictions sent, to one core or to several", &[(SPR, Select(0x8333))]),
    row(Cha, "UNC_CHA_XSNP_RESP.EVICT_RSP_HITFSE", "Eviction snoops that found a clean line", &[(SKX, Select(0x8132))]),
    row(Cha, "UNC_CHA_REQUESTS.READS", "Reads of this socket's memory", &[(INTEL, Select(0x0350))]),
    row(Cha, "UNC_CHA_REQUESTS.READS_REMOTE", "Reads of this socket's memory by other sockets", &[(INTEL, Select(0x0250))]),

    row(Imc, "UNC_M_CAS_COUNT.RD", "64-byte reads from DRAM",
        &[(SKX, Select(0x0304)), (ICX, Select(0x0F04)), (SPR, Select(0xCF05))]),
    row(Imc, "UNC_M_CAS_COUNT.WR", "64-byte writes to DRAM",
        &[(SKX, Select(0x0C04)), (ICX, Select(0x3004)), (SPR, Select(0xF005))]),
    row(Imc, "UNC_M_CAS_COUNT_SCH0.RD", "64-byte reads from DRAM, sub-channel 0", &[(GNR, Select(0xCF05))]),
    row(Imc, "UNC_M_CAS_COUNT_SCH1.RD", "64-byte reads from DRAM, sub-channel 1", &[(GNR, Select(0xCF06))]),
    row(Imc, "UNC_M_CAS_COUNT_SCH0.WR", "64-byte writes to DRAM, sub-channel 0", &[(GNR, Select(0xF005))]),
    row(Imc, "UNC_M_CAS_COUNT_SCH1.WR", "64-byte writes to DRAM, sub-channel 1", &[(GNR, Select(0xF006))]),
    // Granite Rapids has no counter left for these two beside its four CAS events.
    row(Imc, "UNC_M_ACT_COUNT.ALL", "DRAM pages opened", &[(SKX | ICX, Select(0x0B01)), (SPR, Select(0xFF02))]),
    row(Imc, "UNC_M_PRE_COUNT.PAGE_MISS", "DRAM pages closed to open another",
        &[(SKX, Select(0x0102)), (ICX, Select(0x0C02)), (SPR, Select(0x7703))]),
    row(Imc, "UNC_M_CLOCKTICKS_F", "Ticks of the memory controller's fixed clock", &[(SKX | ICX, Fixed(0, None))]),

    row(Hbm, "UNC_MCHBM_CAS_COUNT.RD", "32-byte reads from Xeon Max's HBM", &[(SPR, Select(0xCF05))]),
    row(Hbm, "UNC_MCHBM_CAS_COUNT.WR", "32-byte writes to Xeon Max's HBM", &[(SPR, Select(0xF005))]),

    row(Upi, "UNC_UPI_TxL_FLITS.ALL_DATA", "Data flits sent; nine carry 64 bytes", &[(INTEL, Select(0x0F02))]),
    row(Upi, "UNC_UPI_RxL_FLITS.ALL_DATA", "Data flits received; nine carry 64 bytes", &[(INTEL, Select(0x0F03))]),

    row(Pcu, "UNC_P_FREQ_MAX_LIMIT_THERMAL_CYCLES", "Cycles in which heat capped the frequency", &[(INTEL, Select(0x04))]),
    row(Pcu, "UNC_P_FREQ_MAX_POWER_CYCLES", "Cycles in which power capped the frequency", &[(INTEL, Select(0x05))]),
    row(Pcu, "UNC_P_MCP_PROCHOT_CYCLES", "Cycles in which another chip in the package was too hot", &[(SKX, Select(0x06))]),
    row(Pcu, "UNC_P_FREQ_TRANS_CYCLES", "Cycles spent changing frequency", &[(INTEL, Select(0x74))]),
    row(Ubox, "UNC_U_CLOCKTICKS", "Ticks of the uncore clock", &[(INTEL, Fixed(0, None))]),

    row(Iio, "UNC_IIO_CLOCKTICKS_FREERUN", "Ticks of an I/O stack's clock", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART0_FREERUN", "Data from the device on port 0", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART1_FREERUN", "Data from the device on port 1", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART2_FREERUN", "Data from the device on port 2", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART3_FREERUN", "Data from the device on port 3", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART4_FREERUN", "Data from the device on port 4", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART5_FREERUN", "Data from the device on port 5", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART6_FREERUN", "Data from the device on port 6", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_IN.PART7_FREERUN", "Data from the device on port 7", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART0_FREERUN", "Data to the device on port 0", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART1_FREERUN", "Data to the device on port 1", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART2_FREERUN", "Data to the device on port 2", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART3_FREERUN", "Data to the device on port 3", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART4_FREERUN", "Data to the device on port 4", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART5_FREERUN", "Data to the device on port 5", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART6_FREERUN", "Data to the device on port 6", ALWAYS_RUNS),
    row(Iio, "UNC_IIO_BANDWIDTH_OUT.PART7_FREERUN", "Data to the device on port 7", ALWAYS_RUNS),

    row(Rapl, "PKG_ENERGY", "Energy used by the processor", ALWAYS_RUNS_ANYWHERE),
    row(Rapl, "DRAM_ENERGY", "Energy used by its memory", ALWAYS_RUNS_ANYWHERE),
    row(Rapl, "PKG_THROTTLED", "Time slowed by the power limit", ALWAYS_RUNS),
    row(Package, "TEMPERATURE", "Temperature of the processor", ALWAYS_RUNS),
    row(Package, "THERM_STATUS", "The thermal status register", ALWAYS_RUNS),
    row(Package, "CORE_LIMIT_REASONS", "Bits that say what caps the cores' frequency", ALWAYS_RUNS),
    row(Package, "RING_LIMIT_REASONS", "Bits that say what caps the mesh's frequency", ALWAYS_RUNS),
    row(Package, "SMI_COUNT", "Interrupts taken by the firmware", ALWAYS_RUNS),

    row(L3, "L3_LOOKUPS.ALL", "Requests that reached L3",
        &[(ZEN2, Select(WHOLE_L3_ZEN2 | 0xFF04)), (ZEN3 | ZEN4 | ZEN5, Select(WHOLE_L3 | 0xFF04))]),
    row(L3, "L3_LOOKUPS.MISS", "Requests that missed L3",
        &[(ZEN2, Select(WHOLE_L3_ZEN2 | 0x0106)), (ZEN3 | ZEN4 | ZEN5, Select(WHOLE_L3 | 0x0104))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_0", "64-byte reads and writes on channel 0", &[(ZEN2 | ZEN3, fabric_channel(0))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_1", "64-byte reads and writes on channel 1", &[(ZEN2 | ZEN3, fabric_channel(1))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_2", "64-byte reads and writes on channel 2", &[(ZEN2 | ZEN3, fabric_channel(2))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_3", "64-byte reads and writes on channel 3", &[(ZEN2 | ZEN3, fabric_channel(3))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_4", "64-byte reads and writes on channel 4", &[(ZEN2 | ZEN3, fabric_channel(4))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_5", "64-byte reads and writes on channel 5", &[(ZEN2 | ZEN3, fabric_channel(5))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_6", "64-byte reads and writes on channel 6", &[(ZEN2 | ZEN3, fabric_channel(6))]),
    row(Df, "DRAM_CHANNEL_DATA_CONTROLLER_7", "64-byte reads and writes on channel 7", &[(ZEN2 | ZEN3, fabric_channel(7))]),
    row(Umc, "UMC_CAS_CMD.RD", "64-byte reads from DRAM", &[(ZEN4 | ZEN5, Select(0x10A))]),
    row(Umc, "UMC_CAS_CMD.WR", "64-byte writes to DRAM", &[(ZEN4 | ZEN5, Select(0x20A))]),
    row(Umc, "UMC_ACT_CMD.ALL", "DRAM pages opened", &[(ZEN4 | ZEN5, Select(0x005))]),
];
