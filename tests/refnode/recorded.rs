//! Brackets work on the reference node, and sets the result beside the node's own totals.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use hwtally_testkit::{Refnode, Run, hwtally};
use serde_json::Value;

pub struct Recorded {
    pub path: PathBuf,
    /// What `run` printed.
    pub stderr: String,
}

/// `hwtally run` on the node with the `ppc` profile, up to the `--`.
pub fn run_on(node: &Refnode, flags: &[&str]) -> Command {
    let mut command = hwtally!("run", "--name", "work", "--profile", "ppc", "--sysroot", &node.root);
    command.arg("--output").arg(node.scratch.path().join("recording")).args(flags);
    command
}

impl Recorded {
    /// Brackets a shell script in which `node VERB ARGUMENTS` drives the reference node.
    pub fn script(node: &Refnode, flags: &[&str], script: &str) -> Recorded {
        let script =
            format!("set -e; node() {{ verb=$1; shift; \"$TOOL\" $verb \"$NODE\" \"$@\"; }}; {script}");
        let mut command = run_on(node, flags);
        command.env("TOOL", &node.tool).env("NODE", &node.root).args(["--", "sh", "-c", &script]);
        Recorded { path: node.scratch.path().join("recording"), stderr: command.succeeds().stderr }
    }

    pub fn report(&self, window: &str, by: &str) -> Value {
        hwtally!("report", &self.path, "--window", window, "--by", by, "--json").succeeds().json()
    }

    pub fn counters(&self, window: &str) -> Vec<Value> {
        self.report(window, "instance")["counters"].as_array().unwrap().clone()
    }
}

/// The node's unit and event names for one of our counters.
fn node_name(counter: &Value) -> Option<(&str, String)> {
    let (unit, event) = (counter["unit"].as_str()?, counter["event"].as_str()?);
    let renamed = match event {
        "INST_RETIRED.ANY" => "Inst_Retired.Any",
        "CPU_CLK_UNHALTED.THREAD" => "CPU_CLK_Unhalted.Core",
        "CPU_CLK_UNHALTED.REF_TSC" => "CPU_CLK_Unhalted.Ref",
        "CPU_CLK_UNHALTED.REF_XCLK_ANY" => "CPU_CLK_UNHALTED.REF_XCLK",
        "OFFCORE_REQUESTS.L3_MISS_DEMAND_DATA_RD" => "OFFCORE_REQUESTS.L3_MISS_DEMAND_DATA_READ",
        "UNC_M_CAS_COUNT.RD" => "CAS_COUNT.READS",
        "UNC_M_CAS_COUNT.WR" => "CAS_COUNT.WRITES",
        "UNC_M_ACT_COUNT.ALL" => "ACT.ALL",
        "UNC_M_PRE_COUNT.PAGE_MISS" => "PRE_COUNT.MISS",
        "UNC_M_CLOCKTICKS_F" => "DCLK",
        "UNC_U_CLOCKTICKS" => "UCLK",
        "UNC_P_FREQ_MAX_POWER_CYCLES" => "FREQ_MAX_LIMIT_POWER_CYCLES",
        "fabric.received" => "RxWords",
        "fabric.sent" => "TxWords",
        "TEMPERATURE" | "THERM_STATUS" | "CORE_LIMIT_REASONS" | "RING_LIMIT_REASONS" => return None,
        other => other.trim_start_matches("UNC_CHA_").trim_start_matches("UNC_P_"),
    };
    Some(match unit {
        "iio" => (
            "iio_free",
            renamed.replace("UNC_IIO_BANDWIDTH", "BW").replace(".PART", "_PORT").replace("_FREERUN", ""),
        ),
        "rapl" | "package" => ("pkg", renamed.to_owned()),
        "net" => ("ib", renamed.to_owned()),
        _ => (unit, renamed.to_owned()),
    })
}

/// Unit, socket, box and event.
pub type Key = (String, u64, u64, String);

pub fn key_of(counter: &Value) -> Option<Key> {
    let (unit, event) = node_name(counter)?;
    let number = |field: &str| counter[field].as_u64().filter(|_| unit != "ib").unwrap_or(0);
    Some((unit.to_owned(), number("socket"), number("index"), event))
}

pub fn totals(node: &Refnode) -> BTreeMap<Key, u64> {
    let entry = |total: &Value| {
        let (text, number) = (
            |field: &str| total[field].as_str().unwrap().to_owned(),
            |field: &str| total[field].as_u64().unwrap(),
        );
        ((text("unit"), number("socket"), number("box"), text("event")), number("total"))
    };
    node.state()["totals"].as_array().unwrap().iter().map(entry).collect()
}

/// Asserts that each counter is either `ok` and what the node delivered, or has no count and says why.
/// Returns those of the second kind.
#[track_caller]
pub fn assert_right_or_marked(counters: &[Value], delivered: &BTreeMap<Key, u64>) -> Vec<Value> {
    let mut marked = Vec::new();
    for (counter, key) in counters.iter().filter_map(|counter| Some((counter, key_of(counter)?))) {
        if counter["quality"] == "ok" {
            // Cycles on a programmable counter have a name of their own there.
            let moved = (
                key.0.clone(),
                key.1,
                key.2,
                key.3.replace("CPU_CLK_Unhalted.Core", "CPU_CLK_UNHALTED.THREAD_P"),
            );
            // Only three IIO ports were recorded; the others carry nothing.
            let expected =
                delivered.get(&moved).or(delivered.get(&key)).copied().or((key.0 == "iio_free").then_some(0));
            assert_eq!(
                counter["count"].as_u64(),
                Some(expected.unwrap_or_else(|| panic!("never counted: {counter}"))),
                "{counter}"
            );
        } else {
            assert!(counter["count"].is_null() && counter["reason"].is_string(), "{counter}");
            marked.push(counter.clone());
        }
    }
    marked
}
