//! A node and all that happens to it: what a seed draws, and what a failure prints.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use hwtally_events::{Profile, Request};
use hwtally_model::{CpuList, WindowId};
use hwtally_sampler::{BackendChoice, Rotation, Settings};
use hwtally_sim::{Chip, Spec};

use crate::{
    events::{Domain, Event, Labelled},
    metrics,
};

/// Declares [`Fault`] and the list of all its kinds.
macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// A kind of thing that can make a number wrong. Some, such as a wrap, may cost no quality at all.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($(#[$doc])* $name,)+
        }

        impl Fault {
            pub const ALL: &[Fault] = &[$(Fault::$name),+];
        }
    };
}

faults! {
    OfflineCpu,
    /// No CPU of a socket or a die is online at the start.
    OfflineDie,
    ExcludedCpu,
    /// A container lists only the first CPUs as online.
    HiddenCpu,
    HiddenChannel,
    Hotplug,
    Takeover,
    Freeze,
    FailedRead,
    Reset,
    Wrap,
    /// The sampler is held up for long enough that counters wrap unseen.
    Stall,
    Multiplexing,
    Rotation,
    SetPerRun,
    Pause,
    Reload,
    Relabel,
    Restart,
    Kill,
    Reboot,
    LostSample,
    LateMark,
    ClockStep,
    MissingFile,
    CutFile,
    /// Old samples give way to summaries.
    Thinning,
    Expiry,
}

/// What the daemon is told to record.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub events: Vec<Labelled>,
    pub backend: BackendChoice,
    pub rotation: Rotation,
    pub excluded: CpuList,
    pub interval: Duration,
}

impl Config {
    pub fn has(&self, event: Event) -> bool {
        self.events.iter().any(|labelled| labelled.event == event)
    }

    /// The events come from a profile, so that one whose counter is taken does not stop the daemon.
    pub fn settings(&self, chip: Chip) -> Settings {
        let spellings: Vec<String> = self.events.iter().map(|event| event.spelling(chip)).collect();
        let text = format!("events = {spellings:?}\n{}", metrics::definitions(self, chip));
        Settings {
            request: Request { profile: Some(Profile::parse("gate", text).unwrap()), ..Request::default() },
            backend: self.backend,
            rotation: self.rotation,
            excluded: self.excluded.clone(),
            ..Settings::default()
        }
    }
}

/// One CPU, box or meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub domain: Domain,
    /// Dies are numbered through the whole node, as the simulator's sockets are.
    pub die: u32,
    /// The CPU's id, or the position of the box on its die.
    pub index: u32,
}

/// What another program, or failing hardware, does to a site until [`Action::Leave`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrusion {
    Takeover,
    Freeze,
    FailedReads,
}

/// When a mark is placed, from the most exact to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
    /// At a sample that is taken for the mark.
    Exact,
    /// Between samples.
    Stamped,
    /// The daemon stalls before an end, so the window that it records is longer than the client's.
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Orderly,
    Killed,
    /// The daemon dies with the node.
    Reboot,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Config),
    Stop(Ending),
    Tick,
    /// A tick for whose sample the writer's queue has no room.
    LostTick,
    /// A tick before which the sampler had no chance to read.
    StalledTick,
    Open(WindowId, Timing),
    Close(WindowId, Timing),
    /// A mark, and then a scrape of `serve`.
    Scrape,
    Pause,
    Resume,
    Reload(Config),
    SelectSet(usize),
    Offline(u32),
    Online(u32),
    Intrude(Site, Intrusion),
    Leave(Site, Intrusion),
    Reset(Site),
    /// Another user of perf pins so many counters of each CPU, until the next boot.
    Crowd(usize),
    /// The wall clock jumps by so many seconds.
    StepClock(i32),
}

/// The node runs under a load for some time, and then something happens.
#[derive(Clone, Debug)]
pub struct Step {
    pub load: usize,
    pub wait: Duration,
    pub action: Action,
}

/// What befalls one file of the finished recording. The numbers pick it, and the length that it keeps.
#[derive(Clone, Copy, Debug)]
pub enum Damage {
    Missing { file: usize },
    Cut { file: usize, length: usize },
}

pub struct History {
    pub seed: u64,
    /// The kinds of fault that the draw could choose from. With none, nothing goes wrong.
    pub faults: BTreeSet<Fault>,
    pub spec: Spec,
    /// How many CPUs a container shows.
    pub visible_cpus: Option<u32>,
    pub segment_age: Duration,
    pub keep_bytes: Option<u64>,
    pub steps: Vec<Step>,
    pub damage: Vec<Damage>,
    /// The CPUs of each window that is a job.
    pub jobs: BTreeMap<WindowId, CpuList>,
}

impl History {
    pub fn configs(&self) -> impl Iterator<Item = &Config> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Start(config) | Action::Reload(config) => Some(config),
            _ => None,
        })
    }

    /// Whether the load never changes, so that even an estimate should be close.
    pub fn is_steady(&self) -> bool {
        self.steps.iter().all(|step| step.load == self.steps[0].load)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { events, backend, rotation, excluded, interval } = self;
        write!(f, "{backend}, rotation {rotation:?}, excluding [{excluded}], every {interval:?}:")?;
        events.iter().try_for_each(|Labelled { event, label }| write!(f, " {label}={event:?}"))
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Spec { name, sockets, dies_per_package, clusters, offline, hidden_channels, .. } = &self.spec;
        let dies: Vec<u32> = self.spec.seats().iter().map(|seat| seat.socket).collect();
        writeln!(f, "faults: {:?}", self.faults)?;
        writeln!(
            f,
            "{name}: {sockets} dies, {dies_per_package} in a package, {clusters} NUMA nodes on each"
        )?;
        writeln!(f, "the die of each CPU: {dies:?}; offline: {offline:?}; visible: {:?}", self.visible_cpus)?;
        writeln!(f, "hidden channels: {hidden_channels:?}; NMI watchdog: {}", self.spec.nmi_watchdog)?;
        writeln!(
            f,
            "files of {:?}, keeping {:?} bytes; then {:?}",
            self.segment_age, self.keep_bytes, self.damage
        )?;
        self.jobs
            .iter()
            .try_for_each(|(window, cpus)| writeln!(f, "window {window} is a job on CPU {cpus}"))?;
        let mut time = Duration::ZERO;
        for Step { load, wait, action } in &self.steps {
            time += *wait;
            write!(f, "  load {load} until {:9.3} s, then ", time.as_secs_f64())?;
            match action {
                Action::Start(config) => writeln!(f, "Start: {config}"),
                Action::Reload(config) => writeln!(f, "Reload: {config}"),
                other => writeln!(f, "{other:?}"),
            }?;
        }
        Ok(())
    }
}
