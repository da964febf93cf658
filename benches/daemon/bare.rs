//! The least that samples eight software events: sleep until a deadline, and read one group on each CPU.

use std::{thread, time::Duration};

use hwtally_hw::{
    Host, clock,
    perf::{Attributes, Group, Kernel, Perf, READING_HEAD, SOFTWARE, Target},
    topology,
};
use nix::time::{ClockId, ClockNanosleepFlags, clock_gettime, clock_nanosleep};

pub struct Outcome {
    pub cpu_ns_per_sample: f64,
    pub missed: u64,
    /// Sorted.
    pub lateness: Vec<Duration>,
}

fn now(clock: ClockId) -> Duration {
    clock_gettime(clock).unwrap().into()
}

fn open_group(cpu: u32) -> Box<dyn Group> {
    let mut group = Kernel.open(&Attributes::new(SOFTWARE, 0), Target::Cpu(cpu), false).unwrap();
    (2..=8).for_each(|event| group.add(&Attributes::new(SOFTWARE, event)).unwrap());
    group.set_enabled(true).unwrap();
    group
}

/// It has the daemon's CPU and the daemon's timer slack.
pub fn sample(interval: Duration, span: Duration) -> Outcome {
    let sampler = thread::spawn(move || {
        clock::pin_to(clock::allowed_cpus().unwrap().iter().last().unwrap()).unwrap();
        nix::sys::prctl::set_timerslack(1).unwrap();
        let mut groups: Vec<_> = topology::online(&Host::live()).unwrap().iter().map(open_group).collect();
        let mut lateness = Vec::with_capacity(span.div_duration_f64(interval) as usize + 1);
        let (began, cpu_before) = (now(ClockId::CLOCK_MONOTONIC), now(ClockId::CLOCK_THREAD_CPUTIME_ID));
        let (mut deadline, mut missed) = (began + interval, 0);
        while deadline <= began + span {
            clock_nanosleep(ClockId::CLOCK_MONOTONIC, ClockNanosleepFlags::TIMER_ABSTIME, &deadline.into())
                .unwrap();
            lateness.push(now(ClockId::CLOCK_MONOTONIC) - deadline);
            for group in &mut groups {
                group.read(&mut [0; READING_HEAD + 8]).unwrap();
            }
            let passed = (now(ClockId::CLOCK_MONOTONIC) - deadline).div_duration_f64(interval) as u32;
            missed += u64::from(passed);
            deadline += interval * (passed + 1);
        }
        let cpu = now(ClockId::CLOCK_THREAD_CPUTIME_ID) - cpu_before;
        lateness.sort();
        Outcome { cpu_ns_per_sample: cpu.as_nanos() as f64 / lateness.len() as f64, missed, lateness }
    });
    sampler.join().unwrap()
}
