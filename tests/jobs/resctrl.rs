//! A job's memory traffic from resctrl, whose files are laid out by hand as Linux's manual describes them.

use std::{fs, path::Path, sync::Arc, time::Duration};

use hwtally_daemon::{Plan, SteppedDaemon};
use hwtally_hw::Host;
use hwtally_model::WallTime;
use hwtally_protocol::{End, Start};
use hwtally_store::Options;
use hwtally_testkit::{Refnode, Run, hwtally, need};
use serde_json::json;

use crate::{assert_near, value};

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_job_on_part_of_a_socket_has_its_own_traffic_unless_another_tool_has_a_group() {
    let node = need!(Refnode::start(json!({})));
    let (root, recording) = (node.scratch.path().join("root-with-resctrl"), node.scratch.path().join("rec"));
    // The reference node's own tree cannot be added to.
    for folder in [
        "",
        "sys",
        "sys/fs",
        "sys/devices",
        "sys/devices/system",
        "sys/devices/system/cpu",
        "sys/devices/system/cpu/cpu0",
    ] {
        let _ = fs::remove_file(root.join(folder));
        fs::create_dir(root.join(folder)).unwrap();
        for entry in fs::read_dir(node.root.join(folder)).into_iter().flatten().flatten() {
            std::os::unix::fs::symlink(entry.path(), root.join(folder).join(entry.file_name())).unwrap();
        }
    }
    let _ = fs::remove_file(root.join("sys/devices/system/cpu/cpu0/cache"));
    write(&root.join("sys/devices/system/cpu/cpu0/cache/index3/id"), "0\n");
    let groups = root.join("sys/fs/resctrl/mon_groups");
    let bytes = |window: u32| groups.join(format!("hwtally-{window}/mon_data/mon_L3_00/mbm_total_bytes"));

    let mut plan = Plan { output: Some(recording.clone()), ..Plan::on(Arc::new(Host::sysroot(&root))) };
    plan.settings.request.events = vec!["INST_RETIRED.ANY,UNC_M_CAS_COUNT.RD,UNC_M_CAS_COUNT.WR".into()];
    let mut daemon = SteppedDaemon::start(plan, Options::default(), WallTime(0)).unwrap();
    for window in [1, 2] {
        write(&bytes(window), "64\n");
        let labels = [("job".into(), window.to_string()), ("cpus".into(), "0".into())].into();
        let id = daemon.start_window(Start { labels, ..Start::named("job") }, Duration::ZERO).unwrap().id;
        node.step(2);
        write(&bytes(window), "6400064\n");
        daemon.end_window(End::of(id), Duration::ZERO).unwrap();
        write(&groups.join("theirs/tasks"), "4711\n");
    }
    daemon.stop().unwrap();

    let [alone, beside] =
        ["1", "2"].map(|id| hwtally!("report", &recording, "--window", id, "--json").succeeds().json());
    assert_near(
        value(&alone["metrics"], "dram_bandwidth", "ok") * alone["window"]["seconds"].as_f64().unwrap(),
        6.4e6,
        1e-6,
    );
    assert!(value(&beside["metrics"], "dram_bandwidth", "estimated") > 0.0);
    assert_eq!(fs::read_to_string(groups.join("hwtally-1/cpus_list")).unwrap(), "0\n");
    assert!(!groups.join("hwtally-2/cpus_list").exists());
}
