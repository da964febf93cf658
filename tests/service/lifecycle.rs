//! Starting, stopping and living long (field fault 27).

use std::{fs, io::Write, os::unix::net::UnixDatagram, process::Stdio, time::Duration};

use hwtally_model::{Record, Sequence};
use hwtally_protocol::{Client, DEFAULT_TIMEOUT, End, Start};
use hwtally_store::Verification;
use hwtally_testkit::{Refnode, Run, need, wait_until};
use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};
use serde_json::json;

use crate::daemon::{Folder, QUIET, ticking};

#[test]
fn it_stops_after_the_samples_asked_for_and_records_its_cost() {
    let folder = Folder::with(&ticking("1ms"));
    assert_eq!(folder.hwtallyd().args(["--samples", "7"]).succeeds().stdout, "");
    assert_eq!(folder.samples().len(), 7);
    assert!(!folder.path("socket").exists());
    let remarks = folder.recording().remarks(..).unwrap();
    let [(_, Record::Cost(cost))] = &remarks[..] else { panic!("{remarks:?}") };
    assert!(cost.samples == 7 && cost.cpu_ns > 0 && cost.resident_bytes > 0, "{cost:?}");
}

#[test]
fn samples_reach_the_disk_unasked_and_a_signal_loses_none() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let folder = Folder::with(&ticking("10ms"));
        let mut daemon = folder.start();
        wait_until("ticks are readable", || folder.samples().len() > 2);
        let taken = folder.status().samples;
        daemon.signal(signal);
        assert!(daemon.wait().success());
        let verdict = Verification::of_recording(&folder.recording()).unwrap();
        assert!(verdict.samples > taken && verdict.damage.is_empty() && verdict.uncompacted_files == 0);
    }
}

#[test]
fn status_says_what_is_sampled_and_where_to() {
    let folder = Folder::with(QUIET);
    let _daemon = folder.start();
    let text = folder.hwtally(&["status"]).succeeds().stdout;
    assert!(text.contains("(simulated skylake-sp)") && text.contains("12 series, every 3600s"), "{text}");
    let status = folder.hwtally(&["status", "--json"]).succeeds().json();
    assert_eq!((&status["samples"], &status["missed"]), (&json!(1), &json!(0)));
    assert_eq!(status["recording"], json!(folder.output().canonicalize().unwrap()));
}

#[test]
fn a_config_is_checked_without_a_trace() {
    let folder = Folder::with(QUIET);
    folder.hwtallyd().arg("--check").succeeds();
    for (fault, message) in [
        ("\nintervall = '1s'", "line 7"),
        ("group = 'no-such-group'", "no group"),
        ("profile = 'flop'", "flops"),
    ] {
        folder.configure(&format!("{QUIET}{fault}"));
        for flags in [&["--check"][..], &[]] {
            let stderr = folder.hwtallyd().args(flags).exits(1).stderr;
            assert!(stderr.contains(message), "{stderr}");
        }
    }
    assert!(!folder.path("disk").exists());
    folder.configure(QUIET);
    assert!(
        folder.hwtallyd().args(["-e", "UNC_M_CAS_CONT.RD"]).exits(2).stderr.contains("UNC_M_CAS_COUNT.RD")
    );
    assert!(!folder.output().exists());
}

#[test]
fn a_wrong_call_exits_2_and_an_error_is_short() {
    let folder = Folder::with(QUIET);
    for flags in [["--metric", "nothing"], ["--group", "no-such-group"], ["-e", "nothing"]] {
        folder.hwtallyd().args(flags).exits(2);
    }
    for key in ["group", "profile", "sysroot", "event_files", "unknown"] {
        folder.configure(&format!("{key} = '{}'", "x".repeat(900_000)));
        assert!(folder.hwtallyd().arg("--check").exits(1).stderr.len() < 2000, "{key}");
    }
}

#[test]
fn a_stderr_that_takes_nothing_costs_no_sample() {
    let (_unread, mut pipe) = std::io::pipe().unwrap();
    let size = fcntl(&pipe, FcntlArg::F_GETPIPE_SZ).unwrap();
    pipe.write_all(&vec![0; size as usize]).unwrap();
    for stderr in [Stdio::from(pipe), fs::File::create("/dev/full").unwrap().into()] {
        let folder = Folder::with(&ticking("1ms"));
        assert!(folder.hwtallyd().args(["--samples", "3"]).stderr(stderr).status().unwrap().success());
        assert_eq!(folder.samples().len(), 3);
    }
}

#[test]
fn a_second_daemon_changes_nothing() {
    let node = need!(Refnode::start(json!({})));
    let config = format!(
        "sysroot = {:?}\nevents = ['UNC_M_CAS_COUNT.RD', 'INST_RETIRED.ANY']\ninterval = '1h'",
        node.root
    );
    let (folder, other) = (Folder::with(&config), Folder::with(&config));
    let daemon = folder.start();
    let writes = || ["msr_writes", "pci_writes", "changed_controls"].map(|key| node.state()[key].clone());
    let before = writes();

    assert!(folder.hwtallyd().exits(1).stderr.contains("already running"));
    assert!(
        other
            .hwtallyd()
            .arg("--output")
            .arg(folder.output())
            .exits(1)
            .stderr
            .contains("another hwtally is recording")
    );
    assert!(other.hwtallyd().arg("--force").exits(1).stderr.contains("counters.state"));
    let mut run =
        hwtally_testkit::hwtally!("run", "--sysroot", &node.root, "-e", "UNC_M_CAS_COUNT.WR", "--", "true");
    assert!(run.exits(1).stderr.contains("counters.state"));

    assert_eq!(writes(), before);
    assert!(!other.output().exists());
    folder.client().start(Start::named("still served")).unwrap();
    daemon.stop();
    node.assert_untouched();
}

#[test]
fn the_watchdog_is_fed_only_while_the_sampler_moves() {
    let node = need!(Refnode::start(json!({})));
    let folder =
        Folder::with(&format!("sysroot = {:?}\nevents = ['PKG_ENERGY']\ninterval = '20ms'", node.root));
    let manager = UnixDatagram::bind(folder.path("notify")).unwrap();
    let hear = |patience| {
        let mut message = [0; 64];
        manager.set_read_timeout(Some(Duration::from_secs(patience))).unwrap();
        manager
            .recv(&mut message)
            .ok()
            .map(|length| String::from_utf8_lossy(&message[..length]).trim().to_owned())
    };
    // The shell's id becomes the daemon's.
    let mut command = folder.hwtallyd_under(&["sh", "-c", r#"WATCHDOG_PID=$$ exec "$@""#, "sh"]);
    let _daemon =
        folder.start_as(command.env("NOTIFY_SOCKET", folder.path("notify")).env("WATCHDOG_USEC", "150000"));
    assert_eq!([hear(120).unwrap(), hear(120).unwrap()], ["READY=1", "WATCHDOG=1"]);

    let hung = HungRegisters::of(&node);
    wait_until("the pings stop", || hear(1).is_none());
    assert!(folder.status().samples > 0, "the socket still answers");
    drop(hung);
    assert_eq!(hear(120).unwrap(), "WATCHDOG=1");
}

/// Stops the process behind a reference node, so that every register read hangs.
struct HungRegisters(Vec<nix::unistd::Pid>);

impl HungRegisters {
    fn of(node: &Refnode) -> Self {
        let serves_it = |pid: &i32| {
            let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            words.contains("refnode") && words.split('\0').any(|word| node.root.as_os_str() == word)
        };
        let all =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let hung = HungRegisters(all.filter(serves_it).map(nix::unistd::Pid::from_raw).collect());
        hung.signal(Signal::SIGSTOP);
        hung
    }

    fn signal(&self, signal: Signal) {
        self.0.iter().for_each(|&pid| nix::sys::signal::kill(pid, signal).unwrap());
    }
}

impl Drop for HungRegisters {
    fn drop(&mut self) {
        self.signal(Signal::SIGCONT);
    }
}

#[test]
fn memory_descriptors_and_disk_stay_flat() {
    let folder = Folder::with(
        "simulate = 'skylake-sp'\nprofile = 'ppc'\ninterval = '1ms'\nrecording.keep_size = '1MiB'",
    );
    let daemon = folder.start();
    let job = folder.client().start(Start::named("job")).unwrap().id;
    let measure = || {
        folder.await_samples(1500);
        let files = fs::read_dir(folder.output()).unwrap().filter_map(|entry| entry.ok()?.metadata().ok());
        (daemon.kibibytes("VmRSS"), daemon.descriptors(), files.map(|file| file.len()).sum::<u64>())
    };
    let (memory, descriptors, _) = measure();
    for (memory_now, descriptors_now, disk) in [measure(), measure(), measure()] {
        // A slow writer lets the queue fill its 16 MiB. A leak of each sample would be as much in each round.
        assert!(memory_now < memory + 24 * 1024, "{memory} KiB became {memory_now}");
        assert!(descriptors_now <= descriptors + 4, "{descriptors} descriptors became {descriptors_now}");
        assert!(disk <= 1 << 20, "{disk} bytes");
    }
    daemon.stop();
    assert!(folder.recording().span().unwrap().first > Sequence(0), "old segments have expired");
    assert_eq!(folder.window(job.0).name, "job");
}

#[test]
fn a_socket_among_the_recordings_follows_their_directory() {
    let folder = Folder::with(&ticking("50ms"));
    let socket = folder.output().join("hwtally.sock");
    let daemon = folder.start_as(folder.hwtallyd().arg("--socket").arg(&socket));
    let connect = || Client::connect(&socket, DEFAULT_TIMEOUT);
    let job = connect().unwrap().start(Start::named("job")).unwrap().id;
    fs::rename(folder.output(), folder.path("moved")).unwrap();
    wait_until("it listens in the new directory", || connect().is_ok());
    fs::remove_file(&socket).unwrap();
    wait_until("it listens again", || connect().is_ok());
    connect().unwrap().end(End::of(job)).unwrap();
    assert!(folder.window(job.0).end.is_some());

    let mut second = folder.hwtallyd();
    second.arg("--socket").arg(&socket).arg("--output").arg(folder.path("second"));
    assert!(second.exits(1).stderr.contains("already running"));
    daemon.stop();
    assert!(!socket.exists());
}
