//! Fabric traffic on the reference node.

use hwtally_testkit::{Refnode, Run, hwtally, need};
use serde_json::json;

use crate::rows;

#[test]
fn traffic_is_exact_at_marks_though_ticks_only_poll_it() {
    let node = need!(Refnode::start(json!({})));
    let recording = node.scratch.path().join("recording");
    hwtally!("run", "--sysroot", &node.root, "-e", "fabric.received,fabric.sent", "--interval", "10ms")
        .args(["--name", "w", "--output"])
        .arg(&recording)
        .arg("--")
        .args([node.tool.as_os_str(), "step".as_ref(), node.root.as_os_str(), "32".as_ref()])
        .succeeds();
    let report = hwtally!("report", &recording, "--window", "w", "--json").succeeds().json();
    let state = node.state();
    for (event, words) in [("fabric.received", "RxWords"), ("fabric.sent", "TxWords")] {
        let total = &state["totals"]
            .as_array()
            .unwrap()
            .iter()
            .find(|total| total["event"] == words)
            .unwrap()["total"];
        let row = rows(&report, event)[0];
        assert_eq!((&row["count"], &row["quality"]), (total, &json!("ok")), "{row}");
        assert_eq!(row["value"].as_f64(), total.as_f64().map(|words| 4.0 * words));
    }
}
