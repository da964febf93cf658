//! The files of an Arm CPU: Arm's telemetry files, or perf's own.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use hwtally_model::CpuIdentity;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    files::{damaged, json_files, read_json, read_map},
    published::Perfmon,
    telemetry::{self, Mesh, Telemetry},
};
use crate::{ArmCore, Error};

impl Perfmon {
    pub(super) fn of_arm(folder: &Path, cpu: &CpuIdentity) -> Result<Perfmon, Error> {
        let map = folder.join("mapfile.csv");
        if map.exists() { Perfmon::of_perf_on_arm(&map, cpu) } else { Perfmon::of_telemetry(folder, cpu) }
    }

    /// Takes the core's file that is nearest to the revision of `cpu`, and the file of a mesh if there is just one.
    fn of_telemetry(folder: &Path, cpu: &CpuIdentity) -> Result<Perfmon, Error> {
        let (mut nearest, mut meshes) = (None::<(u64, PathBuf, Value)>, Vec::new());
        for path in json_files(folder)? {
            let file: Value = read_json(&path)?;
            match telemetry::distance(&file, cpu) {
                Some(distance) if nearest.as_ref().is_none_or(|(best, ..)| distance < *best) => {
                    nearest = Some((distance, path, file));
                }
                None if file.get("components").is_some() => meshes.push((path, file)),
                _ => {}
            }
        }
        let (_, path, file) = nearest.ok_or_else(|| {
            let (folder, brand) = (folder.display(), &cpu.brand);
            Error::File(format!(
                "{folder} has no file for {brand}; --event-files takes a folder of Arm's telemetry files, or \
                 tools/perf/pmu-events/arch/arm64 in Linux"
            ))
        })?;
        let mut perfmon = Perfmon::default();
        Telemetry::deserialize(file).map_err(|cause| damaged(&path, &cause))?.add_to(&mut perfmon, None);
        if let [(path, file)] = &meshes[..] {
            Mesh::deserialize(file).map_err(|cause| damaged(path, &cause))?.add_to(&mut perfmon);
        }
        Ok(perfmon)
    }

    /// A core's records name the architecture's, in the files beside the map, and may replace their fields.
    fn of_perf_on_arm(map: &Path, cpu: &CpuIdentity) -> Result<Perfmon, Error> {
        let folder = map.parent().unwrap_or(map);
        let row = read_map(map)?.into_iter().find(|row| row.is_for_arm(cpu));
        let row =
            row.ok_or_else(|| Error::File(format!("{} lists no events for {}", map.display(), cpu.brand)))?;
        let mut standard = HashMap::new();
        for path in json_files(folder)? {
            for record in read_json::<Vec<Map<String, Value>>>(&path).unwrap_or_default() {
                let name = ["EventName", "MetricName"].iter().find_map(|key| record.get(*key)?.as_str());
                standard.extend(name.map(str::to_ascii_lowercase).map(|name| (name, record)));
            }
        }
        let slots = ArmCore::identify(cpu).and_then(ArmCore::slots);
        let complete = |record: &mut Map<String, Value>| {
            let name = record.get("ArchStdEvent").and_then(Value::as_str).map(str::to_ascii_lowercase);
            for (key, value) in name.and_then(|name| standard.get(&name)).into_iter().flatten() {
                record.entry(key).or_insert_with(|| value.clone());
            }
            if let (Some(Value::String(formula)), Some(slots)) = (record.get_mut("MetricExpr"), slots) {
                *formula = formula.replace("#slots", slots);
            }
        };
        let mut perfmon = Perfmon::default();
        perfmon.add_folder_of_perf(&row.path(folder), complete).map(|()| perfmon)
    }
}
