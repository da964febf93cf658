//! Marks, and the windows that they make.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Accounts, CpuList, PlaceKind, RunId, Sequence, Series, Tsc, Unit, WallTime, WindowId};

pub type Labels = BTreeMap<String, String>;
/// Results that a program attaches to its window. Always finite.
pub type Values = BTreeMap<String, f64>;

/// One end of a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub tsc: Tsc,
    #[serde(rename = "wall_ns")]
    pub wall: WallTime,
    /// The sample taken for this mark. Without one, the edge is interpolated at `tsc`.
    pub sample: Option<Sequence>,
    /// The run that received the mark; its header names the boot to which `tsc` belongs.
    pub run: RunId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<Delay>,
}

impl Edge {
    /// The delay that keeps this from being the edge of what the client bracketed, if there is one.
    pub fn lateness(&self) -> Option<Delay> {
        self.delay.filter(|delay| delay.cause != DelayCause::Marking)
    }
}

/// Time within a window that was not its client's: from a start's sample until its answer, or from the
/// sending of an end until its sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delay {
    /// `None` if it is not known.
    pub ns: Option<u64>,
    pub cause: DelayCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayCause {
    /// The ordinary cost of a mark. It alone leaves the edge exact.
    Marking,
    /// The mark waited for the disk.
    Disk,
    /// The client gave up before the mark was applied.
    ClientGone,
    /// The daemon was stopped or starved.
    #[serde(other)]
    Stall,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MarkKind {
    Start {
        name: String,
        uid: u32,
    },
    End,
    /// The connection that held the window dropped.
    Abandon,
    /// Nobody ended the window: it grew too old, its job or its boot ended, or its user opened too many.
    Expire,
}

/// The start or end of a window, as recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// Unique within a recording.
    pub window: WindowId,
    pub kind: MarkKind,
    pub edge: Edge,
    /// On an end: the delay of the start, which is known only once that has been answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_delay: Option<Delay>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: Values,
    /// Only an end has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accounts: Option<Box<Accounts>>,
}

impl Mark {
    /// A mark with nothing attached.
    pub fn bare(window: WindowId, kind: MarkKind, edge: Edge) -> Mark {
        let (labels, values) = Default::default();
        Mark { window, kind, edge, start_delay: None, labels, values, accounts: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "lowercase")]
pub enum WindowState {
    Open,
    Closed,
    Abandoned,
    Expired,
}

/// A start mark joined with its end mark, if there is one yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub id: WindowId,
    pub name: String,
    pub uid: u32,
    pub state: WindowState,
    pub start: Edge,
    pub end: Option<Edge>,
    pub labels: Labels,
    pub values: Values,
    pub accounts: Option<Box<Accounts>>,
}

impl Window {
    /// The label that `hwtally run` sets to the exit status of a run that failed.
    pub const FAILED: &str = "failed";
    /// The label of a run or call that statistics leave out: a warm-up, or a first call.
    pub const WARMUP: &str = "warmup";
    /// The label that numbers a workload's calls within one run.
    pub const TRIAL: &str = "trial";
    /// The label that lists a job's CPUs on this node. It sets the window's scope.
    pub const CPUS: &str = "cpus";
    /// The label that holds a job's id.
    pub const JOB: &str = "job";
    /// The label that names a job's owner.
    pub const USER: &str = "user";
    /// The label that gives a job's owner by number.
    pub const UID: &str = "uid";
    /// The label that says how many nodes a job has.
    pub const NODES: &str = "nodes";
    /// The label that names the folder of a job's cgroup.
    pub const CGROUP: &str = "cgroup";
    /// The label of a window that was opened inside a job: the id of the job's window. Only the daemon sets it.
    pub const JOB_WINDOW: &str = "job_window";
    /// The label that lists patterns, parted by `:`, for the folder where a job's cgroup will appear.
    pub const CGROUP_AT: &str = "cgroup_at";
    /// The label that lists a job's GPUs, by number, UUID or PCI address.
    pub const GPUS: &str = "gpus";
    /// The label that says how often a job had been requeued.
    pub const RESTART: &str = "restart";
    /// The label that names the account to which a job is charged.
    pub const ACCOUNT: &str = "account";
    /// The label of a job that has the programmable counters to itself until it ends.
    pub const HWPERF: &str = "hwperf";
    /// The label that gives an MPI process's rank.
    pub const RANK: &str = "rank";
    /// The label that says how many ranks a run has.
    pub const RANKS: &str = "ranks";
    /// What a rank's window adds to the name of its run.
    pub const RANK_SUFFIX: &str = ".rank";
    /// The label of a window that holds a part of another's accounts: the id of that other.
    pub const WITHIN: &str = "within";
    /// The label of a window whose numbers are its accounts: `process` or `thread`.
    pub const SCOPE: &str = "scope";
    /// The folder under which every cgroup lies.
    pub const CGROUP_ROOT: &str = "/sys/fs/cgroup";

    /// The window that `mark` opens, if it is a start.
    pub fn opened_by(mark: Mark) -> Option<Window> {
        let Mark { window: id, kind: MarkKind::Start { name, uid }, edge, labels, values, .. } = mark else {
            return None;
        };
        let state = WindowState::Open;
        Some(Window { id, name, uid, state, start: edge, end: None, labels, values, accounts: None })
    }

    /// The mark that opens this window, with all of its labels and values.
    pub fn start_mark(&self) -> Mark {
        let kind = MarkKind::Start { name: self.name.clone(), uid: self.uid };
        let (edge, labels, values) = (self.start.clone(), self.labels.clone(), self.values.clone());
        Mark { labels, values, ..Mark::bare(self.id, kind, edge) }
    }

    /// The mark that ends this window, if it has ended.
    pub fn end_mark(&self) -> Option<Mark> {
        let kind = match self.state {
            WindowState::Open => return None,
            WindowState::Closed => MarkKind::End,
            WindowState::Abandoned => MarkKind::Abandon,
            WindowState::Expired => MarkKind::Expire,
        };
        Some(Mark { accounts: self.accounts.clone(), ..Mark::bare(self.id, kind, self.end.clone()?) })
    }

    /// The window of the job inside which this one was opened.
    pub fn job_window(&self) -> Option<WindowId> {
        self.labels.get(Window::JOB_WINDOW)?.parse().ok()
    }

    /// The CPUs that its label lists, if it lists any.
    pub fn cpus(&self) -> Option<CpuList> {
        self.labels.get(Window::CPUS)?.parse().ok().filter(|cpus: &CpuList| !cpus.0.is_empty())
    }

    /// The folder of its job's cgroup.
    pub fn cgroup(&self) -> Option<&str> {
        self.labels.get(Window::CGROUP).map(String::as_str).filter(|it| it.starts_with(Window::CGROUP_ROOT))
    }

    /// Whether its job was given the GPU of `series`. `None` if that is no GPU's, or the job does not say.
    pub fn has_gpu(&self, Series { unit, place, .. }: &Series) -> Option<bool> {
        let list = self
            .labels
            .get(Window::GPUS)
            .filter(|_| *unit == Unit::Gpu && place.kind == PlaceKind::Device)?;
        let is_it = |gpu: &str| match gpu.parse() {
            Ok(number) => place.index == Some(number),
            Err(_) => place.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(gpu)),
        };
        Some(list.split(',').map(str::trim).any(is_it))
    }

    /// Whether it is there only to hold a rank's or a process's part of the accounts, and so is no run.
    pub fn is_part(&self) -> bool {
        let holds_regions = |accounts: &Accounts| accounts.rows.iter().all(|row| !row.path.is_empty());
        self.accounts
            .as_deref()
            .is_some_and(|it| self.labels.contains_key(Window::WITHIN) || holds_regions(it))
    }

    /// Applies an end mark; its labels and values win over those of the start.
    pub fn close(&mut self, mark: Mark) {
        self.state = match mark.kind {
            MarkKind::Abandon => WindowState::Abandoned,
            MarkKind::Expire => WindowState::Expired,
            _ => WindowState::Closed,
        };
        self.start.delay = mark.start_delay.or(self.start.delay);
        self.end = Some(mark.edge);
        self.labels.extend(mark.labels);
        self.values.extend(mark.values);
        self.accounts = mark.accounts;
    }
}
