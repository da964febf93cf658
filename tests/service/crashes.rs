//! `kill -9` and restarts.

use std::{process::Stdio, thread, time::Duration};

use hwtally_model::{GapCause, Quality, Sequence, WindowState};
use hwtally_protocol::{End, Start};
use hwtally_store::{DamageKind, Verification};
use hwtally_testkit::{Refnode, need, wait_until};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::daemon::{Folder, QUIET, ticking};

/// `HWTALLY_KILLS` sets how many.
#[test]
fn kills_lose_no_answered_mark() {
    let kills: u64 = std::env::var("HWTALLY_KILLS").map_or(200, |text| text.parse().unwrap());
    (0..kills.div_ceil(200)).for_each(|round| kill_200_times(8160 + round));
}

fn kill_200_times(seed: u64) {
    let folder = Folder::with(&format!("{}recording.segment_age = '10ms'", ticking("1ms")));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut answered = Vec::new();
    for _ in 0..200 {
        let daemon = folder.start();
        let mut client = folder.client();
        thread::scope(|scope| {
            scope.spawn(|| {
                while let Ok(start) = client.start(Start::named("work")) {
                    answered.push((start, client.end(End::of(start.id)).ok()));
                }
            });
            thread::sleep(Duration::from_micros(random.u64(..20_000)));
            daemon.signal(Signal::SIGKILL);
        });
    }

    let (recording, samples) = (folder.recording(), folder.samples());
    let windows = recording.windows().unwrap();
    let is_sampled = |sequence: Option<Sequence>, tsc| samples[sequence.unwrap().0 as usize].tsc == tsc;
    assert!(!answered.is_empty() && answered.is_sorted_by(|a, b| a.0.id < b.0.id), "an id was used twice");
    for (start, end) in answered {
        let window = windows.iter().find(|window| window.id == start.id).unwrap();
        assert!(window.start.tsc == start.tsc && is_sampled(window.start.sample, start.tsc));
        assert!(end.is_none_or(|end| is_sampled(window.end.as_ref().unwrap().sample, end.tsc)));
    }
    let verdict = Verification::of_recording(&recording).unwrap();
    assert_eq!(verdict.missing_samples, 0);
    assert!(verdict.damage.iter().all(|damage| damage.kind == DamageKind::CutShort), "{:?}", verdict.damage);
}

#[test]
fn an_open_window_survives_a_restart_as_partial() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let folder = Folder::with(QUIET);
        let mut daemon = folder.start();
        let job = folder.client().start(Start::named("job")).unwrap().id;
        daemon.signal(signal);
        daemon.wait();

        let _daemon = folder.start();
        assert_eq!(folder.client().start(Start::named("step")).unwrap().id, job.next());
        assert_eq!(folder.client().end(End::named("job")).unwrap().id, job);
        let report = folder.report(job.0);
        assert_eq!(
            (report.window.state, report.counters[0].figure.quality),
            (WindowState::Closed, Quality::Partial)
        );
    }
}

#[test]
fn the_next_start_cleans_up_after_a_kill() {
    let node = need!(Refnode::start(json!({})));
    let config = |events| format!("sysroot = {:?}\nevents = [{events}]\ninterval = '1h'", node.root);
    let folder = Folder::with(&config("'UNC_M_CAS_COUNT.RD', 'INST_RETIRED.ANY'"));
    drop(folder.start());
    assert_ne!(node.state()["changed_controls"], json!([]));
    node.step(1);

    folder.configure(&config("'UNC_CHA_SF_EVICTION.E_STATE'"));
    folder.start().stop();
    node.assert_untouched();
    let [gap] = &folder.gaps(GapCause::Restarted)[..] else { panic!("not one gap") };
    assert!(gap.from_tsc < gap.to_tsc);
}

#[test]
fn a_run_closes_its_window_in_a_restarted_daemon() {
    let folder = Folder::with(QUIET);
    let daemon = folder.start();
    let mut run = folder.hwtally(&["run", "--json", "cat"]);
    let run = run.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the window is open", || !folder.recording().windows().unwrap().is_empty());
    daemon.stop();
    let _daemon = folder.start();
    let output = run.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!([&report["window"]["state"], &report["counters"][0]["quality"]], ["closed", "partial"]);
}
