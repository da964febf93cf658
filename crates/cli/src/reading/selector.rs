//! The flags that pick a part of a recording.

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hwtally_model::{Sequence, Tsc};
use hwtally_query::{By, Error, Period, Selection, Selector};
use hwtally_store::Recording;

use super::scope::{PeriodArgs, ScopeArgs};
use crate::{failure::WrongCall, recording::readable::Readable};

#[derive(clap::Args)]
pub struct SelectorArgs {
    #[command(flatten)]
    recording: Readable,
    /// Take the files of this host, in a directory that holds several hosts'
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
    /// Take one window: by id, or the latest of a name
    #[arg(long, value_name = "NAME|ID", conflicts_with_all = ["samples", "from_tsc", "to_tsc"])]
    window: Option<String>,
    /// Take sample B minus sample A; a recording's first sample is 0
    #[arg(long, value_name = "A..B", value_parser = samples, conflicts_with_all = ["from_tsc", "to_tsc"])]
    samples: Option<(Sequence, Sequence)>,
    /// Start at this TSC value
    #[arg(long, value_name = "TSC")]
    from_tsc: Option<Tsc>,
    /// End at this TSC value
    #[arg(long, value_name = "TSC")]
    to_tsc: Option<Tsc>,
    #[command(flatten)]
    pub period: PeriodArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
}

fn samples(text: &str) -> Result<(Sequence, Sequence), &'static str> {
    let numbers = text.split_once("..").and_then(|(a, b)| a.trim().parse().ok().zip(b.trim().parse().ok()));
    numbers.filter(|(a, b)| a < b).ok_or("give two rising sample numbers, such as 19..51")
}

pub fn level() -> impl TypedValueParser<Value = By> {
    PossibleValuesParser::new(<By as strum::VariantNames>::VARIANTS).try_map(|name| name.parse::<By>())
}

fn hosts_of(recordings: &[Recording]) -> String {
    recordings.iter().map(|recording| recording.header().host.as_str()).collect::<Vec<_>>().join(", ")
}

impl SelectorArgs {
    /// The recordings of the chosen host, or of all, that have the chosen window.
    pub fn open_all(&self) -> anyhow::Result<Vec<Recording>> {
        let mut recordings = self.recording.open_each_host()?;
        if let Some(host) = &self.host {
            let hosts = hosts_of(&recordings);
            recordings.retain(|recording| recording.header().host == *host);
            anyhow::ensure!(
                !recordings.is_empty(),
                "{} has no files of {host}, only of {hosts}",
                self.recording
            );
        }
        if let Some(window) = self.window.clone().map(Selector::Window).filter(|_| recordings.len() > 1) {
            let lacks_it =
                |it: &Recording| matches!(Selection::of(it, &window), Err(Error::NoSuchWindow { .. }));
            let mut lacking: Vec<_> = recordings.extract_if(.., |recording| lacks_it(recording)).collect();
            // If none has it, any one can say so.
            recordings.extend(lacking.pop().filter(|_| recordings.is_empty()));
        }
        Ok(recordings)
    }

    /// The one recording that the flags pick. Counts of different hosts are never added.
    pub fn open(&self) -> anyhow::Result<Recording> {
        match <[Recording; 1]>::try_from(self.open_all()?) {
            Ok([only]) => Ok(only),
            Err(several) => anyhow::bail!(
                "{} holds {} separate recordings ({}); pick one with --host or --window, or name one file",
                self.recording,
                several.len(),
                hosts_of(&several)
            ),
        }
    }

    /// The part of `recording` that the flags pick, in the scope that they ask for.
    pub fn selection(&self, recording: &Recording) -> anyhow::Result<Selection> {
        let (mut selector, period) = (self.selector()?, self.period.period());
        if let Selector::Window(name) = &selector
            && period != Period::default()
        {
            let latest =
                recording.windows_named(name)?.into_iter().rfind(|it| period.contains(it.start.wall));
            selector = Selector::WindowId(
                latest.with_context(|| format!("no window named {name:?} began in that time"))?.id,
            );
        }
        Ok(Selection::of(recording, &selector)?.in_scope(recording, self.scope.choice())?)
    }

    pub fn selector(&self) -> anyhow::Result<Selector> {
        let period = Some(self.period.period()).filter(|period| *period != Period::default());
        Ok(match (&self.window, self.samples, self.from_tsc, self.to_tsc) {
            (Some(window), ..) => Selector::Window(window.clone()),
            (_, None, None, None) => period.map_or(Selector::All, Selector::Period),
            _ if period.is_some() => {
                Err(WrongCall("give --since and --until, or samples or TSC values, but not both".into()))?
            }
            (_, Some((from, to)), ..) => Selector::Samples(from, to),
            (.., Some(from), Some(to)) if from >= to => {
                Err(WrongCall("--to-tsc must be above --from-tsc".into()))?
            }
            (.., from, to) => Selector::Tsc { from, to },
        })
    }
}
