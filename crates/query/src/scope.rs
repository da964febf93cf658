//! Whose work a number is of.

use std::fmt;

use hwtally_model::{CpuList, Window};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "lowercase")]
pub enum ScopeKind {
    #[default]
    Node,
    Cpus,
    Cgroup,
    /// A process and its descendants.
    Process,
    Thread,
}

impl ScopeKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub kind: ScopeKind,
    /// A cgroup has them if it is confined to some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpus: Option<CpuList>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
}

/// The scope that a reader asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ScopeChoice {
    /// That of each window.
    #[default]
    Own,
    Node,
    /// Those of the window's CPUs that are among these.
    Cpus(CpuList),
}

impl Scope {
    pub(crate) fn of_kind(kind: ScopeKind) -> Scope {
        Scope { kind, ..Scope::default() }
    }

    /// Whether the numbers of `window` are its accounts, and of what kind.
    pub(crate) fn of_accounts(window: &Window) -> Option<Scope> {
        window.accounts.as_ref()?;
        Some(Scope::of_kind(match window.labels.get(Window::SCOPE)?.as_str() {
            "process" => ScopeKind::Process,
            "thread" => ScopeKind::Thread,
            "cgroup" => ScopeKind::Cgroup,
            _ => return None,
        }))
    }

    /// The part of the node's counts that is chosen.
    pub(crate) fn of(window: Option<&Window>, choice: &ScopeChoice) -> Scope {
        let (own_cpus, cgroup) = (window.and_then(Window::cpus), window.and_then(Window::cgroup));
        let (kind, cpus) = match (choice, cgroup) {
            (ScopeChoice::Node, _) => return Scope::default(),
            (ScopeChoice::Cpus(wanted), _) => {
                let is_own = |cpu: &u32| own_cpus.as_ref().is_none_or(|own| own.contains(*cpu));
                (ScopeKind::Cpus, Some(wanted.iter().filter(is_own).collect()))
            }
            (ScopeChoice::Own, Some(_)) => (ScopeKind::Cgroup, own_cpus),
            (ScopeChoice::Own, None) if own_cpus.is_some() => (ScopeKind::Cpus, own_cpus),
            (ScopeChoice::Own, None) => return Scope::default(),
        };
        Scope { kind, cpus, cgroup: cgroup.filter(|_| kind == ScopeKind::Cgroup).map(String::from) }
    }

    pub(crate) fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    /// What to call the column of its totals.
    pub fn total_name(&self) -> &'static str {
        if self.kind == ScopeKind::Node { "node" } else { "total" }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, &self.cpus) {
            (ScopeKind::Node, _) => f.write_str("the whole node"),
            (ScopeKind::Cpus, cpus) => write!(f, "CPU {}", cpus.clone().unwrap_or_default()),
            (ScopeKind::Cgroup, Some(cpus)) => write!(f, "a cgroup on CPU {cpus}"),
            (ScopeKind::Cgroup, None) => f.write_str("a cgroup"),
            (ScopeKind::Process, _) => f.write_str("the command's processes"),
            (ScopeKind::Thread, _) => f.write_str("the threads in regions"),
        }
    }
}
