//! An event, resolved for one CPU model.

use hwtally_model::{MetricDefinition, Unit};

/// A register besides the selector that an event needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    None,
    /// A value for an offcore-response MSR. The event's selector goes with MSR 0x1A6, and
    /// `second_selector` with 0x1A7.
    Offcore {
        value: u64,
        second_selector: u64,
    },
    /// A value for the front-end MSR, 0x3F7.
    Frontend(u64),
    /// Values for a box's filter registers, which its counters share. `None` accepts any.
    Filters([Option<u64>; 2]),
}

/// An event for a programmable counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Programmable {
    /// The control register without its enable bit. Core events carry the user and kernel bits.
    pub selector: u64,
    /// Bit n is set if counter n can count it.
    pub counters: u32,
    /// Replaces `counters` on a core that has more of them because SMT is off.
    pub counters_without_smt: Option<u32>,
    pub extra: Extra,
    /// It takes an even counter and the next one, as AMD's FLOPs event does.
    pub paired: bool,
    /// No other programmable event may run beside it.
    pub alone: bool,
}

impl Programmable {
    /// An event that any counter can count.
    pub const fn new(selector: u64) -> Self {
        Programmable {
            selector,
            counters: u32::MAX,
            counters_without_smt: None,
            extra: Extra::None,
            paired: false,
            alone: false,
        }
    }
}

/// How an event is counted.
#[derive(Clone, Debug, PartialEq)]
pub enum Encoding {
    Programmable(Programmable),
    /// A fixed counter of the core or of a box. `fallback` counts the same on a programmable one.
    Fixed {
        counter: u8,
        fallback: Option<u64>,
    },
    /// A register that always runs; the model's layout has it under the event's standard name.
    FreeRunning,
    /// A share of Intel's top-down slots: this byte of the PERF_METRICS register.
    TopDown(u8),
    /// One of perf's generic events, by its `type` and `config`.
    Generic {
        kind: u32,
        config: u64,
    },
    /// An event of a PMU in sysfs: a name from its `events` folder, or terms for its `format` folder.
    Kernel {
        pmu: String,
        terms: String,
    },
    /// A figure from procfs or sysfs, known to the file sources by the event's standard name.
    File,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub unit: Unit,
    /// The name under which it is recorded.
    pub name: String,
    /// The catalog's name for it, where `name` is a label of the user's.
    pub standard_name: Option<String>,
    pub encoding: Encoding,
    /// Why counts of it are no better than estimates, such as an encoding that is not published.
    pub caveat: Option<String>,
}

impl Event {
    pub fn standard_name(&self) -> &str {
        self.standard_name.as_deref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub event: Event,
    /// The profile takes it only where the node has it, so its absence is not worth a word.
    pub optional: bool,
    /// The user asked for it by name, so its absence is an error.
    pub required: bool,
}

/// What to record on one machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// What each label of the user's stands for, since the same label may mean another event another time.
    pub labels: std::collections::BTreeMap<String, String>,
    pub profile: String,
    pub events: Vec<Wanted>,
    /// For each metric, the positions in `events` that must be counted at the same time.
    pub together: Vec<Vec<usize>>,
    pub metrics: Vec<MetricDefinition>,
    /// What the profile wants but this CPU lacks, in words for the report.
    pub notes: Vec<String>,
}
