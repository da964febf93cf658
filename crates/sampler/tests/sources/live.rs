//! Software events of the running kernel.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hwtally_hw::{Host, Machine};
use hwtally_sampler::perf;
use hwtally_testkit::{need, tier};

use crate::rig::{Rig, node};

const EIGHT: &str = "cpu-clock,task-clock,page-faults,context-switches,cpu-migrations,minor-faults,major-faults,alignment-faults";

fn host() -> Option<Arc<dyn Machine>> {
    let host = Host::live();
    tier::or_skip(perf::may_count_system_wide(&host).ok(), "the right to count system-wide")?;
    Some(Arc::new(host))
}

/// Other tests fault too, so these are lower bounds; `tests/perf` has the exact count of one process.
#[test]
fn every_member_of_a_software_group_counts() {
    let node = node(need!(host()));
    for wanted in [EIGHT, "page-faults,context-switches,cpu-clock"] {
        let mut rig = Rig::perf(&node, wanted);
        let pages: Vec<Vec<u8>> = (0..300).map(|_| vec![1; 256 << 10]).collect();
        std::thread::sleep(Duration::from_millis(10));
        rig.read();
        rig.assert_exact();
        assert!(rig.sum("page-faults") >= pages.len() as f64, "{}", rig.sum("page-faults"));
        assert!(rig.sum("context-switches") >= 1.0);
        assert!(rig.sum("cpu-clock") >= 0.009 * node.topology.cpus.len() as f64);
    }
}

#[test]
fn a_pause_stops_the_kernels_clock() {
    let node = node(need!(host()));
    let start = Instant::now();
    let mut rig = Rig::perf(&node, "cpu-clock");
    rig.source.pause().unwrap();
    let pause = Duration::from_millis(50);
    std::thread::sleep(pause);
    rig.source.resume();
    rig.read();
    rig.assert_exact();
    assert!(Duration::from_nanos(rig.raw[0]) + pause <= start.elapsed().mul_f64(1.01));
}
