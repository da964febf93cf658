//! The flags that say whose work, and which time, a reading command is about.

use std::time::UNIX_EPOCH;

use hwtally_model::{CpuList, WallTime};
use hwtally_query::{Period, ScopeChoice};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Whole {
    Node,
}

#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Count only these CPUs, such as 0-3,8, and their share of their sockets
    #[arg(long, value_name = "LIST", conflicts_with = "scope")]
    cpus: Option<CpuList>,
    /// Count the whole node, whatever the window's own scope
    #[arg(long, value_enum, ignore_case = true)]
    scope: Option<Whole>,
}

impl ScopeArgs {
    pub fn choice(&self) -> ScopeChoice {
        match (&self.cpus, self.scope) {
            (Some(cpus), _) => ScopeChoice::Cpus(cpus.clone()),
            (None, Some(Whole::Node)) => ScopeChoice::Node,
            (None, None) => ScopeChoice::Own,
        }
    }
}

#[derive(clap::Args)]
pub struct PeriodArgs {
    /// Start at this date and time in UTC, such as '2026-03-01 14:00', or this long ago, such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<WallTime>,
    /// End at this time, or this long ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<WallTime>,
}

impl PeriodArgs {
    pub fn period(&self) -> Period {
        Period { since: self.since, until: self.until }
    }
}

fn moment(text: &str) -> Result<WallTime, &'static str> {
    let text = text.trim();
    let date = || {
        let text = text.to_ascii_uppercase();
        let mut completed =
            ["", ":00", " 00:00:00"].iter().map(|rest| format!("{}{rest}", text.trim_end_matches('Z')));
        completed
            .find_map(|whole| humantime::parse_rfc3339_weak(&whole).ok())?
            .duration_since(UNIX_EPOCH)
            .ok()
    };
    match humantime::parse_duration(text) {
        Ok(age) => Ok(hwtally_hw::clock::wall().plus_seconds(-age.as_secs_f64())),
        Err(_) => date()
            .map(|since| WallTime(since.as_nanos().try_into().unwrap_or(i64::MAX)))
            .ok_or("give a time in UTC such as '2026-03-01 14:00', or an age such as 7d"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_leave_out_its_seconds_or_its_hour() {
        let texts = ["1970-01-02", " 1970-01-02 00:01", "1970-01-02t00:00:05z", "1970-01-02T00:00:00.5Z"];
        let seconds = texts.map(|text| moment(text).unwrap().0 as f64 / 1e9);
        assert_eq!(seconds, [86_400.0, 86_460.0, 86_405.0, 86_400.5]);
        assert!(["", "7", "yesterday", "1970-13-01"].iter().all(|text| moment(text).is_err()));
    }
}
