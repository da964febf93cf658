//! Runs kernels whose counts are known through the whole of hwtally, and compares.

mod kernel;
mod live;
mod simulated;

use anyhow::{Context, Result, bail};
use hwtally_daemon::{Plan, PrivateDaemon};
use hwtally_events::Request;
use hwtally_hw::Origin;
use hwtally_model::{Quality, WindowId};
use hwtally_protocol::{End, Start, Status};
use hwtally_query::{By, Report, Selector};
use hwtally_sampler::Settings;
use hwtally_sim::Spec;
use hwtally_store::Recording;
use serde::Serialize;
use strum::IntoEnumIterator;

pub use self::live::serve_kernels;
use self::{
    kernel::{Bench, Gauge, Kernel},
    live::Worker,
    simulated::SimulatedBench,
};
use crate::recording::Interrupts;

/// Other work only adds to a count, so the lowest of a few runs is the one to judge.
const RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    CannotCheck,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub name: &'static str,
    pub verdict: Verdict,
    pub expected: Option<f64>,
    pub measured: Option<f64>,
    /// The relative error that passes.
    pub tolerance: f64,
    pub simulated: bool,
    pub detail: Option<String>,
}

impl Trial {
    fn unchecked(kernel: Kernel, why: String) -> Trial {
        Trial {
            name: kernel.name(),
            verdict: Verdict::CannotCheck,
            expected: None,
            measured: None,
            tolerance: kernel.tolerance(),
            simulated: false,
            detail: Some(why),
        }
    }
}

/// Page faults are always checked live; the rest on the machine of `plan`.
/// It stops between trials, once each has restored its counters, if it is interrupted.
pub fn run(plan: &Plan, daemon: Option<&Status>, interrupts: &Interrupts) -> Result<Vec<Trial>> {
    let origin = plan.machine.origin();
    let mut worker = Worker::start(&plan.settings, origin == Origin::Live)?;
    let check = |kernel| match &origin {
        _ if kernel == Kernel::PageFaults => trial(&mut worker, kernel, &Settings::default()),
        Origin::Live if daemon.is_some_and(|status| !status.paused) => Trial::unchecked(
            kernel,
            "hwtallyd has the counters; run `hwtally pause -- hwtally doctor --self-test`".into(),
        ),
        Origin::Live => trial(&mut worker, kernel, &plan.settings),
        Origin::Simulated(name) => match Spec::named(name) {
            Some(spec) => {
                Trial { simulated: true, ..trial(&mut SimulatedBench::new(spec), kernel, &plan.settings) }
            }
            None => Trial::unchecked(kernel, format!("there is no simulated node {name}")),
        },
        Origin::Sysroot(_) => Trial::unchecked(kernel, "no kernel can run on a sysroot".into()),
    };
    Ok(Kernel::iter().take_while(|_| interrupts.received().is_none()).map(check).collect())
}

fn trial(bench: &mut impl Bench, kernel: Kernel, settings: &Settings) -> Trial {
    let mut why = String::new();
    for &gauge in kernel.gauges() {
        match measure(bench, kernel, gauge, settings) {
            Ok(runs) => return judge(kernel, runs),
            Err(error) => {
                why = format!("{error:#}");
                if !matches!(error.downcast_ref(), Some(hwtally_sampler::Error::Events(_))) {
                    break;
                }
            }
        }
    }
    Trial::unchecked(kernel, why)
}

struct Runs {
    expected: f64,
    lowest: f64,
    /// The most that was counted in an idle window as long as a run.
    background: f64,
    /// Why the lowest count is not `ok`, if it is not.
    reason: Option<String>,
}

fn judge(kernel: Kernel, Runs { expected, lowest, background, reason }: Runs) -> Trial {
    let (excess, slack) = (lowest - expected, kernel.tolerance() * expected);
    let (verdict, detail) = if excess.abs() <= slack {
        (Verdict::Pass, reason)
    } else if lowest == 0.0 && reason.is_some() {
        (Verdict::CannotCheck, reason)
    } else if excess > 0.0 && background > slack / 2.0 {
        (
            Verdict::CannotCheck,
            Some(format!(
                "the node is busy: {background:.0} more came while nothing ran; try again when it is idle"
            )),
        )
    } else {
        (
            Verdict::Fail,
            reason.or(Some(
                "do not trust this count; please report it, with `hwtally doctor --self-test --bundle`"
                    .into(),
            )),
        )
    };
    Trial {
        verdict,
        expected: Some(expected),
        measured: Some(lowest),
        detail,
        ..Trial::unchecked(kernel, String::new())
    }
}

fn measure(bench: &mut impl Bench, kernel: Kernel, gauge: Gauge, settings: &Settings) -> Result<Runs> {
    let request = match gauge {
        Gauge::Event(name) => Request { events: vec![name.to_owned()], ..Request::default() },
        Gauge::Metric(name) => Request { metrics: vec![name.to_owned()], ..Request::default() },
    };
    let daemon = PrivateDaemon::start(bench.plan(kernel, Settings { request, ..settings.clone() }))?;
    let mut client = daemon.connect()?;
    let mut window = |work: &mut dyn FnMut() -> Result<u64>| {
        let id = client.start(Start::named(kernel.name()))?.id;
        let count = work()?;
        client.end(End::of(id))?;
        anyhow::Ok((id, count as f64))
    };
    let (mut busy, mut idle) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        bench.prepare(kernel)?;
        busy.push(window(&mut || bench.run(kernel))?);
        idle.push(window(&mut || {
            bench.rest();
            Ok(0)
        })?);
    }
    let recorded = daemon.stop()?;
    let recording = Recording::open(recorded.path())?;
    let counted = |id| count(&recording, id, gauge, bench.cpu(), !settings.excluded.0.is_empty());
    let background =
        idle.into_iter().filter_map(|(id, _)| counted(id).ok()).fold(0.0, |most, (count, _)| count.max(most));
    let runs = busy.into_iter().map(|(id, expected)| {
        counted(id).map(|(lowest, reason)| Runs { expected, lowest, background, reason })
    });
    let runs = runs.collect::<Result<Vec<_>>>()?.into_iter();
    runs.min_by(|a, b| (a.lowest / a.expected).total_cmp(&(b.lowest / b.expected))).context("no kernel ran")
}

/// What a window counted, with the reason if that is not `ok`.
fn count(
    recording: &Recording,
    window: WindowId,
    gauge: Gauge,
    cpu: u32,
    excludes_cpus: bool,
) -> Result<(f64, Option<String>)> {
    let report = |by| Report::new(recording, &Selector::Window(window.to_string()), by);
    let (value, quality, reason) = match gauge {
        Gauge::Event(name) => {
            let mut rows = report(By::Instance)?.counters.into_iter();
            let row = rows.find(|row| row.group.index.is_none_or(|index| index == cpu));
            let row = row.with_context(|| format!("{name} was not recorded on CPU {cpu}"))?;
            (row.figure.value, row.figure.quality, row.reason)
        }
        Gauge::Metric(name) => {
            let Report { metrics, window, .. } = report(By::Node)?;
            let row = metrics
                .into_iter()
                .find(|row| row.name == name)
                .with_context(|| format!("{name} was not recorded"))?;
            (row.value.zip(window.seconds).map(|(rate, seconds)| rate * seconds), row.quality, row.reason)
        }
    };
    // What the user's own exclusions leave out says nothing about the node.
    match value.filter(|_| !(excludes_cpus && quality == Quality::Partial)) {
        Some(value) => Ok((
            value,
            reason.filter(|_| quality != Quality::Ok).map(|reason| format!("{quality}: {reason}")),
        )),
        None => bail!(reason.unwrap_or_else(|| "nothing valid was measured".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use hwtally_sampler::BackendChoice;
    use hwtally_sim::Chip;

    use super::*;

    fn on(spec: Spec, kernel: Kernel, backend: BackendChoice) -> Trial {
        trial(
            &mut SimulatedBench::new(Spec { cores: 2, slices: 2, ..spec }),
            kernel,
            &Settings { backend, ..Settings::default() },
        )
    }

    #[test]
    fn a_node_whose_firmware_hides_a_channel_fails_the_memory_trial() {
        for backend in [BackendChoice::Direct, BackendChoice::Perf] {
            let sound = on(Spec::of(Chip::SkylakeSp), Kernel::DramReads, backend);
            assert_eq!(sound.verdict, Verdict::Pass, "{sound:?}");
            assert!(sound.detail.as_ref().is_none_or(|it| it.contains("held up")), "{sound:?}");
            let spec = Spec { hidden_channels: vec![(0, 1), (1, 1)], ..Spec::of(Chip::SkylakeSp) };
            let hiding = on(spec, Kernel::DramReads, backend);
            assert_eq!(hiding.verdict, Verdict::Fail, "{hiding:?}");
            assert!((hiding.measured.unwrap() / hiding.expected.unwrap() - 5.0 / 6.0).abs() < 0.01);
        }
    }

    #[test]
    fn a_node_that_cannot_count_is_not_passed() {
        let trial =
            on(Spec { root: false, ..Spec::of(Chip::SkylakeSp) }, Kernel::DramReads, BackendChoice::Auto);
        assert_eq!((trial.verdict, trial.measured), (Verdict::CannotCheck, None));
    }

    #[test]
    fn only_an_excess_can_be_put_down_to_a_busy_node() {
        let verdict = |lowest, background| {
            judge(Kernel::Instructions, Runs { expected: 1000.0, lowest, background, reason: None }).verdict
        };
        assert_eq!([verdict(1009.0, 0.0), verdict(991.0, 500.0)], [Verdict::Pass; 2]);
        assert_eq!([verdict(2000.0, 1.0), verdict(500.0, 500.0)], [Verdict::Fail; 2]);
        assert_eq!(verdict(2000.0, 500.0), Verdict::CannotCheck);
    }
}
