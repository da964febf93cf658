//! The kernel's accounts of child processes, which stand in for software events that perf may not count.
//!
//! A child that has been waited for is in `getrusage`, with all the descendants that it waited for.
//! One that still runs is in procfs, where only its faults are exact.

use std::{io, sync::Arc, time::Duration};

use hwtally_events::{Encoding, Event};
use hwtally_hw::{Machine, Origin, children, perf::SOFTWARE};
use hwtally_model::{Backend, Flag};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

use super::{column_of, polled::Polled, procfs::SECONDS_A_TICK};
use crate::source::{Column, Node, Readings, Source};

/// A walk through a large job takes a while, but never hangs.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq)]
struct Usage {
    nanoseconds: u64,
    minor_faults: u64,
    major_faults: u64,
    switches: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Time,
    Faults,
    MinorFaults,
    MajorFaults,
    Switches,
}

impl Figure {
    fn of(event: &Event) -> Option<Figure> {
        let Encoding::Generic { kind: SOFTWARE, config } = event.encoding else { return None };
        Some(match config {
            0 | 1 => Figure::Time,
            2 => Figure::Faults,
            3 => Figure::Switches,
            5 => Figure::MinorFaults,
            6 => Figure::MajorFaults,
            _ => return None,
        })
    }

    fn value(self, usage: &Usage) -> u64 {
        match self {
            Figure::Time => usage.nanoseconds,
            Figure::Faults => usage.minor_faults + usage.major_faults,
            Figure::MinorFaults => usage.minor_faults,
            Figure::MajorFaults => usage.major_faults,
            Figure::Switches => usage.switches,
        }
    }
}

struct Account {
    column: Column,
    figure: Figure,
    /// What was seen of descendants that nobody then waited for.
    orphaned: u64,
}

struct Accounts {
    machine: Arc<dyn Machine>,
    /// A child of this process, or the thread of it that starts them.
    child: i32,
    accounts: Vec<Account>,
}

/// Takes out of `refused` the events that it can give.
pub fn accounts(
    node: &Node,
    child: i32,
    events: &[Event],
    refused: &mut Vec<(usize, String)>,
) -> Option<Box<dyn Source>> {
    if node.machine.origin() != Origin::Live {
        return None;
    }
    let mut accounts = Vec::new();
    refused.retain(|&(at, _)| {
        let Some(figure) = Figure::of(&events[at]) else { return true };
        let column = column_of(&events[at], Backend::Files, "getrusage and /proc/PID".to_owned());
        let column = if figure == Figure::Time { column.scaled(1e-9, "s") } else { column };
        accounts.push(Account { column, figure, orphaned: 0 });
        false
    });
    Polled::of(vec![Box::new(Accounts { machine: node.machine.clone(), child, accounts })], PATIENCE)
}

fn waited_for() -> io::Result<Usage> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Usage {
        nanoseconds: (usage.user_time() + usage.system_time()).num_nanoseconds() as u64,
        minor_faults: usage.minor_page_faults() as u64,
        major_faults: usage.major_page_faults() as u64,
        switches: (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as u64,
    })
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split_ascii_whitespace().map(|word| word.parse().unwrap_or(0))
}

impl Accounts {
    /// The children that have not been waited for.
    fn running(&self) -> io::Result<Vec<u64>> {
        let (machine, child) = (&self.machine, self.child);
        if children::include_orphans() {
            // Orphans go to any thread.
            return Ok(children::list(&**machine)?.into_iter().map(|pid| pid as u64).collect());
        }
        if machine.read(&format!("proc/self/task/{child}/comm")).is_ok() {
            return Ok(numbers(&machine.text(&format!("proc/self/task/{child}/children"))?).collect());
        }
        Ok(machine.read(&format!("proc/{child}/comm")).map(|_| child as u64).into_iter().collect())
    }

    /// Adds a process to `usage`, and its children to `pending`. They are listed first, so one that
    /// is waited for meanwhile makes an error later, and is neither missed nor counted twice.
    fn add(&self, pid: u64, usage: &mut Usage, pending: &mut Vec<u64>) -> io::Result<()> {
        let machine = &self.machine;
        let wants_switches = self.accounts.iter().any(|account| account.figure == Figure::Switches);
        for thread in machine.list(&format!("proc/{pid}/task"))? {
            // A thread that has just ended has handed its children to another.
            let text = |file| machine.text(&format!("proc/{pid}/task/{thread}/{file}")).unwrap_or_default();
            pending.extend(numbers(&text("children")));
            if wants_switches {
                let status = text("status");
                let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
                usage.switches += counts.flat_map(|(_, count)| numbers(count)).sum::<u64>();
            }
        }
        let stat = machine.text(&format!("proc/{pid}/stat"))?;
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        if after_name.starts_with(" X") {
            // Its parent is just now adding it to its own figures.
            return Err(io::ErrorKind::NotFound.into());
        }
        // Seven other fields come first, then each figure of the process and of its children.
        let fields: Vec<u64> = numbers(after_name).skip(7).take(8).collect();
        let sum = |range: std::ops::Range<usize>| {
            fields.get(range).map_or(0, |figures| figures.iter().sum::<u64>())
        };
        usage.minor_faults += sum(0..2);
        usage.major_faults += sum(2..4);
        usage.nanoseconds += sum(4..8) * (SECONDS_A_TICK * 1e9) as u64;
        Ok(())
    }
}

impl Source for Accounts {
    fn columns(&self) -> Vec<Column> {
        self.accounts.iter().map(|account| account.column.clone()).collect()
    }

    fn read(&mut self, Readings { raw, flags, .. }: Readings<'_>) {
        let running = self.running();
        let Ok(mut usage) = waited_for() else { return flags.fill(Flag::READ_FAILED) };
        let mut consistent = running.is_ok();
        let mut pending = running.unwrap_or_default();
        let all_ended = consistent && pending.is_empty();
        while let Some(pid) = pending.pop() {
            consistent &= self.add(pid, &mut usage, &mut pending).is_ok();
        }
        for ((account, raw), flag) in self.accounts.iter_mut().zip(raw).zip(flags) {
            let value = account.figure.value(&usage) + account.orphaned;
            let is_faults = !matches!(account.figure, Figure::Time | Figure::Switches);
            if value < *raw || !(all_ended || consistent && is_faults) {
                *flag = Flag::POLLED;
            }
            if all_ended {
                account.orphaned += raw.saturating_sub(value);
            }
            *raw = value.max(*raw);
        }
    }
}
