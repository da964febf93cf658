//! Findings on simulated runs whose cause is planted. `FINDINGS_RUNS` and `FINDINGS_SEED` choose other runs.

use std::{env, fs, ops::Range, time::Duration};

use fastrand::Rng;
use hwtally_model::{Quality, Sequence};
use hwtally_query::{By, Selection, Selector};
use hwtally_sampler::BackendChoice;
use hwtally_sim::{Chip, Load, Node, Spec};
use hwtally_studies::findings::{AssessedReport, Assessment, Rules};
use hwtally_testkit::{Run, hwtally};

use crate::session::{Recorded, profile, record, small};

const PHASES: usize = 6;
const SECOND: Duration = Duration::from_secs(1);

/// A model, with its slots and flops in a cycle, and a socket's bytes a second.
#[derive(Clone, Copy)]
struct Part(Chip, f64, f64, f64);

const PARTS: [Part; 4] = [
    Part(Chip::SkylakeSp, 4.0, 32.0, 128e9),
    Part(Chip::IceLakeSp, 5.0, 32.0, 205e9),
    Part(Chip::SapphireRapids, 6.0, 32.0, 307e9),
    Part(Chip::Zen4, 6.0, 16.0, 461e9),
];

fn causes(chip: Chip, profile: &str) -> Vec<&'static str> {
    let mut causes = vec!["idle_cpus", "memory_bound", "throttled"];
    causes.extend(["snoop_filter_conflicts", "remote_memory"].iter().filter(|_| !chip.is_amd()));
    match profile {
        "topdown" => causes.extend(["frontend_bound", "bad_speculation"]),
        _ => causes.extend(["compute_bound"].into_iter().chain((!chip.is_amd()).then_some("scalar_code"))),
    }
    causes
}

fn within(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start + rng.f64() * (range.end - range.start)
}

/// A run of a healthy code, or of one with `cause` at some strength, with noise in each phase.
fn run(
    Part(_, slots, flops, bytes): Part,
    base_hz: f64,
    spec: &Spec,
    cause: Option<&str>,
    rng: &mut Rng,
) -> Vec<(Load, Duration)> {
    let (mut retiring, mut starved, mut wrong) =
        (within(rng, 0.4..0.7), within(rng, 0.02..0.22), within(rng, 0.0..0.08));
    let (mut traffic, mut clock) = (within(rng, 0.03..0.45), within(rng, 0.9..1.3));
    let mut load = Load {
        busy: within(rng, 0.85..1.0),
        flops_per_cycle: flops * within(rng, 0.02..0.4),
        scalar: within(rng, 0.0..0.3),
        remote: within(rng, 0.0..0.18),
        ..Load::stream()
    };
    let mut conflicts = 0.0;
    match cause {
        Some("idle_cpus") => load.busy = within(rng, 0.03..0.6) / f64::from(1 + u8::from(spec.smt)),
        Some("memory_bound") => (traffic, retiring) = (within(rng, 0.6..0.9), within(rng, 0.05..0.2)),
        Some("throttled") => (clock, load.package_watts) = (within(rng, 0.45..0.75), 150.0),
        Some("remote_memory") => (load.remote, traffic) = (within(rng, 0.3..1.0), within(rng, 0.15..0.45)),
        Some("frontend_bound") => (starved, retiring) = (within(rng, 0.33..0.7), within(rng, 0.1..0.2)),
        Some("bad_speculation") => (wrong, retiring) = (within(rng, 0.18..0.45), within(rng, 0.2..0.3)),
        Some("compute_bound") => load.flops_per_cycle = flops * within(rng, 0.75..0.95),
        Some("scalar_code") => {
            (load.scalar, load.flops_per_cycle) = (within(rng, 0.6..1.0), within(rng, 0.5..2.5))
        }
        Some(_) => {
            // The run loses so much of its time, at so many seconds for each line.
            conflicts = within(rng, 0.08..0.4) * f64::from(spec.cores) / within(rng, 40e-9..90e-9);
            traffic *= f64::from(spec.cores) / 48.0;
        }
        None => {}
    }
    let streaming = within(rng, 0.0..0.09);
    let phase = |_| {
        let mut noisy = |value: f64| value * within(rng, 0.92..1.08);
        let reads = noisy(0.7 * traffic * bytes);
        let conflicts = noisy(conflicts);
        let load = Load {
            core_hz: noisy(clock).midpoint(clock) * base_hz,
            instructions_per_cycle: retiring * slots,
            starved: noisy(starved) / (1.0 - retiring),
            wrong_paths: noisy(wrong) / (1.0 - retiring),
            flops_per_cycle: noisy(load.flops_per_cycle),
            dram_read: reads + 64.0 * conflicts,
            dram_write: noisy(0.3 * traffic * bytes),
            evictions: streaming * reads / 64.0 + conflicts,
            ..load.clone()
        };
        (load, SECOND)
    };
    (0..PHASES).map(phase).collect()
}

fn assess(recorded: &Recorded, samples: Range<usize>) -> Assessment {
    let selector = Selector::Samples(Sequence(samples.start as u64), Sequence(samples.end as u64));
    let selection = Selection::of(&recorded.recording, &selector).unwrap();
    AssessedReport::of(&recorded.recording, &selection, By::Node, &Rules::builtin(), |_| {})
        .unwrap()
        .0
        .assessment
}

#[test]
fn the_planted_cause_comes_first_and_healthy_runs_get_no_warning() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (each, rng) = (setting("FINDINGS_RUNS", 120) / 8, &mut Rng::with_seed(setting("FINDINGS_SEED", 1)));
    let (mut first, mut warned) = (0, 0);
    for (part, name) in PARTS.into_iter().flat_map(|part| ["flops", "topdown"].map(|name| (part, name))) {
        let spec = Spec { smt: name == "flops", ..small(part.0) };
        let node = Node::new(spec.clone());
        let base_hz = hwtally_hw::identity::TscRate::start(&*node).hz(&*node).unwrap();
        let planted: Vec<_> = (0..each).flat_map(|_| [rng.choice(causes(part.0, name)), None]).collect();
        let loads: Vec<_> = planted.iter().flat_map(|&cause| run(part, base_hz, &spec, cause, rng)).collect();
        let recorded = record(&node, &profile(name, BackendChoice::Perf), &loads);
        for (at, cause) in planted.into_iter().enumerate() {
            let Assessment { findings, .. } = assess(&recorded, at * PHASES..(at + 1) * PHASES);
            let is_right = match cause {
                Some(cause) => findings.first().is_some_and(|it| it.kind == cause),
                None => findings.iter().all(|it| !it.warning),
            };
            first += u64::from(cause.is_some() && is_right);
            warned += u64::from(cause.is_none() && !is_right);
            if !is_right {
                eprintln!(
                    "{:?}, {cause:?}: {:?}",
                    part.0,
                    Vec::from_iter(findings.iter().map(|it| (&it.kind, it.at_stake)))
                );
            }
        }
    }
    let runs = 8 * each;
    eprintln!(
        "Simulated: {first} of {runs} planted causes came first, and {warned} of {runs} healthy runs got a warning."
    );
    assert!(100 * first >= 95 * runs && 100 * warned <= runs);
}

#[test]
fn an_idle_start_does_not_dilute_a_hot_loop() {
    let node = Node::new(small(Chip::SkylakeSp));
    let loads = [vec![(Load::idle(), SECOND); 12], vec![(Load::stream(), SECOND); 4]].concat();
    let assessment = assess(&record(&node, &profile("default", BackendChoice::Perf), &loads), 0..16);
    let [idle, memory] = &assessment.findings[..] else { panic!("{assessment:?}") };
    assert_eq!(
        (&*idle.kind, &*memory.kind, memory.quality),
        ("idle_cpus", "memory_bound", Quality::Estimated)
    );
    assert!(
        (memory.during - 0.25).abs() < 1e-6 && (memory.evidence[0].value - 0.743).abs() < 0.01,
        "{memory:?}"
    );
    let unjudged = assessment.unjudged.iter().find(|it| it.kind == "frontend_bound").unwrap();
    assert_eq!(unjudged.profile.as_deref(), Some("topdown"));
}

#[test]
fn a_profile_is_suggested_where_it_judges_the_kind_and_nowhere_else() {
    let of_profiles = [
        ("frontend_bound", "topdown"),
        ("bad_speculation", "topdown"),
        ("scalar_code", "flops"),
        ("compute_bound", "flops"),
    ];
    let mut outcomes = std::collections::BTreeSet::new();
    for model in ["neoverse-n1", "neoverse-v2", "zen4", "skylake-sp"] {
        let unjudged = |profile: &str| {
            let mut run =
                hwtally!("run", "--simulate", model, "--profile", profile, "--json", "--", "sleep", "0.25");
            let report: serde_json::Value = serde_json::from_str(&run.succeeds().stderr).unwrap();
            report["unjudged"].as_array().unwrap().clone()
        };
        let (before, topdown, flops) = (unjudged("default"), unjudged("topdown"), unjudged("flops"));
        for (kind, profile) in of_profiles {
            let Some(advice) = before.iter().find(|it| it["kind"] == kind) else { continue };
            let after = if profile == "flops" { &flops } else { &topdown };
            let is_judged = after.iter().all(|it| it["kind"] != kind);
            assert_eq!(advice["profile"].as_str(), is_judged.then_some(profile), "{kind} on {model}");
            outcomes.insert(is_judged);
        }
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn a_site_adds_rules_and_replaces_ours() {
    let folder = tempfile::tempdir().unwrap();
    let (recording, rules) = (folder.path().join("demo"), folder.path().join("rules.toml"));
    hwtally!("demo", "--output", &recording).succeeds();
    let report = |text: &str| {
        fs::write(&rules, text).unwrap();
        let mut command = hwtally!("report", &recording, "--window", "conflicted", "--json");
        command.env("HWTALLY_FINDINGS", &rules);
        command
    };
    let rule = |kind, when| {
        format!(
            "[[rule]]\r\nkind = '{kind}'\r\nwhen = '{when}'\r\nstake = '0.5'\r\nsummary = 'Hot'\r\nadvice = 'Cool it.'\r\n"
        )
    };
    let text = format!(
        "\u{feff}{}{}",
        rule("hot", "Package_Power > 250"),
        rule("snoop_filter_conflicts", "ipc > 99")
    );
    let findings = report(&text).succeeds().json()["findings"].clone();
    assert_eq!(
        (findings.as_array().unwrap().len(), &findings[0]["evidence"][0]["metric"]),
        (1, &"package_power".into())
    );
    assert!(report(&rule("hot", "ipc >")).exits(1).stderr.contains("rules.toml, line 3"));
    let unjudged = report(&rule("misspelt", "ipcc > 0")).succeeds().json()["unjudged"].clone();
    assert!(unjudged.as_array().unwrap().iter().any(|it| it["kind"] == "misspelt"), "{unjudged}");
}

#[test]
fn a_job_on_half_a_saturated_socket_is_memory_bound_and_partial_without_its_other_node() {
    let folder = tempfile::tempdir().unwrap();
    let labels = ["job=9", "cpus=0-11,48-59", "nodes=2"].map(|label| format!("--label={label}"));
    hwtally!("run", "--simulate", "skylake-sp@n1", "--output", folder.path())
        .args(labels)
        .args(["--", "sleep", "0.3"])
        .succeeds();
    let job = hwtally!("job", "9", folder.path(), "--json").succeeds().json();
    let found = [&job["nodes"][0]["host"], &job["findings"][0]["kind"], &job["findings"][0]["quality"]];
    assert_eq!(found, ["n1", "memory_bound", "partial"]);
    assert!(hwtally!("jobs", folder.path(), "--finding", "memory_bund").exits(1).stderr.contains("no rule"));
}

#[test]
fn kept_peaks_take_the_place_of_nominal_ones() {
    let folder = tempfile::tempdir().unwrap();
    let measured =
        hwtally!("bench", "peaks", "--json").env("XDG_CACHE_HOME", folder.path()).succeeds().json();
    let [flops, bandwidth] = ["flops", "bandwidth"].map(|name| measured[name].as_f64().unwrap());
    assert!(flops > 0.0 && bandwidth > 0.0);
    // Nothing is kept where the tests have only some of the cores.
    if !measured["kept_in"].is_null() {
        let output = folder.path().join("recording");
        hwtally!("run", "--output", &output, "--", "true").env("XDG_CACHE_HOME", folder.path()).succeeds();
        let peaks = hwtally_store::Recording::open(output).unwrap().header().peaks.unwrap();
        assert!((peaks.flops_per_core * measured["threads"].as_f64().unwrap() / flops - 1.0).abs() < 1e-9);
    }
}
