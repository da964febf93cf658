//! Counts that a program took of itself, or `hwtally run` of its command. They travel with a window's end.

use serde::{Deserialize, Serialize};

use crate::{Flag, Series};

/// One table: a column for each event, and a row for the command or for each region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accounts {
    pub series: Vec<Series>,
    pub rows: Vec<Account>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    /// The names of a region's ancestors, and then its own. It is empty for a whole command.
    pub path: Vec<String>,
    pub calls: u64,
    pub times: ThreadTimes,
    /// For each series, its count over all threads, or a gauge's level.
    pub counts: Vec<Option<u64>>,
    /// For each series, the worst flag that was met. A count beside a flag that has no value is too low.
    pub flags: Vec<Flag>,
}

/// How long the threads of a process spent in a region, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThreadTimes {
    pub threads: u64,
    pub least: f64,
    pub most: f64,
    pub sum: f64,
    /// The most that a thread spent in the region and in none within it.
    pub most_self: f64,
}

impl ThreadTimes {
    pub fn of_one(seconds: f64, self_seconds: f64) -> ThreadTimes {
        ThreadTimes { threads: 1, least: seconds, most: seconds, sum: seconds, most_self: self_seconds }
    }

    /// The times of these threads and of `others`.
    pub fn with(self, others: ThreadTimes) -> ThreadTimes {
        if others.threads == 0 {
            return self;
        }
        ThreadTimes {
            threads: self.threads.saturating_add(others.threads),
            least: if self.threads == 0 { others.least } else { self.least.min(others.least) },
            most: self.most.max(others.most),
            sum: self.sum + others.sum,
            most_self: self.most_self.max(others.most_self),
        }
    }
}

impl Accounts {
    /// Why it is no table, if it is not.
    pub fn fault(&self) -> Option<&'static str> {
        let fits = |row: &Account| [row.counts.len(), row.flags.len()] == [self.series.len(); 2];
        let is_timed = |row: &Account| {
            let ThreadTimes { least, most, sum, most_self, .. } = row.times;
            [least, most, sum, most_self].iter().all(|seconds| (0.0..1e15).contains(seconds))
        };
        match self.rows.iter().all(fits) {
            false => Some("each account needs a count and a flag for each series"),
            true => (!self.rows.iter().all(is_timed)).then_some("an account has an impossible time"),
        }
    }
}
