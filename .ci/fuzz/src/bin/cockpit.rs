//! A job of ClusterCockpit's is refused or imported. The first line is its meta.json, and the rest its data.json.
#![no_main]

use std::fs;

use hwtally_interop::cluster_cockpit::Import;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (Some((meta, data)), folder) = (text.split_once('\n'), tempfile::tempdir().unwrap()) else { return };
    fs::write(folder.path().join("meta.json"), meta).unwrap();
    fs::write(folder.path().join("data.json"), data).unwrap();
    if let Err(error) = Import::read(folder.path()).and_then(|job| job.write(&folder.path().join("nodes"))) {
        assert!(!error.to_string().is_empty());
    }
});
