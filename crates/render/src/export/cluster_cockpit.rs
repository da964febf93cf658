//! A job as ClusterCockpit's archive holds it. That format has no marks of quality, so tags carry ours.

use std::{fs, io, path::Path};

use hwtally_model::{Quality, Window};
use hwtally_studies::job::{JobReport, NodeRow, Trend};
use serde_json::{Map, Value, json};

/// About as many values as a node's trends have.
const STEPS: f64 = 48.0;

/// A name there, its unit and prefix, and sums of our metrics with their factors. The first sum that a node has is taken.
type Mapping = (&'static str, &'static str, &'static str, &'static [&'static [(&'static str, f64)]]);

#[rustfmt::skip]
const REQUIRED: [Mapping; 6] = [
    ("cpu_user", "", "", &[&[("utilization", 100.0)]]),
    ("cpu_load", "", "", &[&[("cpus_used", 1.0)]]),
    ("mem_used", "B", "G", &[&[("memory_used", 1e-9)]]),
    ("flops_any", "F/s", "G", &[&[("single_flops", 1e-9), ("double_flops", 2e-9)], &[("flops", 1e-9)]]),
    ("mem_bw", "B/s", "G", &[&[("dram_bandwidth", 1e-9)]]),
    ("net_bw", "B/s", "", &[
        &[("fabric_send_bandwidth", 1.0), ("fabric_receive_bandwidth", 1.0)],
        &[("ethernet_send_bandwidth", 1.0), ("ethernet_receive_bandwidth", 1.0)],
    ]),
];
#[rustfmt::skip]
const OPTIONAL: [Mapping; 6] = [
    ("flops_dp", "F/s", "G", &[&[("double_flops", 1e-9)]]),
    ("flops_sp", "F/s", "G", &[&[("single_flops", 1e-9)]]),
    ("ipc", "IPC", "", &[&[("ipc", 1.0)]]),
    ("clock", "Hz", "M", &[&[("frequency", 1e-6)]]),
    ("cpu_power", "W", "", &[&[("package_power", 1.0)]]),
    ("mem_power", "W", "", &[&[("dram_power", 1.0)]]),
];
#[rustfmt::skip]
const FILE_SYSTEMS: [(&str, [Mapping; 2]); 2] = [
    ("lustre", [("read_bw", "B/s", "", &[&[("lustre_read_bandwidth", 1.0)]]), ("write_bw", "B/s", "", &[&[("lustre_write_bandwidth", 1.0)]])]),
    ("nfs", [("read_bw", "B/s", "", &[&[("nfs_read_bandwidth", 1.0)]]), ("write_bw", "B/s", "", &[&[("nfs_write_bandwidth", 1.0)]])]),
];

/// The mean of a trend over a time, and its worst quality there.
fn mean_in(trend: &Trend, from: f64, to: f64) -> Option<(f64, Quality)> {
    let overlaps = trend
        .cells
        .iter()
        .map(|cell| (cell, f64::from(cell.to).min(to) - f64::from(cell.from).max(from)))
        .filter(|(_, it)| *it > 0.0);
    let (sum, seconds, quality) =
        overlaps.fold((0.0, 0.0, Quality::Ok), |(sum, seconds, worst), (cell, overlap)| {
            (sum + f64::from(cell.value) * overlap, seconds + overlap, worst.max(cell.quality))
        });
    (seconds > 0.0).then(|| ((sum / seconds).max(0.0), quality))
}

/// Of some values, each with the seconds that it stands for.
fn statistics(values: &[(f64, f64)]) -> Value {
    let [least, most] =
        [f64::min, f64::max].map(|pick| values.iter().map(|it| it.0).reduce(pick).unwrap_or(0.0));
    let seconds = values.iter().map(|it| it.1).sum::<f64>().max(f64::MIN_POSITIVE);
    json!({"avg": values.iter().map(|(value, seconds)| value * seconds).sum::<f64>() / seconds + 0.0, "min": least, "max": most})
}

struct Converter<'a> {
    job: &'a JobReport,
    seconds: f64,
    step: f64,
    tags: Vec<String>,
}

impl Converter<'_> {
    fn tag(&mut self, text: String) {
        self.tags.extend((!self.tags.contains(&text)).then_some(text));
    }

    /// The series of all nodes, and their statistics. `None` if no node has a value.
    fn convert(&mut self, &(name, base, prefix, sums): &Mapping) -> (Value, Value, bool) {
        let (mut all, mut series, seconds, step) = (Vec::new(), Vec::new(), self.seconds, self.step);
        for NodeRow { host, trends, .. } in &self.job.nodes {
            let find = |&(metric, factor): &(&str, f64)| {
                Some((trends.iter().find(|it| it.metric == metric)?, factor))
            };
            let Some(terms) = sums.iter().find_map(|sum| sum.iter().map(find).collect::<Option<Vec<_>>>())
            else {
                continue;
            };
            let (mut data, mut values, mut worst) = (Vec::new(), Vec::new(), Quality::Ok);
            for from in (0..(seconds / step).ceil() as u32).map(|at| f64::from(at) * step) {
                let term = |&(trend, factor): &(&Trend, f64)| {
                    mean_in(trend, from, from + step)
                        .inspect(|it| worst = worst.max(it.1))
                        .map(|it| it.0 * factor)
                };
                let value = terms.iter().map(term).sum::<Option<f64>>();
                values.extend(value.map(|value| (value, step.min(seconds - from))));
                data.push(value);
            }
            if terms[0].0.metric == "flops" {
                self.tag("flops_any counts double precision once".into());
            }
            if worst != Quality::Ok {
                self.tag(format!("{name} is {worst}"));
            }
            series.extend(
                (!values.is_empty())
                    .then(|| json!({"hostname": host, "statistics": statistics(&values), "data": data})),
            );
            all.append(&mut values);
        }
        let unit =
            if prefix.is_empty() { json!({"base": base}) } else { json!({"base": base, "prefix": prefix}) };
        let mut summary = statistics(&all);
        summary["unit"] = unit.clone();
        (json!({"node": {"unit": unit, "timestep": step as u64, "series": series}}), summary, !all.is_empty())
    }
}

/// Writes `meta.json` and `data.json` into `folder`, and gives the tags.
pub fn write_job(folder: &Path, job: &JobReport) -> io::Result<Vec<String>> {
    let digits = job.job.iter().flat_map(|id| id.split(|it: char| !it.is_ascii_digit())).next();
    let id: u64 = digits
        .and_then(|it| it.parse().ok())
        .ok_or_else(|| io::Error::other("ClusterCockpit needs a job id that is a number"))?;
    let seconds =
        job.seconds.ok_or_else(|| io::Error::other("the job's length is not known"))?.round().max(1.0);
    let mut converter = Converter { job, seconds, step: (seconds / STEPS).ceil(), tags: Vec::new() };
    let (mut data, mut summaries) = (Map::new(), Map::new());
    for (mapping, is_required) in
        REQUIRED.iter().map(|it| (it, true)).chain(OPTIONAL.iter().map(|it| (it, false)))
    {
        let (series, summary, has_values) = converter.convert(mapping);
        if !has_values && is_required {
            // The schema wants three numbers for it all the same.
            converter.tag(format!("{} was not measured, and is not 0", mapping.0));
        }
        if has_values || is_required {
            data.insert(mapping.0.into(), series);
            summaries.insert(mapping.0.into(), summary);
        }
    }
    let file_system = |(kind, ways): &(&str, [Mapping; 2])| {
        let [read, write] = ways.each_ref().map(|way| converter.convert(way).0);
        json!({"name": kind, "type": kind, "read_bw": read, "write_bw": write})
    };
    data.insert("filesystems".into(), FILE_SYSTEMS.iter().map(file_system).collect());
    converter.tags.extend(job.simulated.then(|| "simulated".into()));

    let label = |key: &str| job.labels.get(key).map_or("", String::as_str);
    let cluster = Some(label("cluster")).filter(|it| !it.is_empty()).unwrap_or("cluster");
    let resource = |node: &NodeRow| match &node.scope.cpus {
        Some(cpus) => json!({"hostname": node.host, "hwthreads": cpus.0}),
        None => json!({"hostname": node.host}),
    };
    let meta = json!({
        "jobId": id, "user": label(Window::USER), "project": label(Window::ACCOUNT), "cluster": cluster, "subCluster": cluster,
        "numNodes": job.nodes.len() + job.missing_nodes,
        "shared": if job.nodes.iter().all(|node| node.scope.kind == hwtally_query::ScopeKind::Node) { "none" } else { "multi_user" },
        "startTime": (job.start.0 / 1_000_000_000).max(1), "duration": seconds as u64,
        "jobState": if job.labels.contains_key(Window::FAILED) { "failed" } else { "completed" },
        "resources": Vec::from_iter(job.nodes.iter().map(resource)), "statistics": summaries,
        "tags": Vec::from_iter(converter.tags.iter().map(|name| json!({"type": "hwtally", "name": name}))),
    });
    fs::create_dir_all(folder)?;
    fs::write(folder.join("data.json"), Value::from(data).to_string())?;
    fs::write(folder.join("meta.json"), meta.to_string()).map(|()| converter.tags)
}
