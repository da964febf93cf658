//! The quantities that have a panel of their own, where a recording has them.

use super::topic::Topic;

/// The metrics that may head a page, the most telling first.
pub const HEADLINES: [(&str, &str); 12] = [
    ("dram_read_bandwidth", "DRAM read"),
    ("dram_write_bandwidth", "DRAM write"),
    ("utilization", "CPUs busy"),
    ("frequency", "Core clock"),
    ("ipc", "Instructions per cycle"),
    ("flops", "Floating-point rate"),
    ("sf_eviction_rate", "Snoop-filter evictions"),
    ("package_power", "Package power"),
    ("dram_power", "DRAM power"),
    ("package_energy", "Package energy"),
    ("throttled_ratio", "Slowed by power limit"),
    ("dram_page_hit_ratio", "DRAM page hits"),
];

/// Metrics by socket, with their titles, the most telling first.
pub const BY_SOCKET: &[(&str, &str)] = &[
    ("dram_read_bandwidth", "DRAM read"),
    ("dram_write_bandwidth", "DRAM write"),
    (TOTAL_BANDWIDTH, "DRAM traffic"),
    ("utilization", "CPUs busy"),
    ("ipc", "Instructions per cycle"),
    ("flops", "Floating-point rate"),
    ("stall_ratio", "Cycles stalled"),
    ("sf_eviction_rate", "Snoop-filter evictions"),
    ("package_power", "Package power"),
    ("dram_power", "DRAM power"),
    ("upi_send_bandwidth", "Sent to other sockets"),
    ("fabric_receive_bandwidth", "Fabric received"),
    ("fabric_send_bandwidth", "Fabric sent"),
];

/// Shown by socket only where reads and writes cannot be told apart.
pub const TOTAL_BANDWIDTH: &str = "dram_bandwidth";

pub const THROTTLING: &[(&str, &str)] =
    &[("frequency", "Core clock"), ("throttled_ratio", "Slowed by power limit")];

/// Gauges, by their standard names.
pub const LEVELS: &[(Topic, &str, &str)] = &[
    (Topic::Sockets, "platform.power", "Platform power"),
    (Topic::Throttling, "TEMPERATURE", "Temperature"),
];

/// Status words, with the bits that tell the present state; the others are sticky copies.
pub const STATUS_WORDS: &[(&str, &str, u64)] = &[
    ("THERM_STATUS", "Thermal status", 0x401),
    ("CORE_LIMIT_REASONS", "Why the core clock was limited (names as on Haswell-EP)", 0xffff),
    ("RING_LIMIT_REASONS", "Mesh clock limit reasons, by bit", 0xffff),
];

/// What a bit of a status word means. Intel publishes no layout of the limit reasons that fits Skylake-SP, but
/// the bits seen on one fit that of Haswell-EP.
pub fn bit_name(word: &str, bit: u32) -> Option<&'static str> {
    Some(match (word.to_ascii_uppercase().as_str(), bit) {
        ("THERM_STATUS", 0) | ("CORE_LIMIT_REASONS", 1) => "too hot",
        ("THERM_STATUS", 10) | ("CORE_LIMIT_REASONS", 2) => "power limit",
        ("CORE_LIMIT_REASONS", 0) => "PROCHOT signal",
        ("CORE_LIMIT_REASONS", 3) => "platform's request",
        ("CORE_LIMIT_REASONS", 5) => "low utilisation",
        ("CORE_LIMIT_REASONS", 6) => "voltage regulator too hot",
        ("CORE_LIMIT_REASONS", 8) => "electrical limit",
        ("CORE_LIMIT_REASONS", 10) => "multi-core turbo limit",
        ("CORE_LIMIT_REASONS", 13) => "below the base clock",
        ("CORE_LIMIT_REASONS", 14) => "below the turbo clock",
        ("CORE_LIMIT_REASONS", 15) => "below the OS's request",
        _ => return None,
    })
}

/// Metrics for each CPU, CHA or channel.
pub const BY_INSTANCE: &[(Topic, &str, &str)] = &[
    (Topic::Cpus, "utilization", "Busy"),
    (Topic::Cpus, "ipc", "Instructions per cycle"),
    (Topic::Cpus, "frequency", "Clock"),
    (Topic::Cpus, "flops", "Floating-point rate"),
    (Topic::Chas, "sf_eviction_rate", "Snoop-filter evictions"),
    (Topic::Channels, TOTAL_BANDWIDTH, "Traffic"),
    (Topic::Channels, "dram_read_bandwidth", "Read"),
    (Topic::Channels, "dram_write_bandwidth", "Write"),
];

/// The units in which a metric is shown. `%` stands for a fraction of one.
pub fn shown_units<'a>(metric: &str, own: &'a str) -> &'a str {
    match metric {
        "utilization" | "stall_ratio" | "throttled_ratio" => "%",
        "flops" => "flop/s",
        _ if own == "1/s" => "/s",
        _ => own,
    }
}

/// Whether a metric has a panel by socket here.
pub fn lists(metric: &str) -> bool {
    BY_SOCKET.iter().chain(THROTTLING).any(|(name, _)| *name == metric)
}
