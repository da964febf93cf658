//! Tries the rules on each phase, and adds up what held.

use hwtally_model::Quality;
use hwtally_query::Totals;

use super::{
    Assessment, Finding, Unjudged,
    advice::would_judge,
    phase::{Figure, Figures},
    rules::{Rule, Rules},
    span::{FigurePlan, Span},
};
use crate::imbalance::Imbalance;

/// A finding must cost this share of the run.
const LEAST_STAKE: f64 = 0.04;
/// The kernel's accounts move in hundredths of a second, so shorter stretches join the next. A shorter run is
/// not judged, since starting the program outweighs what it does.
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

/// What one rule has made of the phases so far.
#[derive(Default)]
struct RuleRecord {
    /// The phases in which it spoke for its kind, and the seconds that it cost in them.
    held: Span,
    cost: f64,
    /// The most that it cost in one phase.
    worst_cost: f64,
}

/// Judges a run as its stretches come.
pub(super) struct Judge<'a> {
    rules: &'a Rules,
    plan: FigurePlan,
    /// The last phase, which is not judged yet because it may have to take in a short end.
    last: Option<Span>,
    /// Stretches that are still too short for a phase.
    open: Span,
    /// One for each rule.
    records: Vec<RuleRecord>,
    /// Each kind, and for how many seconds its counts were there.
    known: Vec<(&'a str, f64)>,
    seconds: f64,
    has_stretches: bool,
}

impl<'a> Judge<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Judge {
            rules,
            plan: FigurePlan::default(),
            last: None,
            open: Span::default(),
            records: rules.rules.iter().map(|_| RuleRecord::default()).collect(),
            known: rules.kinds().into_iter().map(|kind| (kind, 0.0)).collect(),
            seconds: 0.0,
            has_stretches: false,
        }
    }

    pub fn add(&mut self, stretch: Totals) {
        self.has_stretches = true;
        self.open.push(stretch);
        if self.open.seconds >= SHORTEST_PHASE
            && let Some(phase) = self.last.replace(std::mem::take(&mut self.open))
        {
            self.judge(&phase);
        }
    }

    fn judge(&mut self, phase: &Span) {
        let outcomes = self.rules.try_on(&self.plan.figures(phase, self.rules));
        self.seconds += phase.seconds;
        for (kind, known) in &mut self.known {
            let own = || self.rules.of_kind(kind).map(|at| (at, outcomes[at]));
            if own().any(|(_, outcome)| outcome != Outcome::Unknown) {
                *known += phase.seconds;
            }
            // The first of a kind's rules that holds in a phase speaks for it.
            if let Some((at, Outcome::Holds(stake))) = own().find(|it| matches!(it.1, Outcome::Holds(_))) {
                let (record, cost) = (&mut self.records[at], stake * phase.seconds);
                record.held.extend(phase);
                (record.cost, record.worst_cost) = (record.cost + cost, record.worst_cost.max(cost));
            }
        }
    }

    /// A run that had no stretches is judged as one phase.
    pub fn finish(mut self, whole: &Totals) -> Assessment {
        let mut assessment = Assessment::default();
        if !self.has_stretches {
            self.add(whole.clone());
        }
        let Some(mut last) = self.last.take() else { return assessment };
        last.extend(&self.open);
        self.judge(&last);
        let Judge { rules, mut plan, records, known, seconds, .. } = self;
        for (kind, known) in known {
            let own = || rules.of_kind(kind).map(|at| (&rules.rules[at], &records[at]));
            let share =
                |of: fn(&RuleRecord) -> f64| (own().map(|it| of(it.1)).sum::<f64>() / seconds).min(1.0);
            let (during, at_stake) = (share(|it| it.held.seconds), share(|it| it.cost));
            let worst = own().max_by(|a, b| a.1.worst_cost.total_cmp(&b.1.worst_cost));
            if let Some((rule, record)) = worst.filter(|_| at_stake >= LEAST_STAKE) {
                assessment.findings.push(rule.finding(&plan.figures(&record.held, rules), during, at_stake));
            } else if known < 0.5 * seconds {
                let profile = own().find_map(|(rule, _)| rule.profile.as_deref());
                let is_missed = profile.is_some() || own().any(|(rule, _)| rule.is_added);
                let profile = profile
                    .filter(|profile| would_judge(profile, own().map(|it| it.0), whole.header()))
                    .map(String::from);
                assessment.unjudged.extend(is_missed.then(|| Unjudged { kind: kind.into(), profile }));
                continue;
            }
            assessment.judged += 1;
        }
        assessment.rank();
        assessment
    }
}

impl Rules {
    /// Judges a run by its `stretches`, or as one phase if there are none.
    pub fn assess(&self, whole: &Totals, stretches: impl IntoIterator<Item = Totals>) -> Assessment {
        let mut judge = Judge::new(self);
        stretches.into_iter().for_each(|stretch| judge.add(stretch));
        judge.finish(whole)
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

    pub(super) fn needs(&self, metric: &str) -> bool {
        let named =
            self.rules.iter().flat_map(|rule| [&rule.when, &rule.stake]).flat_map(|formula| formula.events());
        named.map(|name| &name[..]).chain(Figures::BUSY).any(|name| name.eq_ignore_ascii_case(metric))
    }

    /// The positions of the rules of one kind.
    fn of_kind(&self, kind: &str) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(move |&at| self.rules[at].kind == kind)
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
