//! ClusterCockpit's real jobs in, and ours out.

use std::{fs, path::Path, process::Command};

use hwtally_sim::Load;
use hwtally_testkit::{Run, hwtally, need, tier};
use serde_json::{Value, json};

use crate::site::Site;

const VALIDATE: &str = "
import json, pathlib, sys, jsonschema
schemas = {path.name: json.loads(path.read_text().replace('embedfs://', '')) for path in pathlib.Path('schemas').iterdir()}
def spelt_out(it):
    if isinstance(it, dict):
        return spelt_out(schemas[it['$ref']]) if '$ref' in it else {k: spelt_out(v) for k, v in it.items() if k != '$id'}
    return it
for kind in 'meta', 'data':
    jsonschema.validate(json.load(open(f'{sys.argv[1]}/{kind}.json')), spelt_out(schemas[f'job-{kind}.schema.json']))
";

/// Imports a real job into `folder/recordings`, and gives its report.
fn import(folder: &Path, name: &str, is_packed: bool) -> Option<Value> {
    let source = folder.join("source");
    fs::create_dir(&source).unwrap();
    for kind in ["meta", "data"] {
        let text = Command::new(tier::program("xz")?)
            .arg("-dc")
            .arg(tier::shared(&format!("data/cc-jobs/{name}.{kind}.json.xz"))?)
            .succeeds()
            .stdout;
        fs::write(source.join(format!("{kind}.json")), text).unwrap();
    }
    is_packed.then(|| Command::new("gzip").arg(source.join("data.json")).succeeds());
    hwtally!("import", &source, "--output", folder.join("recordings")).succeeds();
    Some(hwtally!("job", name.split('-').nth(1)?, folder.join("recordings"), "--json").succeeds().json())
}

fn metric(table: &Value, name: &str) -> (f64, String) {
    let row = table["metrics"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    (row["value"].as_f64().unwrap(), row["quality"].as_str().unwrap().into())
}

#[test]
fn the_real_job_names_its_two_slow_nodes_and_its_nulls_are_holes() {
    let folder = tempfile::tempdir().unwrap();
    let job = need!(import(folder.path(), "emmy-1403244", true));
    let outliers = job["outliers"].as_array().unwrap();
    let hosts = std::collections::BTreeSet::from_iter(outliers.iter().map(|it| it["host"].as_str().unwrap()));
    assert!(hosts.contains("e0320") && hosts.contains("e0321") && hosts.len() <= 3, "{outliers:?}");
    // ClusterCockpit's own mean for a node is 63.57 GB/s. Nulls taken for zeros would make it 9% less.
    let (bandwidth, quality) = metric(&job, "dram_bandwidth");
    assert!(
        (bandwidth / 32.0 / 63.57e9 - 1.0).abs() < 0.002 && quality == "partial",
        "{bandwidth} {quality}"
    );
    assert!((metric(&job, "frequency").0 / 2599.39e6 - 1.0).abs() < 0.001);
    assert!(job["counters"].as_array().unwrap().iter().all(|row| row["count"].is_null()));
}

#[test]
fn a_job_with_series_for_each_core_gives_true_flops() {
    let folder = tempfile::tempdir().unwrap();
    let job = need!(import(folder.path(), "fritz-398764", false));
    // 67.55 GF/s in the last 57 of its 177 s. Its `flops_any` has twice that.
    assert!((metric(&job, "flops").0 / (67.55e9 * 57.0 / 177.0) - 1.0).abs() < 0.001, "{job}");
    assert_eq!(json!([job["user"], job["seconds"]]), json!(["k106eb10", 177.0]));
}

#[test]
fn an_export_is_valid_and_comes_back_the_same() {
    let mut site = Site::of(2);
    site.run(7, 1, 5, |_| Load::stream());
    let exported = site.command("job 7 recordings --cluster-cockpit out --json").succeeds();
    assert!(exported.stderr.contains("flops_any was not measured"), "{}", exported.stderr);
    site.command("import out --output back").succeeds();
    for name in ["dram_bandwidth", "package_power", "ipc"] {
        assert!(
            (metric(&site.ask("job 7 back"), name).0 / metric(&exported.json(), name).0 - 1.0).abs() < 1e-3,
            "{name}"
        );
    }
    Command::new("tar")
        .arg("-xf")
        .arg(need!(tier::shared("data/cc-jobs/schemas.tar.xz")))
        .current_dir(site.folder.path())
        .succeeds();
    need!(tier::python("jsonschema"))
        .args(["-c", VALIDATE, "out"])
        .current_dir(site.folder.path())
        .succeeds();
}
