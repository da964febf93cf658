//! Intel's PCM on the simulated nodes that it knows. It sees only the node's `/dev`, `/sys` and `/proc`.

use std::{path::PathBuf, process::Command, sync::Arc, time::Duration};

use hwtally_sim::{Chip, Load, Node, Quantity, Spec};
use hwtally_testkit::{Finished, Run, need, tier};

use crate::sysroot::Sysroot;

/// Reading this file runs the load.
const TRIGGER: &str = "dev/run";
/// What PCM is told, and by which the shim knows that sleep from its others.
const SAMPLE_SECONDS: &str = "987";
const LOAD_TIME: Duration = Duration::from_secs(20);

fn run(program: &str, chip: Chip, arguments: &[&str]) -> Option<(Arc<Node>, Finished)> {
    let program = tier::program(program)?;
    let node = Node::new(Spec { cores: 4, near_wrap: true, ..Spec::of(chip) });
    let quiet = Load {
        busy: 0.0,
        l3_hits: 0.0,
        dram_read: 0.0,
        dram_write: 0.0,
        evictions: 0.0,
        package_watts: 0.0,
        dram_watts: 0.0,
        io: 0.0,
        ..Load::stream()
    };
    node.set_load(quiet.clone());
    node.set_file(TRIGGER, "");
    let driven = Arc::clone(&node);
    let sysroot = Sysroot::mount(&node, move |path, offset| {
        if path == TRIGGER {
            driven.set_load(Load::snoop_conflict());
            driven.advance(LOAD_TIME);
            driven.set_load(quiet.clone());
        } else if path.ends_with("/msr") && offset == 0x10 {
            // PCM waits for the TSC to move.
            driven.advance(Duration::from_millis(1));
        }
    })?;
    let shim = sysroot.scratch.path().join("shim.so");
    let source = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/witnesses/shim.c"));
    let flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"];
    Command::new(tier::program("cc")?).args(flags).args([&shim, &source]).succeeds();
    let listing = Command::new(tier::program("objdump")?).arg("-d").arg(&program).succeeds().stdout;
    let sites = listing.lines().filter(|line| line.trim_end().ends_with("\tcpuid"));
    let sites: String = sites.map(|line| line.split(':').next().unwrap()).collect();
    let script = r#"for tree in dev sys proc; do mount -n --bind "$NODE/$tree" "/$tree"; done; LD_PRELOAD=$SHIM exec "$@""#;
    let finished = Command::new(tier::program("unshare")?)
        .args(["--mount", "sh", "-ec", script, "sh"])
        .arg(program)
        .args([SAMPLE_SECONDS, "-i=1"])
        .args(arguments)
        .envs([("NODE", &sysroot.root), ("SHIM", &shim)])
        .envs([("CPUID_SITES", &*sites), ("PCM_NO_PERF", "1"), ("SAMPLE_SECONDS", SAMPLE_SECONDS)])
        .env("TRIGGER", format!("/{TRIGGER}"))
        .succeeds();
    // PCM also programs units that the node leaves out, but must misuse none that it has.
    let misuses: Vec<_> =
        node.rejections().into_iter().filter(|it| it.reason != "there is no such register").collect();
    assert_eq!(misuses, []);
    Some((node, finished))
}

/// From CSV with two header rows.
fn figure(csv: &str, group: &str, name: &str) -> f64 {
    let rows: Vec<Vec<_>> = csv.lines().map(|row| row.split(',').map(str::trim).collect()).collect();
    let column = (0..rows[0].len()).find(|&at| rows[0][at] == group && rows[1][at] == name);
    rows[2][column.unwrap_or_else(|| panic!("no {name} in {csv}"))].parse().unwrap()
}

#[track_caller]
fn assert_near(name: &str, seen: f64, delivered: f64, tolerance: f64) {
    assert!((seen / delivered - 1.0).abs() < tolerance, "{name}: PCM says {seen}, the node {delivered}");
}

/// Here PCM chooses the event codes and units itself.
fn check_summary(chip: Chip) {
    let (node, pcm) = need!(run("pcm", chip, &["-csv", "-nc"]));
    let spec = node.spec();
    assert!(pcm.stderr.contains("Num sockets: 2\nPhysical cores per socket: 4\n"), "{}", pcm.stderr);
    assert!(pcm.stderr.contains(&format!("slices per socket: {}\n", spec.slices)), "{}", pcm.stderr);
    let millions = |quantity| node.total(quantity) as f64 / 1e6;
    let (package, dram) = node.joules();
    for (name, delivered, tolerance) in [
        ("INST", millions(Quantity::Instructions), 1e-6),
        ("ACYC", millions(Quantity::Cycles), 1e-6),
        ("L3MISS", millions(Quantity::L3Misses), 1e-6),
        ("TotalUPIin", millions(Quantity::FlitsReceived) * 64.0 / 9.0, 1e-6),
        ("Proc Energy (Joules)", package, 1e-5),
        // PCM rounds the fixed unit of 2^-16 J to 15.3 µJ.
        ("DRAM Energy (Joules)", dram.unwrap(), 3e-3),
    ] {
        assert_near(name, figure(&pcm.stdout, "System", name), delivered, tolerance);
    }
    assert_near("uncore clock", figure(&pcm.stdout, "System", "UncFREQ (Ghz)"), 2.395, 3e-3);
    // Degrees below the limit of 95.
    assert_eq!(figure(&pcm.stdout, "Socket 1", "TEMP"), 95.0 - 61.0);
    if chip >= Chip::IceLakeSp {
        let share = 100.0 * millions(Quantity::BackendSlots) / millions(Quantity::Slots);
        assert_near("top-down", figure(&pcm.stdout, "System", "Backend_Bound(%)"), share, 0.03);
    }
}

/// PCM's own CAS codes. Its time includes the few milliseconds in which it reads the TSC.
fn check_bandwidth(chip: Chip) {
    let (node, pcm) = need!(run("pcm-memory", chip, &["-csv"]));
    for (name, quantity) in [("Read", Quantity::DramReads), ("Write", Quantity::DramWrites)] {
        let megabytes = node.total(quantity) as f64 * 64.0 / 1e6;
        assert_near(name, figure(&pcm.stdout, "System", name), megabytes / LOAD_TIME.as_secs_f64(), 3e-3);
    }
}

/// Every box, exactly and in order, across a wrap.
fn check_each_box(chip: Chip, cas_reads: &str) {
    let mut events = vec![
        ("core", "0x4340c7", Quantity::Double512),
        ("cha", "0x0c50", Quantity::SliceWrites),
        ("imc", cas_reads, Quantity::DramReads),
        ("xpi", "0x0f02", Quantity::FlitsSent),
        ("pcu", "0x0005", Quantity::PowerLimitCycles),
    ];
    events.extend((chip < Chip::SapphireRapids).then_some(("cha", "0x023d", Quantity::ExclusiveEvictions)));
    let flags: Vec<_> = events
        .iter()
        .map(|(unit, code, quantity)| format!("{unit}/config={code},name={quantity:?}"))
        .collect();
    let arguments: Vec<_> = flags.iter().flat_map(|flag| ["-e", flag]).chain(["-tr"]).collect();
    let (node, pcm) = need!(run("pcm-raw", chip, &arguments));
    for (_, _, quantity) in events {
        let row = pcm.stdout.lines().find(|row| row.contains(&format!(",{quantity:?},"))).unwrap();
        // On Sapphire Rapids this PCM also tries a third channel that no controller has.
        let seen: Vec<u64> =
            row.split(',').skip(5).map(|count| count.parse().unwrap()).filter(|&count| count != 0).collect();
        let delivered: Vec<_> = node.delivered(quantity).into_iter().map(|(.., total)| total).collect();
        assert_eq!(seen, delivered, "{quantity:?}");
    }
}

fn check(chip: Chip, cas_reads: &str) {
    check_summary(chip);
    check_bandwidth(chip);
    check_each_box(chip, cas_reads);
}

#[test]
fn pcm_agrees_with_skylake_sp() {
    check(Chip::SkylakeSp, "0x0304");
}

#[test]
fn pcm_agrees_with_cascade_lake() {
    check(Chip::CascadeLake, "0x0304");
}

#[test]
fn pcm_agrees_with_ice_lake_sp() {
    check(Chip::IceLakeSp, "0x0f04");
}

#[test]
fn pcm_agrees_with_sapphire_rapids() {
    check(Chip::SapphireRapids, "0xcf05");
}
