//! The default profile beside Prometheus's node_exporter.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    thread::sleep,
    time::Duration,
};

use hwtally_testkit::{Row, tier, wait_until};

use crate::{
    daemon::{Daemon, Process},
    median,
};

/// Those that read what the default profile does.
const COLLECTORS: &str = "cpu stat meminfo meminfo_numa vmstat diskstats netdev pressure rapl infiniband nfs";
const INTERVAL: Duration = Duration::from_millis(100);
const SCRAPES: usize = 30;

fn scrape(address: SocketAddr) {
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.contains("node_cpu_seconds_total"), "{page}");
}

pub fn default_profile() {
    let Some(program) = tier::program("prometheus-node-exporter") else { return };
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(program);
    command.args(["--collector.disable-defaults", "--web.disable-exporter-metrics"]);
    command.args(COLLECTORS.split(' ').map(|name| format!("--collector.{name}")));
    let exporter = Process::spawn(command.arg(format!("--web.listen-address={address}")));
    wait_until("the exporter listens", || TcpStream::connect(address).is_ok());
    let daemon = Daemon::start(&format!("interval = '{INTERVAL:?}'"));
    let round = |()| {
        let samples = daemon.status().samples;
        let before = [&daemon.process, &exporter].map(Process::cpu_ns);
        for _ in 0..SCRAPES {
            scrape(address);
            sleep(INTERVAL);
        }
        let [ours, theirs] = [daemon.process.cpu_ns() - before[0], exporter.cpu_ns() - before[1]];
        [ours / (daemon.status().samples - samples) as f64, theirs / SCRAPES as f64]
    };
    let rounds = [(); 5].map(round);
    let [ours, theirs] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side] / 1e3).collect()));
    let ratio = median(rounds.iter().map(|[ours, theirs]| ours / theirs).collect());
    let row = Row {
        measure: &format!("CPU a sample of the default profile, {} series at 100 ms", daemon.status().series),
        result: format!("{ours:.0} µs; node_exporter {theirs:.0} µs: {ratio:.2}"),
        target: "at most 0.1",
        met: ratio <= 0.1,
        ran_on: "live",
    };
    println!("{row}");
}
