//! Which numbers a fault may have touched. All others must be `ok`, so marking everything cannot pass.

use hwtally_model::Quality;
use hwtally_sampler::{BackendChoice, Rotation};

use crate::{
    events::{Domain, Event},
    history::{Config, Site},
    truth::{Moment, Span, Spell, Truth},
};

/// The counts that a fault can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Everything,
    Site(Site),
    /// The boxes and meters of one die.
    Uncore {
        die: u32,
    },
    /// Every event that takes a counter of any CPU.
    CoreCounters,
    /// The cycle counter of one CPU.
    Cycles {
        cpu: u32,
    },
    /// Every event of any CPU.
    Cpus,
}

impl Reach {
    fn includes(self, event: Event, site: Site) -> bool {
        match self {
            Reach::Everything => true,
            Reach::Site(touched) => touched == site,
            Reach::Uncore { die } => site.die == die && is_uncore(event),
            Reach::Cycles { cpu } => event == Event::Cycles && site.index == cpu,
            Reach::Cpus => site.domain == Domain::Cpu,
            Reach::CoreCounters => event.takes_core_counter(),
        }
    }
}

fn is_uncore(event: Event) -> bool {
    matches!(event.domain(), Domain::Slice | Domain::Channel | Domain::Die)
}

/// What must happen before the counts that a fault reached are sound again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// So many more samples are taken, outside a pause.
    Samples(u32),
    /// A mark finds that counters were lost, and a later one takes them back.
    Recovery,
    /// A mark is made after this time of the history, in seconds.
    Retry(f64),
    /// The intruder has left this site.
    Left(Site),
    Reboot,
}

/// Why a sample is taken. A mark re-reads every control, and a tick only a few.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Tick,
    Mark,
}

impl Until {
    /// The manual says how often hwtally tries to take a lost counter back.
    const RETRY_SECONDS: f64 = 4.0;

    /// What is still to happen after a sample at this time, if anything is.
    pub fn after_sample(self, occasion: Occasion, seconds: f64) -> Option<Until> {
        Some(match (self, occasion) {
            (Until::Samples(1), _) => return None,
            (Until::Samples(left), _) => Until::Samples(left - 1),
            (Until::Recovery, Occasion::Mark) => Until::Retry(seconds + Until::RETRY_SECONDS),
            (Until::Retry(due), Occasion::Mark) if seconds > due => Until::Samples(1),
            _ => self,
        })
    }
}

/// Allows any quality for what one fault can reach, while it lasts.
#[derive(Debug)]
struct Excuse {
    reach: Reach,
    span: Span,
    /// `None` once the end of the span is known.
    until: Option<Until>,
}

#[derive(Default)]
pub struct Excuses {
    excuses: Vec<Excuse>,
    /// How many CPUs a container shows.
    pub visible_cpus: Option<u32>,
    /// For each spell, whether some die had shown no CPU since the start.
    unseen_die: Vec<bool>,
    /// When event sets that rotate over time were changed.
    turns: Vec<Moment>,
}

impl Excuses {
    pub fn new(visible_cpus: Option<u32>) -> Excuses {
        Excuses { visible_cpus, ..Excuses::default() }
    }

    pub fn grant(&mut self, reach: Reach, span: Span) {
        self.excuses.push(Excuse { reach, span, until: None });
    }

    pub fn grant_until(&mut self, reach: Reach, from: Moment, until: Until) {
        self.excuses.push(Excuse { reach, span: Span { from, to: Moment::MAX }, until: Some(until) });
    }

    /// Moves on each excuse that has no end yet. Where `next` gives `None`, it ends now.
    pub fn update(&mut self, now: Moment, next: impl Fn(Until) -> Option<Until>) {
        for excuse in &mut self.excuses {
            if let Some(until) = excuse.until {
                excuse.until = next(until);
                excuse.span.to = if excuse.until.is_none() { now } else { Moment::MAX };
            }
        }
    }

    pub fn note_spell(&mut self, has_unseen_die: bool) {
        self.unseen_die.push(has_unseen_die);
    }

    pub fn has_hidden_cpus(&self) -> bool {
        self.visible_cpus.is_some()
    }

    pub fn is_visible(&self, cpu: u32) -> bool {
        self.visible_cpus.is_none_or(|visible| cpu < visible)
    }

    /// Whether a fault may have touched all that was recorded about the span, its marks included.
    pub fn cover_everything(&self, span: Span) -> bool {
        let touches = |it: &Excuse| it.span.from <= span.to && span.from <= it.span.to;
        self.excuses.iter().any(|excuse| excuse.reach == Reach::Everything && touches(excuse))
    }

    /// Whether the kernel may have multiplexed some events, whose counts are then scaled up.
    pub fn may_scale_up(&self) -> bool {
        self.excuses.iter().any(|excuse| excuse.reach == Reach::CoreCounters)
    }

    /// The worst quality that the sum of `event` over `sites` may have. The span runs from sample to sample.
    pub fn worst(&self, truth: &Truth, event: Event, sites: &[Site], span: Span) -> Quality {
        let reached = |excuse: &Excuse| {
            overlap(excuse.span, span) && sites.iter().any(|&site| excuse.reach.includes(event, site))
        };
        // The kernel does not say in which package a die without CPUs lies, so any sum of dies may lack it.
        let may_lack_a_die = is_uncore(event)
            && sites.iter().any(|site| site.die != sites[0].die)
            && self.unseen_die[span.from..span.to].contains(&true);
        let is_out_of_reach = |spell: &Spell| {
            spell.config.as_ref().is_none_or(|config| {
                !config.has(event)
                    || sites.iter().any(|&site| self.cannot_count(truth, spell, config, event, site))
            })
        };
        if span.from == span.to
            || may_lack_a_die
            || sites.iter().all(|&site| truth.was_offline(site, span))
            || self.excuses.iter().any(reached)
            || truth.during(span).iter().any(is_out_of_reach)
        {
            return Quality::Invalid;
        }
        let rotates = |spell: &Spell| spell.config.as_ref().is_some_and(|it| it.rotation != Rotation::Off);
        if !event.takes_core_counter() || !truth.during(span).iter().any(rotates) {
            return Quality::Ok;
        }
        // There are at most three sets, and each needs a turn.
        if self.turns.iter().filter(|&&turn| span.from < turn && turn <= span.to).count() >= 3 {
            Quality::Estimated
        } else {
            Quality::Invalid
        }
    }

    /// Whether the state of the node keeps a site from being counted exactly.
    fn cannot_count(&self, truth: &Truth, spell: &Spell, config: &Config, event: Event, site: Site) -> bool {
        let may_use = |cpu: u32| self.is_visible(cpu) && !config.excluded.contains(cpu);
        let of_die = || (0..).zip(&spell.seats).filter(|(_, seat)| seat.socket == site.die);
        let is_direct = config.backend == BackendChoice::Direct;
        match site.domain {
            Domain::Node => false,
            Domain::Cpu => !may_use(site.index),
            Domain::Channel if truth.spec.hidden_channels.contains(&(site.die, site.index)) => true,
            // Another thread polls hwmon.
            _ if event == Event::Temperature && config.backend == BackendChoice::Perf => true,
            // The kernel picks the CPU that serves a box. A box that was left out stays so when that CPU goes.
            _ if !is_direct && of_die().any(|(cpu, _)| !may_use(cpu)) => true,
            _ => !of_die().any(|(cpu, seat)| seat.online && may_use(cpu)),
        }
    }

    pub fn note_turn(&mut self, now: Moment) {
        self.turns.push(now);
    }
}

/// A fault that takes no time, such as a reload, also touches the spans that begin or end at it.
fn overlap(fault: Span, span: Span) -> bool {
    if fault.from == fault.to {
        span.from <= fault.from && fault.to <= span.to
    } else {
        fault.from < span.to && span.from < fault.to
    }
}
