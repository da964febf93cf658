//! Makes a recording for each node of a job. The values are rates, and stay levels: no count is made up from them.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use hwtally_model::{
    Backend, Bounds, CpuIdentity, Dimension, Edge, Flag, Header, Kind, Labels, Mark, MarkKind,
    MetricDefinition, Quantity, Record, RunId, Sample, Sequence, Series, Tsc, Unit, WallTime, Window,
    WindowId,
};
use hwtally_store::{Options, Writer, spell_host};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

const LARGEST_TEXT: u64 = 1 << 30;
const MOST_STEPS: u64 = 1 << 20;
/// Levels are whole numbers, in millionths of the file's units.
const RESOLUTION: f64 = 1e-6;
const GIGA: u64 = 1_000_000_000;
/// The scopes from which a node's figure is taken, best first.
const SCOPES: [&str; 6] = ["node", "socket", "memoryDomain", "core", "hwthread", "accelerator"];
/// The metrics of which a node has the mean of its parts, and not their sum.
const AVERAGED: [&str; 8] = [
    "clock",
    "ipc",
    "cpu_user",
    "cpu_system",
    "cpu_idle",
    "vectorization_ratio",
    "acc_utilization",
    "nv_temp",
];

/// Our metrics, each with its units, the file's metrics that it needs, and its formula. The first that fits is taken.
#[rustfmt::skip]
const METRICS: [(&str, &str, &[&str], &str); 17] = [
    ("flops", "1/s", &["flops_sp", "flops_dp"], "flops_sp + flops_dp"),
    ("flops", "1/s", &["flops_any"], "flops_any"),
    ("double_flops", "1/s", &["flops_dp"], "flops_dp"),
    ("single_flops", "1/s", &["flops_sp"], "flops_sp"),
    ("dram_bandwidth", "B/s", &["mem_bw"], "mem_bw"),
    ("ipc", "", &["ipc"], "mean(ipc)"),
    ("frequency", "Hz", &["clock"], "mean(clock)"),
    ("utilization", "", &["cpu_user"], "mean(cpu_user) / 100"),
    ("cpus_used", "", &["cpu_load"], "cpu_load"),
    ("memory_used", "B", &["mem_used"], "mem_used"),
    ("package_power", "W", &["cpu_power"], "cpu_power"),
    ("package_power", "W", &["rapl_power"], "rapl_power"),
    ("dram_power", "W", &["mem_power"], "mem_power"),
    ("gpu_utilization", "", &["acc_utilization"], "mean(acc_utilization) / 100"),
    ("gpu_power", "W", &["acc_power"], "acc_power"),
    ("fabric_send_bandwidth", "B/s", &["ib_xmit"], "ib_xmit"),
    ("fabric_receive_bandwidth", "B/s", &["ib_recv"], "ib_recv"),
];

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("cannot read {}: {cause:.300}", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error("the job cannot be imported: {0}")]
    Wrong(String),
    #[error(transparent)]
    Store(#[from] hwtally_store::Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    job_id: u64,
    user: String,
    #[serde(default)]
    project: String,
    cluster: String,
    #[serde(default)]
    sub_cluster: String,
    num_nodes: u32,
    start_time: u32,
    duration: u32,
}

#[derive(Deserialize)]
struct Scoped {
    #[serde(default)]
    unit: Value,
    timestep: u32,
    series: Vec<Points>,
}

#[derive(Deserialize)]
struct Points {
    hostname: String,
    data: Vec<Option<f64>>,
}

/// `filesystems` is a list, and is left out.
#[derive(Deserialize)]
#[serde(untagged)]
enum Listed {
    Scopes(BTreeMap<String, Scoped>),
    List(#[allow(dead_code)] Vec<serde::de::IgnoredAny>),
}

/// One metric on one host.
struct Track {
    series: Series,
    step: u64,
    values: Vec<Option<f64>>,
}

pub struct Import {
    meta: Meta,
    hosts: BTreeMap<String, Vec<Track>>,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, ImportError> {
    let read = || {
        let (file, mut text) = (BufReader::new(File::open(path)?), String::new());
        let input: Box<dyn Read> = if path.extension().is_some_and(|it| it == "gz") {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        if input.take(LARGEST_TEXT).read_to_string(&mut text)? as u64 == LARGEST_TEXT {
            return Err(io::Error::other("it holds more than 1 GiB"));
        }
        Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
    };
    read().map_err(|error| ImportError::Unreadable { path: path.into(), cause: error.to_string() })
}

fn series(name: &str, unit: &Value) -> Series {
    let power = unit["prefix"].as_str().and_then(|prefix| {
        ["K", "M", "G", "T", "P", "E"].iter().position(|it| it.eq_ignore_ascii_case(prefix))
    });
    let dimension = match unit["base"].as_str().unwrap_or_default() {
        // Some clusters give it the units of a rate.
        _ if name == "mem_used" => Dimension::Data,
        "F/s" => "1/s".into(),
        "°C" => Dimension::Temperature,
        base @ ("B" | "B/s" | "Hz" | "W") => base.into(),
        _ => Dimension::Count,
    };
    Series {
        kind: Kind::Gauge,
        scale: RESOLUTION * 1000f64.powi(power.map_or(0, |power| power as i32 + 1)),
        quantity: Quantity {
            is_averaged: AVERAGED.contains(&name),
            ..Quantity::new(dimension, Bounds::NOT_NEGATIVE)
        },
        standard_name: None,
        ..Series::counter(Unit::named("cockpit").unwrap_or(Unit::Os), name, Backend::Import)
    }
}

impl Import {
    pub fn read(folder: &Path) -> Result<Import, ImportError> {
        let meta: Meta = read_json(&folder.join("meta.json"))?;
        let data =
            Some(folder.join("data.json.gz")).filter(|it| it.exists()).unwrap_or(folder.join("data.json"));
        let mut hosts = BTreeMap::<String, Vec<Track>>::new();
        for (name, listed) in read_json::<BTreeMap<String, Listed>>(&data)? {
            let Listed::Scopes(scopes) = listed else { continue };
            let Some(scoped) =
                SCOPES.iter().find_map(|scope| scopes.get(*scope).filter(|it| !it.series.is_empty()))
            else {
                continue;
            };
            if scoped.timestep == 0 || u64::from(meta.duration / scoped.timestep) > MOST_STEPS {
                return Err(ImportError::Wrong(format!(
                    "the timestep of {name:.60} must give the job from 1 to {MOST_STEPS} values"
                )));
            }
            let mut by_host = BTreeMap::<&str, Vec<&[Option<f64>]>>::new();
            scoped.series.iter().for_each(|it| by_host.entry(&it.hostname).or_default().push(&it.data));
            for (host, parts) in by_host {
                let series = series(&name, &scoped.unit);
                let divisor = if series.quantity.is_averaged { parts.len() as f64 } else { 1.0 };
                // A sum that lacks a part is a hole too.
                let value =
                    |at| Some(parts.iter().map(|part| *part.get(at)?).sum::<Option<f64>>()? / divisor);
                let values = (0..parts.iter().map(|part| part.len()).max().unwrap_or(0)).map(value).collect();
                hosts.entry(host.into()).or_default().push(Track {
                    series,
                    step: scoped.timestep.into(),
                    values,
                });
            }
        }
        match hosts.is_empty() || meta.duration == 0 {
            true => Err(ImportError::Wrong("it has no series, or lasted no time".into())),
            false => Ok(Import { meta, hosts }),
        }
    }

    pub fn job(&self) -> u64 {
        self.meta.job_id
    }

    pub fn nodes(&self) -> usize {
        self.hosts.len()
    }

    /// Writes a recording for each host under `root`.
    pub fn write(&self, root: &Path) -> Result<(), ImportError> {
        for (host, tracks) in &self.hosts {
            let folder = root.join(spell_host(host));
            let writer = Writer::open(&folder, Options::default())?;
            if writer.next_sequence() > Sequence(0) {
                return Err(ImportError::Wrong(format!(
                    "{} holds a recording already; import into a new directory",
                    folder.display()
                )));
            }
            self.write_host(writer, host, tracks)?;
        }
        Ok(())
    }

    fn header(&self, host: &str, tracks: &[Track], step: u64) -> Header {
        let has = |name: &&str| tracks.iter().any(|track| track.series.label == *name);
        let mut fitting = Vec::from_iter(METRICS.iter().filter(|(_, _, needed, _)| needed.iter().all(has)));
        fitting.dedup_by_key(|(name, ..)| name);
        let mut series = Vec::from_iter(tracks.iter().map(|track| track.series.clone()));
        for any in series.iter_mut().filter(|it| it.label == "flops_any") {
            any.caveat = Some("ClusterCockpit counts each operation in double precision twice".into());
        }
        let define = |&&(name, units, _, formula): &&(&str, &str, _, &str)| MetricDefinition {
            name: name.into(),
            formula: formula.into(),
            units: units.into(),
            bounds: Bounds::NOT_NEGATIVE,
        };
        Header {
            run: RunId(self.meta.start_time.into()),
            host: host.into(),
            cpu: CpuIdentity {
                brand: format!("{} {}", self.meta.cluster, self.meta.sub_cluster).trim().into(),
                ..CpuIdentity::default()
            },
            tsc_hz: GIGA as f64,
            interval_ns: step * GIGA,
            series,
            metrics: fitting.iter().map(define).collect(),
            choices: vec!["imported from ClusterCockpit".into()],
            notes: vec!["These are ClusterCockpit's rates, which carry no marks of their quality.".into()],
            ..Header::default()
        }
    }

    fn write_host(&self, mut writer: Writer, host: &str, tracks: &[Track]) -> hwtally_store::Result<()> {
        let (Meta { job_id, user, project, cluster, num_nodes, start_time, .. }, duration) =
            (&self.meta, u64::from(self.meta.duration));
        let step = tracks.iter().map(|track| track.step).min().unwrap_or(duration);
        let header = self.header(host, tracks, step);
        let edge = |at: u64| {
            let seconds = (at * step).min(duration);
            let wall = WallTime(((u64::from(*start_time) + seconds) * GIGA) as i64);
            Edge {
                tsc: Tsc((1 + seconds) * GIGA),
                wall,
                sample: Some(Sequence(at)),
                run: header.run,
                delay: None,
            }
        };
        writer.begin(&header)?;
        let (mut sample, last) = (Sample::zeroed(tracks.len()), duration.div_ceil(step));
        for at in 0..=last {
            let Edge { tsc, wall, .. } = edge(at);
            (sample.sequence, sample.checked_through, sample.tsc, sample.wall) =
                (Sequence(at), Sequence(at), tsc, wall);
            for ((value, flag), track) in sample.values.iter_mut().zip(&mut sample.flags).zip(tracks) {
                let found =
                    track.values.get((at.saturating_sub(1) * step / track.step) as usize).copied().flatten();
                *value = (found.unwrap_or(0.0) / RESOLUTION).round() as i64 as u64;
                *flag = if found.is_some() { Flag::OK } else { Flag::NULL };
            }
            writer.sample(&sample)?;
            let labels = [
                (Window::JOB, job_id.to_string()),
                (Window::USER, user.clone()),
                (Window::ACCOUNT, project.clone()),
                (Window::NODES, num_nodes.to_string()),
                ("cluster", cluster.clone()),
            ];
            if at == 0 {
                let labels: Labels = labels
                    .into_iter()
                    .filter(|(_, text)| !text.is_empty())
                    .map(|(key, text)| (key.into(), text))
                    .collect();
                let start = Mark::bare(
                    WindowId(1),
                    MarkKind::Start { name: format!("job-{job_id}"), uid: 0 },
                    edge(0),
                );
                writer.record(&Record::Mark(Mark { labels, ..start }))?;
            }
        }
        writer.record(&Record::Mark(Mark::bare(WindowId(1), MarkKind::End, edge(last))))?;
        writer.close()
    }
}
