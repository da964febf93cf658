//! Drops the branches that a node never takes, so that their events need no counters.

use super::{Formula, Step, Term};

impl Term {
    pub(super) fn event(&mut self) -> Option<&mut usize> {
        match self {
            Term::Sum(at) | Term::Mean(at) | Term::Peak(at) | Term::Instances(at) | Term::Sockets(at) => {
                Some(at)
            }
            _ => None,
        }
    }
}

impl Formula {
    /// The same formula for a node with so many threads to a core, if that is known.
    pub(crate) fn given_threads(self, threads_per_core: Option<f64>) -> Formula {
        let mut steps = Vec::new();
        // Where the steps of each value on the stack begin.
        let mut starts = Vec::new();
        for step in self.steps {
            match (step, &starts[..]) {
                (Step::Apply(operator), &[.., left, _]) => {
                    starts.pop();
                    if let [Step::Number(a), Step::Number(b)] = steps[left..]
                        && let Ok(value) = operator.apply(a, b)
                        && !(a.is_nan() || b.is_nan())
                    {
                        steps.splice(left.., [Step::Number(value)]);
                    } else {
                        steps.push(step);
                    }
                }
                (Step::Choose, &[.., then, condition, otherwise]) => {
                    starts.truncate(starts.len() - 2);
                    match steps[condition..otherwise] {
                        [Step::Number(0.0)] => drop(steps.drain(then..otherwise)),
                        [Step::Number(value)] if value.is_finite() => steps.truncate(condition),
                        _ => steps.push(step),
                    }
                }
                _ => {
                    starts.push(steps.len());
                    let known = threads_per_core.filter(|_| step == Step::Load(Term::ThreadsPerCore));
                    steps.push(known.map_or(step, Step::Number));
                }
            }
        }
        Formula::with_used_events(steps, &self.events)
    }

    pub(super) fn with_used_events(mut steps: Vec<Step>, all: &[String]) -> Formula {
        let (mut events, mut positions) = (Vec::new(), vec![None; all.len()]);
        for step in &mut steps {
            if let Step::Load(term) = step
                && let Some(at) = term.event()
            {
                *at = *positions[*at].get_or_insert_with(|| {
                    events.push(all[*at].clone());
                    events.len() - 1
                });
            }
        }
        Formula { steps, events }
    }
}
