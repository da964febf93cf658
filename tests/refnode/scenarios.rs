//! Every scenario key, alone and combined: each count is the node's own, or marked with a reason.

use std::{collections::BTreeSet, fs};

use hwtally_testkit::{Refnode, Run, need};
use serde_json::{Value, json};

use crate::recorded::{Recorded, assert_right_or_marked, key_of, run_on, totals};

/// `unmeasured` lists, for each kind of counter that must be marked, words in its reason and how many there are.
#[track_caller]
fn check(scenario: Value, flags: &[&str], unmeasured: &[(&str, usize)]) {
    let node = need!(Refnode::start(scenario));
    let recorded = Recorded::script(&node, flags, "node step 5");
    node.assert_untouched();
    let (counters, delivered) = (recorded.counters("work"), totals(&node));
    let marked = assert_right_or_marked(&counters, &delivered);
    for (words, expected) in unmeasured {
        let found = marked.iter().filter(|counter| counter["reason"].as_str().unwrap().contains(words));
        assert_eq!(found.count(), *expected, "{words} in {:?}", marked.first());
        let printed = recorded.stderr.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        assert!(printed.contains(&words.to_lowercase()), "{}", recorded.stderr);
    }
    assert_eq!(
        marked.len(),
        unmeasured.iter().map(|(_, count)| count).sum::<usize>(),
        "{:?}",
        marked.first()
    );
    let ours: BTreeSet<_> =
        counters.iter().filter_map(key_of).map(|(unit, socket, index, _)| (unit, socket, index)).collect();
    for (unit, socket, index, _) in delivered.into_keys() {
        assert!(
            ours.contains(&(unit.clone(), socket, index)),
            "no series of {unit} {index} on socket {socket}"
        );
    }
}

macro_rules! scenarios {
    ($($name:ident: $scenario:tt $(, $flag:literal)* => $unmeasured:expr;)+) => {$(
        #[test]
        fn $name() {
            check(json!($scenario), &[$($flag),*], &$unmeasured);
        }
    )+};
}

scenarios! {
    one_socket: {"sockets": 1} => [];
    four_sockets: {"sockets": 4} => [];
    interleaved: {"numbering": "interleaved"} => [];
    no_smt: {"smt": false} => [];
    ecam_elsewhere: {"ecam_base": "0x3FF0000000"} => [];
    two_segments: {"segments": [1, 0]} => [];
    buses_in_any_order: {"buses": [["0xD7", "0x85", "0x20", "0xAE"], ["0x3A", "0x00", "0xE0", "0x5D"]]} => [];
    other_node_ids: {"node_ids": [5, 2]} => [];
    uneven_chas: {"cha_mask": ["0x0FFFFFFF", "0x00000F01"]} => [];
    missing_channel: {"missing_imc_channels": [[1, 3]]} => [("hidden by the firmware", 5)];
    offline_cpus: {"offline_cpus": [0, 25, 95]} => [("offline", 3 * 9)];
    near_wrap: {"near_wrap": true} => [];
    no_dev_mem: {"dev_mem": false} => [];
    no_msr_writes: {"msr_writes": false} => [("lockdown", 7 + 4 + 4 + 1)];
    nmi_watchdog: {"nmi_watchdog": true} => [("NMI watchdog", 96)];
    nmi_watchdog_with_counters_to_spare: {"nmi_watchdog": true, "smt": false} => [];
    busy: {"busy": {"core.*.ctl0": "0x4300c0", "cha.1.3.ctl2": "0x400135", "imc.0.*.ctl1": "0x400f04"}} => [("--force", 96 + 1 + 6)];
    busy_but_forced: {"busy": {"core.*.ctl0": "0x4300c0", "imc.0.*.ctl1": "0x400f04"}, "nmi_watchdog": true}, "--force" => [];
    left_frozen: {"busy": {"cha.*.box_ctl": "0x100", "imc.*.box_ctl": "0x100", "ubox.*.global_ctl": "0x8000000000000000"}} => [];
    reloads_outside_the_window: {"replay_reloads": true, "hostname": "compute-01"} => [];
    everything_at_once: {
        "sockets": 4, "numbering": "interleaved", "smt": false, "ecam_base": "0xC0000000", "segments": [0, 0, 1, 1],
        "node_ids": [3, 1, 0, 7], "cha_mask": "0x0FF7FEFF", "missing_imc_channels": [[2, 0]], "offline_cpus": [1],
        "near_wrap": true, "dev_mem": false, "nmi_watchdog": true, "busy": {"core.*.ctl0": "0x42003c"}
    } => [("hidden by the firmware", 5), ("offline", 9)];
    no_access_at_once: {"msr_writes": false, "dev_mem": false, "near_wrap": true, "numbering": "interleaved"} => [("lockdown", 16)];
}

#[test]
fn bad_input_is_refused_before_any_register_is_written() {
    let node = need!(Refnode::start(json!({"dev_mem": false})));
    let config = node.scratch.path().join("hwtally.toml");
    fs::write(&config, "\nintervall = \"1s\"\n").unwrap();
    let cases: [(&[&str], &[&str]); 3] = [
        (&["-e", "UNC_M_CAS_CONT.RD"], &["UNC_M_CAS_COUNT.RD"]),
        (&["-e", "L2_LINES_IN.ALL"], &["do not fit", "L2_LINES_IN.ALL", "--rotate"]),
        (&["--config", config.to_str().unwrap()], &["intervall", "2"]),
    ];
    for (flags, words) in cases {
        let finished = run_on(&node, flags).args(["--", "true"]).finish();
        assert!(
            finished.code != Some(0) && words.iter().all(|word| finished.stderr.contains(word)),
            "{finished:?}"
        );
    }
    let state = node.state();
    assert_eq!((&state["msr_writes"], &state["pci_writes"]), (&json!(0), &json!(0)));
}
