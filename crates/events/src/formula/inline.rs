//! Puts one formula in the place of a name in another, so that a metric can use a metric.

use super::{Formula, Step, Term};

impl Formula {
    /// The same, with each name for which `part` has a formula replaced by that. A name inside a function of
    /// events, such as `mean`, stays.
    pub(crate) fn inline<'a>(&self, part: impl Fn(&str) -> Option<&'a Formula>) -> Formula {
        let (mut steps, mut events) = (Vec::new(), self.events.clone());
        for &step in &self.steps {
            let Some(part) =
                (if let Step::Load(Term::Sum(at)) = step { part(&self.events[at]) } else { None })
            else {
                steps.push(step);
                continue;
            };
            for mut step in part.steps.iter().copied() {
                if let Step::Load(term) = &mut step
                    && let Some(at) = term.event()
                {
                    let name = &part.events[*at];
                    *at = events.iter().position(|it| it.eq_ignore_ascii_case(name)).unwrap_or_else(|| {
                        events.push(name.clone());
                        events.len() - 1
                    });
                }
                steps.push(step);
            }
        }
        Formula::with_used_events(steps, &events)
    }

    /// Whether it is made of names, numbers and operators alone.
    pub fn is_plain(&self) -> bool {
        self.steps.iter().all(|step| !matches!(step, Step::Load(term) if !matches!(term, Term::Sum(_))))
    }

    /// The same with `seconds` as a name like any other, if it is then plain.
    pub fn with_seconds_named(mut self) -> Option<Formula> {
        let named = Step::Load(Term::Sum(self.events.len()));
        self.steps
            .iter_mut()
            .filter(|step| **step == Step::Load(Term::Seconds))
            .for_each(|step| *step = named);
        self.events.push("seconds".into());
        Some(Formula::with_used_events(self.steps, &self.events)).filter(Formula::is_plain)
    }

    pub(crate) fn uses(&self, term: Term) -> bool {
        self.steps.contains(&Step::Load(term))
    }
}
