//! The dashboard and the alert rules in config/, against a real Prometheus on loopback.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::net::UnixListener,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use hwtally_model::Flag;
use hwtally_protocol::{Operators, Reply, Status};
use hwtally_testkit::{Run, need, tier, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    node::{CALM, Load, Node, header, hostile_header},
    serve::{Running, Server, get, patient},
};

const RULES: &str = "config/prometheus/hwtally.rules.yml";
const HOUR_NS: u64 = 3_600_000_000_000;

/// Stands in for a daemon that is always in one state.
fn answer_with(socket: &Path, status: Status) {
    let (listener, mut line) = (UnixListener::bind(socket).unwrap(), Vec::new());
    Reply::Status(status.into()).write_line(&mut line);
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = BufReader::new(&client).read_line(&mut String::new());
            let _ = client.write_all(&line);
        }
    });
}

struct Prometheus {
    address: String,
    _running: (Running, TempDir),
}

impl Prometheus {
    /// Scrapes each address under its name.
    fn scraping(targets: &[(&str, &str)]) -> Option<Prometheus> {
        let (mut command, folder) = (Command::new(tier::program("prometheus")?), TempDir::new().unwrap());
        let jobs = targets
            .iter()
            .map(|(name, address)| json!({"job_name": name, "static_configs": [{"targets": [address]}]}));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": [tier::checkout().join(RULES)],
            "scrape_configs": jobs.collect::<Vec<_>>(),
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        let running = Running(command.current_dir(folder.path()).stderr(Stdio::null()).spawn().unwrap());
        Some(Prometheus { address, _running: (running, folder) })
    }

    /// The series that `query` gives; none until Prometheus is ready, or if the query is wrong.
    fn query(&self, query: &str) -> Vec<Value> {
        let query: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = get(&self.address, &format!("/api/v1/query?query={query}"), "*/*");
        let answer =
            answer.and_then(|(_, body)| serde_json::from_str::<Value>(&body).ok()).unwrap_or_default();
        answer["data"]["result"].as_array().cloned().unwrap_or_default()
    }

    /// The job and the name of each alert whose condition holds.
    fn alerts(&self) -> BTreeSet<[String; 2]> {
        let pair = |series: &Value| {
            ["job", "alertname"].map(|label| series["metric"][label].as_str().unwrap().to_owned())
        };
        self.query("ALERTS").iter().map(pair).collect()
    }
}

#[test]
fn every_panel_has_data_and_each_trouble_raises_only_its_own_alert() {
    let cases = [
        ("calm", CALM, None),
        // The rates of STREAM on a socket of c591-803.
        ("stream", Load { evictions: 74_000_000, read_bytes: 58_000_000_000, ..CALM }, None),
        (
            "conflict",
            Load { evictions: 80_000_000, read_bytes: 18_000_000_000, ..CALM },
            Some("HwtallyEvictionStorm"),
        ),
        ("limited", Load { throttled_ms: 600, ..CALM }, Some("HwtallyThrottling")),
        ("hot", Load { celsius: 97, ..CALM }, Some("HwtallyHot")),
        ("taken", Load { reads_flag: Flag::TAKEN_OVER, ..CALM }, Some("HwtallyCountersTakenOver")),
        ("wiped", CALM, Some("HwtallyStale")),
        ("down", CALM, Some("HwtallyDaemonDown")),
        ("stalled", CALM, Some("HwtallyDaemonStalled")),
        ("paused", CALM, Some("HwtallyPausedTooLong")),
        ("short", CALM, Some("HwtallyShortOfDisk")),
        ("failing", CALM, Some("HwtallyShortOfDisk")),
    ];
    let mut nodes =
        cases.map(|(name, ..)| patient(if name == "calm" { hostile_header() } else { header(2) }));
    let daemon = |(node, (name, ..)): (&Node, (&str, _, _))| {
        let socket = node.folder().join("socket");
        let operators = Operators { uid: 0, group: None };
        let (free_bytes, floor_bytes) = (Some(9 << 30), Some(1 << 30));
        let well =
            Status { recording: node.recording(), operators, free_bytes, floor_bytes, ..Status::default() };
        match name {
            "down" => {}
            "stalled" => answer_with(&socket, Status { overdue_ns: HOUR_NS, ..well }),
            "paused" => answer_with(&socket, Status { paused_ns: Some(7 * HOUR_NS), ..well }),
            "short" => answer_with(&socket, Status { free_bytes: floor_bytes, ..well }),
            "failing" => answer_with(&socket, Status { disk_error: Some("I/O error".into()), ..well }),
            "wiped" => answer_with(&socket, Status { recording: node.folder().join("none"), ..well }),
            _ => answer_with(&socket, well),
        }
        Server::asking(&socket)
    };
    nodes[0].start_job(hwtally_model::WindowId(1), "17");
    let servers: Vec<_> = nodes.iter().zip(cases).map(daemon).collect();
    let targets: Vec<_> =
        cases.iter().zip(&servers).map(|(case, server)| (case.0, server.address.as_str())).collect();
    let prometheus = need!(Prometheus::scraping(&targets));
    let mut run_until = |what: &str, done: &dyn Fn() -> bool| {
        wait_until(what, || {
            nodes.iter_mut().zip(cases).for_each(|(node, (_, load, _))| node.run(1, load));
            thread::sleep(Duration::from_millis(200));
            done()
        });
    };

    run_until("every node is scraped thrice", &|| {
        prometheus.query("count_over_time(hwtally_stale[5m]) > 2").len() == cases.len()
    });
    let expected: BTreeSet<_> =
        cases.iter().filter_map(|&(job, _, alert)| Some([job, alert?].map(String::from))).collect();
    run_until("the alerts are raised", &|| prometheus.alerts().is_superset(&expected));
    run_until("no other alert is raised", &|| prometheus.alerts() == expected);

    let dashboards = ["hwtally", "hwtally-jobs"].map(|name| {
        serde_json::from_slice::<Value>(
            &fs::read(tier::checkout().join(format!("config/grafana/{name}.json"))).unwrap(),
        )
        .unwrap()
    });
    for panel in dashboards.iter().flat_map(|it| it["panels"].as_array().unwrap()) {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"]
                .as_str()
                .unwrap()
                .replace("$node", ".+")
                .replace("$job", "17")
                .replace("$metric", ".+")
                .replace("$event", ".+")
                .replace("$__rate_interval", "1m");
            let series = prometheus.query(&query);
            assert!(!series.is_empty(), "{query}");
            if panel["title"] == "Power" {
                let watts = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap();
                assert!(series.iter().any(|series| (watts(series) - 120.0).abs() < 0.01), "{series:?}");
            }
        }
    }
    let info = prometheus.query(r#"hwtally_node_info{job="calm"}"#);
    assert_eq!(info[0]["metric"]["host"], *hwtally_model::printable(crate::node::HOSTILE));
}

#[test]
fn alerts_fire_once_a_trouble_has_lasted() {
    let [rules, cases] = [RULES, "tests/views/alerts.yml"]
        .map(|path| fs::read_to_string(tier::checkout().join(path)).unwrap());
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(cases.contains(&format!("alertname=\"{alert}\"")), "{alert} needs a case");
    }
    let mut promtool = Command::new(need!(tier::program("promtool")));
    promtool
        .args(["test", "rules", "alerts.yml"])
        .current_dir(tier::checkout().join("tests/views"))
        .succeeds();
}
