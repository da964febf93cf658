//! The host's clocks and CPU affinity: pacing and pinning never come from a sysroot.
#![allow(unsafe_code)]

use std::{
    io,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use hwtally_model::CpuList;
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    time::{ClockId, clock_gettime},
    unistd::Pid,
};

pub fn tsc() -> u64 {
    // SAFETY: every x86-64 processor has RDTSC, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

pub fn wall_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}

/// How long the host has been suspended since it booted, to within the time that this call takes.
pub fn time_suspended() -> Duration {
    read(ClockId::CLOCK_BOOTTIME).saturating_sub(read(ClockId::CLOCK_MONOTONIC))
}

/// The TSC rate in Hz, measured over `span` against the clock that NTP does not steer.
pub fn measure_tsc_hz(span: Duration) -> f64 {
    // The tightest of several brackets keeps an interrupt out of the result.
    let pair = || {
        let brackets = (0..16).map(|_| (tsc(), read(ClockId::CLOCK_MONOTONIC_RAW), tsc()));
        let (before, time, after) =
            brackets.min_by_key(|(before, _, after)| after.wrapping_sub(*before)).unwrap_or_default();
        (before.midpoint(after), time)
    };
    let (first_tsc, first_time) = pair();
    std::thread::sleep(span);
    let (last_tsc, last_time) = pair();
    last_tsc.wrapping_sub(first_tsc) as f64 / last_time.saturating_sub(first_time).as_secs_f64()
}

/// The CPUs on which this thread may run.
pub fn allowed_cpus() -> io::Result<CpuList> {
    let set = sched_getaffinity(Pid::from_raw(0))?;
    Ok((0..CpuSet::count() as u32).filter(|&cpu| set.is_set(cpu as usize) == Ok(true)).collect())
}

/// Pins this thread.
pub fn pin_to(cpu: u32) -> io::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu as usize)?;
    Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
}
