//! Plays a history to the real daemon, and writes down the truth and the excuses beside it.

mod lifecycle;
mod marks;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use hwtally_daemon::SteppedDaemon;
use hwtally_model::WindowId;
use hwtally_sampler::{BackendChoice, Rotation};

use crate::{
    events::{Domain, Event},
    excuses::{Occasion, Reach, Until},
    hardware::Hardware,
    history::{Action, Config, History, Site, Step},
    judge::Judge,
    truth::{ClockReading, Moment, Span, Spell},
    views::Scraper,
};

/// The name of the windows that are checked.
pub const WORK: &str = "work";
/// The label that numbers them.
pub const NUMBER: &str = "number";

pub struct Player<'a> {
    history: &'a History,
    judge: &'a mut Judge,
    hardware: Hardware,
    recording: PathBuf,
    state_dir: PathBuf,
    /// The daemon and its config, while one runs.
    running: Option<(SteppedDaemon, Config)>,
    is_paused: bool,
    wall_clock_step: f64,
    /// The daemon's id for each window of the history.
    ids: BTreeMap<WindowId, WindowId>,
    last_sample: Moment,
    last_mark: Moment,
    /// The dies that have had a CPU online since the counters were opened.
    seen_dies: BTreeSet<u32>,
    /// Those of them where such a CPU was not excluded.
    reached_dies: BTreeSet<u32>,
    /// The CPUs that have been online since then.
    seen_cpus: BTreeSet<u32>,
    /// Since the last sample, a CPU has shown an L3 cache that none of those shared at the time.
    has_new_cache: bool,
    scraper: Option<Scraper>,
}

pub fn play(history: &History, judge: &mut Judge, folder: &Path) -> PathBuf {
    let (hardware, state_dir) = (Hardware::of(history), folder.join("state"));
    fs::create_dir(&state_dir).unwrap();
    judge.truth.clock.push(ClockReading { seconds: 0.0, tsc: hardware.tsc() });
    let mut player = Player {
        history,
        judge,
        hardware,
        recording: folder.join("recording"),
        state_dir,
        running: None,
        is_paused: false,
        wall_clock_step: 0.0,
        ids: BTreeMap::new(),
        last_sample: 0,
        last_mark: 0,
        seen_dies: BTreeSet::new(),
        reached_dies: BTreeSet::new(),
        seen_cpus: BTreeSet::new(),
        has_new_cache: false,
        scraper: Scraper::of(history),
    };
    for Step { load, wait, action } in &history.steps {
        let is_polled = history.configs().any(|config| config.backend != BackendChoice::Direct);
        player.hardware.run(*load, player.last_sample == player.now() && !is_polled);
        player.pass(*wait, *action == Action::StalledTick);
        player.act(action);
    }
    player.recording
}

impl Player<'_> {
    fn now(&self) -> Moment {
        self.judge.truth.now()
    }

    fn daemon(&mut self) -> &mut SteppedDaemon {
        &mut self.running.as_mut().unwrap().0
    }

    fn config(&self) -> Option<&Config> {
        self.running.as_ref().map(|(_, config)| config)
    }

    /// Lets time pass. Unless it `is_stalled`, the sampler gets the extra reads that it asks for.
    fn pass(&mut self, time: Duration, is_stalled: bool) {
        let mut left = time;
        if let Some((daemon, _)) = &mut self.running {
            // It asks for minutes, so the few seconds since its last read hardly count.
            while let Some(wait) = daemon.longest_wait().filter(|&wait| wait < left && !is_stalled) {
                let wait = Duration::from_secs(wait.as_secs().max(1));
                self.hardware.node.advance(wait);
                daemon.advance(wait);
                daemon.refresh();
                left -= wait;
            }
            daemon.advance(left);
        }
        let amounts = self.hardware.advance(left);
        let spell = Spell { amounts, seats: self.hardware.seats.clone(), config: self.config().cloned() };
        self.judge.excuses.note_spell(self.seen_dies.len() < self.history.spec.sockets as usize);
        let truth = &mut self.judge.truth;
        let seconds = truth.clock[truth.now()].seconds + time.as_secs_f64();
        truth.clock.push(ClockReading { seconds, tsc: self.hardware.tsc() });
        truth.spells.push(spell);
    }

    fn act(&mut self, action: &Action) {
        let (now, last_sample, last_mark) = (self.now(), self.last_sample, self.last_mark);
        match *action {
            Action::Start(ref config) => self.start(config),
            Action::Stop(ending) => self.stop(ending),
            Action::Tick => self.tick(),
            Action::LostTick => {
                self.daemon().lose_tick();
                self.ticked();
                self.judge.excuses.grant_until(Reach::Everything, last_sample, Until::Samples(1));
            }
            Action::StalledTick => {
                self.tick();
                self.judge.excuses.grant(Reach::Everything, Span { from: last_sample, to: now });
            }
            Action::Open(window, timing) => self.open(window, timing),
            Action::Close(window, timing) => self.close(window, timing),
            Action::Scrape => self.scrape(),
            Action::Pause => {
                self.daemon().pause().unwrap();
                self.sampled(Occasion::Mark);
                self.is_paused = true;
                self.judge.excuses.grant_until(Reach::Everything, now, Until::Samples(1));
            }
            Action::Resume => {
                self.daemon().resume().unwrap();
                self.is_paused = false;
                self.sampled(Occasion::Mark);
            }
            Action::Reload(ref config) => self.reload(config),
            Action::SelectSet(set) => {
                let before = self.daemon().status().samples;
                self.daemon().select_set(set).unwrap();
                if self.daemon().status().samples > before {
                    self.sampled(Occasion::Mark);
                }
            }
            Action::Offline(cpu) => self.hotplug(cpu, false),
            Action::Online(cpu) => self.hotplug(cpu, true),
            Action::Intrude(site, intrusion) => {
                self.hardware.intrude(site, intrusion);
                self.judge.excuses.grant_until(Reach::Site(site), last_mark, Until::Left(site));
            }
            Action::Leave(site, intrusion) => {
                self.hardware.leave(site, intrusion);
                self.judge
                    .excuses
                    .update(now, |it| Some(if it == Until::Left(site) { Until::Recovery } else { it }));
            }
            Action::Reset(site) => {
                self.hardware.reset(site);
                self.judge.excuses.grant_until(Reach::Site(site), last_mark, Until::Recovery);
            }
            Action::Crowd(counters) => {
                self.hardware.node.kernel().hold("cpu", counters);
                self.judge.excuses.grant_until(Reach::CoreCounters, last_mark, Until::Reboot);
                // A group that loses its counters takes with it the members that need none.
                self.judge.excuses.grant_until(Reach::Cpus, last_sample, Until::Samples(2));
            }
            Action::StepClock(seconds) => {
                self.daemon().step_wall_clock(seconds.into());
                self.wall_clock_step += f64::from(seconds);
            }
        }
    }

    fn sampled(&mut self, occasion: Occasion) {
        let now = self.now();
        self.last_sample = now;
        if self.is_paused {
            return;
        }
        self.note_online_dies();
        if occasion == Occasion::Mark {
            self.last_mark = now;
            self.judge.truth.marks.push(now);
        }
        let seconds = self.judge.truth.clock[now].seconds;
        self.judge.excuses.update(now, |until| until.after_sample(occasion, seconds));
    }

    fn note_online_dies(&mut self) {
        let shown = (0..)
            .zip(&self.hardware.seats)
            .filter(|(cpu, it)| it.online && self.judge.excuses.is_visible(*cpu));
        let online: BTreeSet<u32> = shown.clone().map(|(_, seat)| seat.socket).collect();
        let cpus: BTreeSet<u32> = shown.clone().map(|(cpu, _)| cpu).collect();
        let usable = shown.filter(|(cpu, _)| self.may_use(*cpu));
        let reached: BTreeSet<u32> = usable.map(|(_, seat)| seat.socket).collect();
        // A new die makes the daemon open its counters again, for the dies that are online then.
        let has_new_die = !online.is_subset(&self.seen_dies) || !reached.is_subset(&self.reached_dies);
        if std::mem::take(&mut self.has_new_cache) || has_new_die {
            (self.seen_dies, self.reached_dies) = (online, reached);
            self.seen_cpus.clear();
        }
        self.seen_cpus.extend(cpus);
    }

    fn may_use(&self, cpu: u32) -> bool {
        self.config().is_none_or(|config| !config.excluded.contains(cpu))
    }

    fn tick(&mut self) {
        self.daemon().tick();
        self.ticked();
    }

    fn ticked(&mut self) {
        self.sampled(Occasion::Tick);
        if self.config().is_some_and(|config| config.rotation == Rotation::OverTime) {
            let now = self.now();
            self.judge.excuses.note_turn(now);
        }
        if let Some(scraper) = &mut self.scraper {
            scraper.follow(&self.recording);
        }
    }

    fn hotplug(&mut self, cpu: u32, online: bool) {
        let die = self.hardware.seats[cpu as usize].socket;
        let is_direct = self.history.configs().all(|config| config.backend == BackendChoice::Direct);
        let mut others =
            (0..).zip(&self.hardware.seats).filter(|&(other, _)| other != cpu && self.may_use(other));
        let is_alone = !others.any(|(_, seat)| seat.socket == die && seat.online);
        let is_new_die =
            !self.seen_dies.contains(&die) || self.may_use(cpu) && !self.reached_dies.contains(&die);
        // A CPU that is back before the next sample has lost its controls unseen, as in a takeover.
        let since_sample = self.judge.truth.during(Span { from: self.last_sample, to: self.now() });
        let is_back_unseen = online && since_sample.iter().any(|spell| spell.seats[cpu as usize].online);

        self.hardware.set_online(cpu, online);
        let sharers = (0..).zip(&self.hardware.seats).filter(|(_, seat)| seat.socket == die && seat.online);
        let are_seen: Vec<bool> = sharers.map(|(cpu, _)| self.seen_cpus.contains(&cpu)).collect();
        let is_new_cache = self.history.spec.chip.is_amd()
            && self.config().is_some_and(|config| config.has(Event::SliceMisses))
            && !are_seen.is_empty()
            && !are_seen.contains(&true);
        self.has_new_cache |= is_new_cache;
        let until = if is_back_unseen { Until::Recovery } else { Until::Samples(1 + u32::from(online)) };
        let excuses = &mut self.judge.excuses;
        excuses.grant_until(
            Reach::Site(Site { domain: Domain::Cpu, die, index: cpu }),
            self.last_mark,
            until,
        );
        if online && self.history.spec.nmi_watchdog {
            // The watchdog takes a counter, which the sampler could not see while the CPU was offline.
            excuses.grant_until(Reach::Cycles { cpu }, self.last_mark, Until::Reboot);
        }
        if is_alone {
            excuses.grant_until(Reach::Uncore { die }, self.last_mark, Until::Recovery);
        } else if !is_direct {
            excuses.grant_until(Reach::Uncore { die }, self.last_sample, Until::Samples(2));
        }
        if is_new_die || is_new_cache {
            // Sampling starts afresh, to take in the die's boxes.
            excuses.grant_until(Reach::Everything, self.last_sample, Until::Samples(2));
        }
    }
}
