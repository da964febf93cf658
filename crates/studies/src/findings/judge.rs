//! Tries the rules on each phase, and adds up what held.

use std::{borrow::Cow, sync::Arc};

use hwtally_model::{Header, Quality, Unit};
use hwtally_query::{Across, By, Digest, Metrics, Totals};

use super::{
    Assessment, Finding, Unjudged,
    phase::{Cores, Figure, Figures},
    rules::{Rule, Rules},
};
use crate::imbalance::Imbalance;

/// In less time than this, starting the program outweighs what it does.
const SHORTEST_RUN: f64 = 0.1;
/// A finding must cost this share of the run.
const LEAST_STAKE: f64 = 0.04;
/// The kernel's accounts move in hundredths of a second, so shorter stretches join the next.
const SHORTEST_PHASE: f64 = 0.1;

/// What one rule made of one phase.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Unknown,
    Cleared,
    /// With the share of the phase that it cost.
    Holds(f64),
}

impl Rule {
    fn try_on(&self, figures: &Figures) -> Outcome {
        match (figures.evaluate(&self.when), figures.evaluate(&self.stake)) {
            (Some((Ok(holds), _)), Some((Ok(stake), _))) if holds != 0.0 => {
                Outcome::Holds(stake.clamp(0.0, 1.0))
            }
            // What was not counted may hold the cause.
            (Some((Ok(0.0) | Err(_), quality)), Some(_)) if quality <= Quality::Estimated => Outcome::Cleared,
            _ => Outcome::Unknown,
        }
    }

    fn finding(&self, figures: &Figures, during: f64, at_stake: f64) -> Finding {
        let named = || self.when.events().iter().filter_map(|name| figures.find(name));
        let worst = named().max_by_key(|figure| figure.quality);
        Finding {
            kind: self.kind.clone(),
            summary: self.summary.clone(),
            evidence: named().filter_map(Figure::as_evidence).collect(),
            advice: self.advice.clone(),
            quality: worst.map_or(Quality::Ok, |figure| figure.quality),
            reason: worst.and_then(|figure| figure.reason.clone()),
            warning: self.warning,
            during,
            at_stake,
        }
    }
}

/// Neighbouring stretches, with their share of the run and what each rule made of them.
struct Phase<'a> {
    stretches: &'a [Totals],
    share: f64,
    outcomes: Vec<Outcome>,
}

impl Rules {
    /// Judges a run by its `stretches`, or as one phase if there are none.
    pub fn assess(&self, whole: &Totals, stretches: &[Totals]) -> Assessment {
        let stretches = if stretches.is_empty() { std::slice::from_ref(whole) } else { stretches };
        let seconds: f64 = stretches.iter().filter_map(Totals::seconds).sum();
        if seconds < SHORTEST_RUN {
            return Assessment::default();
        }
        let cores = Cores::of(whole.header());
        let mut planned: Option<(Arc<Header>, Metrics)> = None;
        let mut figures_of = |stretches: &[&Totals]| {
            let (Some((&first, later)), true) =
                (stretches.split_first(), stretches.is_sorted_by(|a, b| is_continued_by(a, b)))
            else {
                let sum = Digest::sum(stretches.iter().map(|it| Digest::of(it)), Across::Time);
                return Figures::new(sum.map_or(Vec::new(), |sum| sum.metrics()), cores);
            };
            let mut sum = Cow::Borrowed(first);
            later.iter().for_each(|later| sum.to_mut().append(later));
            planned.take_if(|(header, _)| !Arc::ptr_eq(header, sum.header()));
            let plan = || {
                (sum.header().clone(), Metrics::new(sum.header(), By::Node).named(|name| self.needs(name)))
            };
            let rows = planned.get_or_insert_with(plan).1.evaluate(&*sum);
            Figures::new(rows, cores)
        };
        let phase = |(stretches, length): (_, f64)| {
            let figures = figures_of(&Vec::from_iter(stretches));
            Phase { stretches, share: length / seconds, outcomes: self.try_on(&figures) }
        };
        let phases: Vec<Phase> = joined(stretches).into_iter().map(phase).collect();

        let mut assessment = Assessment::default();
        for kind in self.kinds() {
            let own = || (0..self.rules.len()).filter(|&at| self.rules[at].kind == kind);
            let stake = |phase: &Phase, at: usize| {
                if let Outcome::Holds(stake) = phase.outcomes[at] { Some(stake * phase.share) } else { None }
            };
            // The first of a kind's rules that holds in a phase speaks for it.
            let held = || {
                phases.iter().filter_map(|phase| own().find_map(|at| Some((phase, at, stake(phase, at)?))))
            };
            let (during, at_stake) = held()
                .fold((0.0, 0.0), |(during, sum), (phase, _, stake)| (during + phase.share, sum + stake));
            let known = phases.iter().filter(|phase| own().any(|at| phase.outcomes[at] != Outcome::Unknown));
            if let Some((_, at, _)) =
                held().max_by(|a, b| a.2.total_cmp(&b.2)).filter(|_| at_stake >= LEAST_STAKE)
            {
                let stretches = held().filter(|it| it.1 == at).flat_map(|(phase, ..)| phase.stretches);
                let figures = figures_of(&Vec::from_iter(stretches));
                assessment.findings.push(self.rules[at].finding(
                    &figures,
                    f64::min(during, 1.0),
                    f64::min(at_stake, 1.0),
                ));
            } else if known.map(|phase| phase.share).sum::<f64>() < 0.5 {
                let profile = own().find_map(|at| self.rules[at].profile.as_deref());
                let is_missed = profile.is_some() || own().any(|at| self.rules[at].is_added);
                let profile = profile.filter(|profile| would_help(profile, whole.header())).map(String::from);
                assessment.unjudged.extend(is_missed.then(|| Unjudged { kind: kind.into(), profile }));
                continue;
            }
            assessment.judged += 1;
        }
        assessment.rank();
        assessment
    }

    /// Tries the rules that name `imbalance`, which only the whole of a run has.
    pub(crate) fn add_imbalance(&self, assessment: &mut Assessment, spreads: &[Imbalance]) {
        let Some(worst) =
            spreads.iter().max_by(|a, b| a.value.total_cmp(&b.value)).filter(|_| assessment.judged > 0)
        else {
            return;
        };
        let reason = (worst.quality != Quality::Ok)
            .then(|| format!("{} is not exact on all {}", worst.metric, worst.over));
        let figure = Figure {
            name: "imbalance".into(),
            value: Some(worst.value),
            units: String::new(),
            quality: worst.quality,
            reason,
        };
        let figures = Figures(vec![figure]);
        for rule in self.rules.iter().filter(|rule| !rule.when.events().is_empty()) {
            if let Outcome::Holds(stake) = rule.try_on(&figures) {
                let summary = format!("{}, by the {} of the {}", rule.summary, worst.metric, worst.over);
                assessment.findings.push(Finding { summary, ..rule.finding(&figures, 1.0, stake) });
            }
        }
        assessment.rank();
    }

    fn needs(&self, metric: &str) -> bool {
        let named =
            self.rules.iter().flat_map(|rule| [&rule.when, &rule.stake]).flat_map(|formula| formula.events());
        named.map(|name| &name[..]).chain(Figures::BUSY).any(|name| name.eq_ignore_ascii_case(metric))
    }

    fn kinds(&self) -> Vec<&str> {
        let is_first =
            |&(at, rule): &(usize, &Rule)| self.rules[..at].iter().all(|earlier| earlier.kind != rule.kind);
        self.rules.iter().enumerate().filter(is_first).map(|(_, rule)| rule.kind.as_str()).collect()
    }

    fn try_on(&self, figures: &Figures) -> Vec<Outcome> {
        let outcomes: Vec<Outcome> = self.rules.iter().map(|rule| rule.try_on(figures)).collect();
        let each = || self.rules.iter().zip(outcomes.iter().copied());
        let holds = |kind: &String| {
            each().any(|(rule, outcome)| rule.kind == *kind && matches!(outcome, Outcome::Holds(_)))
        };
        each()
            .map(|(rule, outcome)| if rule.unless.iter().any(holds) { Outcome::Cleared } else { outcome })
            .collect()
    }
}

/// Whether both can be added up series by series. Only between neighbours do the doubts of edges cancel out.
fn is_continued_by(earlier: &Totals, later: &Totals) -> bool {
    Arc::ptr_eq(earlier.header(), later.header())
        && earlier.extent().map(|it| it.1) == later.extent().map(|it| it.0)
}

/// Runs of stretches that are long enough to judge, each with its seconds.
fn joined(stretches: &[Totals]) -> Vec<(&[Totals], f64)> {
    let mut ranges: Vec<(std::ops::Range<usize>, f64)> = Vec::new();
    let mut left: f64 = stretches.iter().filter_map(Totals::seconds).sum();
    for (at, seconds) in stretches.iter().map(|it| it.seconds().unwrap_or(0.0)).enumerate() {
        match ranges.last_mut().filter(|(_, length)| length.min(left) < SHORTEST_PHASE) {
            Some((range, length)) => (range.end, *length) = (at + 1, *length + seconds),
            None => ranges.push((at..at + 1, seconds)),
        }
        left -= seconds;
    }
    ranges.into_iter().map(|(range, seconds)| (&stretches[range], seconds)).collect()
}

/// Whether `profile` asks for anything that this recording did not, on a node that has counters.
fn would_help(profile: &str, header: &Header) -> bool {
    let mut of_cores = header.series.iter().filter(|series| series.unit == Unit::Core).peekable();
    let lacks_counters = of_cores.peek().is_some() && of_cores.all(|series| series.unavailable.is_some());
    let tried = hwtally_events::Profile::includes(&header.profile, profile);
    !lacks_counters && !tried
}
