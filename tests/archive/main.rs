//! The archive, `jobs` and `nodes`, on simulated sites and on real jobs from ClusterCockpit.
#![allow(clippy::unwrap_used)]

mod cluster_cockpit;
mod faults;
mod fleet;
mod month;
mod shipping;
mod site;

use serde_json::Value;

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}
