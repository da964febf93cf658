//! A page in headless Chromium, questioned by a script that is added at its end.

use std::{fs, path::Path, process::Command};

use hwtally_testkit::{Run, tier};
use serde_json::Value;
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --window-size=1280,900 --virtual-time-budget=20000 --dump-dom";

/// What the body of an async function returns, with the helpers of probe.js. It must raise no error.
pub fn ask(page: &Path, body: &str) -> Option<Value> {
    let mut chromium = Command::new(tier::program("chromium")?);
    let folder = TempDir::new().unwrap();
    let probe = format!("<script>{}\nanswer(async () => {{ {body} }});</script>", include_str!("probe.js"));
    fs::write(folder.path().join("page.html"), fs::read_to_string(page).unwrap() + &probe).unwrap();
    chromium
        .args(FLAGS.split_whitespace())
        .arg(format!("--user-data-dir={}/profile", folder.path().display()));
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    let dom = chromium.arg(format!("file://{}/page.html", folder.path().display())).succeeds().stdout;
    let answer = dom
        .split_once("<script id=\"answer\" type=\"application/json\">")
        .expect("the probe did not finish")
        .1;
    let answer: Value = serde_json::from_str(answer.split_once("</script>").unwrap().0).unwrap();
    assert_eq!(answer["errors"], Value::Array(Vec::new()));
    Some(answer["value"].clone())
}
