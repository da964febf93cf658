//! The Python package, installed by pip.

use std::process::Command;

use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::json;
use tempfile::TempDir;

use crate::regions::{outline, regions_of};
use crate::setting::{Daemon, built, marker};

const DECORATED: &str = r#"
import asyncio, hwtally

@hwtally.marked
def plain(x):
    "Doubles."
    return 2 * x

@hwtally.marked("waits", name="a\0b\udc80")
async def later():
    await asyncio.sleep(0.05)
    return 7

assert (plain(4), plain.__doc__, asyncio.run(later())) == (8, "Doubles.", 7)
try:
    with hwtally.window("raises"):
        1 / 0
except ZeroDivisionError:
    print(hwtally.flush())
try:
    hwtally.marked(lambda: (yield))
except TypeError:
    print("no generators")
"#;

#[test]
fn blocks_and_functions_are_marked() {
    let site = TempDir::new().unwrap();
    need!(tier::python("pip,hatchling"))
        .args(["-m", "pip", "install", "--no-index", "--no-build-isolation", "--target"])
        .args([site.path(), &marker("python")])
        .envs([
            ("HWTALLY_LIBRARY", built().join("libhwtally_marker.so")),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ])
        .succeeds();
    assert!(site.path().join("hwtally/py.typed").exists());
    let python = || {
        let mut python = Command::new("python3");
        python.env("PYTHONPATH", site.path()).env("HWTALLY_SOCKET", site.path().join("none"));
        python
    };
    assert_eq!(python().args(["-c", DECORATED]).succeeds().stdout, "False\nno generators\n");

    let daemon = Daemon::start();
    assert_eq!(daemon.serving(python().args(["-c", DECORATED])).succeeds().stdout, "True\nno generators\n");
    daemon.expect("plain", 1, "exact");
    assert_eq!(daemon.expect("raises", 1, "exact")["labels"], json!({"failed": "ZeroDivisionError"}));
    let waits = daemon.expect("waits", 1, "exact");
    assert_eq!(waits["labels"], json!({"name": "a\\0b\\udc80"}));
    assert!(waits["seconds"].as_f64().unwrap() > 0.04, "the window must span the coroutine's work");

    let nested = "import hwtally\n@hwtally.region('f')\ndef f(): pass\nwith hwtally.region('a'): f(); f()";
    assert_eq!(
        outline(&regions_of(python().args(["-c", nested])).0),
        json!([[["a"], 1, 1], [["a", "f"], 2, 1]])
    );

    daemon.serving(python().arg(marker("examples/pages.py"))).succeeds();
    daemon.expect("touch", 5, "interpolated");
    let report = hwtally!("report", daemon.recording(), "--window", "pages", "--json").succeeds().json();
    assert_eq!(report["window"]["values"]["pages"], 5000.0);
    assert!(report["counters"][0]["count"].as_u64().unwrap() >= 5000, "{report}");
}
