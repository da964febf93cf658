//! Starts, reloads, stops and kills the daemon.

use std::fs;

use hwtally_daemon::{Plan, SteppedDaemon};
use hwtally_model::WallTime;
use hwtally_sampler::BackendChoice;
use hwtally_store::Options;

use super::Player;
use crate::{
    excuses::{Occasion, Reach, Until},
    history::{Config, Ending, History},
    truth::Span,
};

/// Ten seconds before a midnight, so that windows fall on two dates.
const FIRST_WALL_TIME: WallTime = WallTime(1_799_971_190_000_000_000);

impl Player<'_> {
    fn plan(&self, config: &Config) -> (Plan, Options) {
        let mut settings = config.settings(self.history.spec.chip);
        settings.state_dir = Some(self.state_dir.clone());
        let output = Some(self.recording.clone());
        let plan =
            Plan { settings, interval: config.interval, output, ..Plan::on(self.hardware.node.clone()) };
        let History { segment_age, keep_bytes, seed, .. } = *self.history;
        (
            plan,
            Options {
                segment_age,
                keep_bytes,
                compact: keep_bytes.is_some() || seed % 3 != 1,
                shortest_overview: 2,
                ..Options::default()
            },
        )
    }

    pub(super) fn start(&mut self, config: &Config) {
        let (plan, options) = self.plan(config);
        let seconds = self.judge.truth.clock[self.now()].seconds + self.wall_clock_step;
        let daemon = SteppedDaemon::start(plan, options, FIRST_WALL_TIME.plus_seconds(seconds)).unwrap();
        self.running = Some((daemon, config.clone()));
        self.seen_dies.clear();
        self.sampled(Occasion::Mark);
    }

    pub(super) fn reload(&mut self, config: &Config) {
        let (plan, options) = self.plan(config);
        let (daemon, earlier) = self.running.as_mut().unwrap();
        daemon.reload(plan, options).unwrap();
        let earlier = std::mem::replace(earlier, config.clone());
        if (Config { interval: config.interval, ..earlier }) != *config {
            let now = self.now();
            self.seen_dies.clear();
            self.sampled(Occasion::Mark);
            self.judge.excuses.grant(Reach::Everything, Span { from: now, to: now });
        }
    }

    pub(super) fn stop(&mut self, ending: Ending) {
        let (daemon, config) = self.running.take().unwrap();
        match ending {
            Ending::Orderly => {
                daemon.stop().unwrap();
                self.sampled(Occasion::Mark);
            }
            Ending::Killed if config.backend == BackendChoice::Direct => self.kill(daemon),
            // The kernel frees the counters of a process that dies.
            Ending::Killed => drop(daemon),
            Ending::Reboot => {
                drop(daemon);
                fs::remove_dir_all(&self.state_dir).unwrap();
                fs::create_dir(&self.state_dir).unwrap();
                self.hardware.reboot();
                let mended = |until| match until {
                    Until::Reboot | Until::Left(_) => Until::Samples(1),
                    _ => until,
                };
                let now = self.now();
                self.judge.excuses.update(now, |until| Some(mended(until)));
            }
        }
        self.is_paused = false;
        // After a kill, nothing vouches for the controls since they were last read in full.
        self.judge.excuses.grant_until(Reach::Everything, self.last_mark, Until::Samples(1));
    }

    /// A dropped daemon restores the registers, as a killed one cannot. So that is undone.
    fn kill(&mut self, daemon: SteppedDaemon) {
        let controls = self.hardware.node.changed_controls();
        let paths = self.state_dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let saved: Vec<_> = paths.map(|path| (fs::read(&path).unwrap(), path)).collect();
        drop(daemon);
        controls.iter().for_each(|control| self.hardware.node.poke(&control.register, control.now));
        saved.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    }
}
