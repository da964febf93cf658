//! Profiles: named lists of events and metrics, in TOML.

use std::{collections::BTreeMap, ops::Range, path::Path, sync::OnceLock};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use hwtally_model::Bounds;
use serde::Deserialize;
use toml::Spanned;

use crate::{
    Error, Formula,
    error::{did_you_mean, excerpt, shortened},
    formula::substitute,
    metrics::Builtin,
    read_text,
};

/// How deep a profile's metrics may be made of each other.
const MAX_DEPTH: usize = 16;
const MAX_BYTES: u64 = 1 << 20;
/// How much of a line a message quotes on each side of a fault.
const QUOTED_BYTES: usize = 100;

macro_rules! builtin {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../config/profiles/", $name, ".toml")))),*]
    };
}

const BUILTIN: [(&str, &str); 9] =
    builtin!["default", "basic", "snoop-filter", "memory", "flops", "stalls", "topdown", "energy", "ppc"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Contents {
    description: String,
    /// Each is one or more lists of events between bars, of which a CPU takes the first that it has.
    pub events: Vec<Spanned<String>>,
    pub optional: Vec<Spanned<String>>,
    include: Vec<Spanned<String>>,
    pub metrics: BTreeMap<Spanned<String>, OwnMetric>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnMetric {
    pub formula: Spanned<String>,
    #[serde(default)]
    pub units: String,
    /// The least and the most that it can be.
    range: Option<Spanned<[f64; 2]>>,
}

impl OwnMetric {
    pub fn bounds(&self) -> Bounds {
        let end =
            |at: usize| self.range.as_ref().map(|range| range.get_ref()[at]).filter(|end| end.is_finite());
        Bounds { least: end(0), most: end(1) }
    }
}

/// A profile whose syntax is sound. Its events are looked up once the CPU is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The built-in name, or the path of the file.
    name: String,
    text: String,
    pub(crate) contents: Contents,
    pub(crate) included: Vec<Profile>,
}

impl Profile {
    pub fn builtin_names() -> Vec<&'static str> {
        BUILTIN.map(|(name, _)| name).into()
    }

    /// Whether `name` is `other`, or a built-in profile that includes it.
    pub fn includes(name: &str, other: &str) -> bool {
        let mut included = Profile::builtin(name).into_iter().flat_map(|it| &it.included);
        name == other || included.any(|it| Profile::includes(&it.name, other))
    }

    /// A built-in profile, or else the file at that path.
    pub fn load(name_or_path: &str) -> Result<Profile, Error> {
        if let Some(builtin) = Profile::builtin(name_or_path) {
            return Ok(builtin.clone());
        }
        if !name_or_path.contains(['/', '.']) && !Path::new(name_or_path).exists() {
            return Err(Error::Wrong(no_such_profile(name_or_path)));
        }
        Profile::parse(name_or_path, read_text(Path::new(name_or_path), MAX_BYTES)?)
    }

    fn builtin(name: &str) -> Option<&'static Profile> {
        static PARSED: [OnceLock<Profile>; BUILTIN.len()] = [const { OnceLock::new() }; _];
        let at = BUILTIN.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?;
        let parse = || Profile::parse(BUILTIN[at].0, BUILTIN[at].1.into());
        Some(PARSED[at].get_or_init(|| parse().expect("tests read each built-in profile")))
    }

    /// A profile from its text. `name` stands for it in messages and recordings.
    pub fn parse(name: &str, text: String) -> Result<Profile, Error> {
        let mut profile =
            Profile { name: name.into(), text, contents: Contents::default(), included: Vec::new() };
        profile.contents = toml::from_str(&profile.text)
            .map_err(|error| profile.error_at(error.span().unwrap_or_default(), error.message()))?;
        for name in &profile.contents.include {
            let unknown = || profile.error_at(name.span(), &no_such_profile(name.get_ref()));
            let included = Profile::builtin(name.get_ref()).ok_or_else(unknown)?;
            if !profile.included.contains(included) {
                profile.included.push(included.clone());
            }
        }
        for (name, metric) in &profile.contents.metrics {
            if Builtin::named(name.get_ref()).is_some_and(|metric| !metric.may_be_redefined()) {
                return Err(profile.error_at(name.span(), "a built-in metric has this name; choose another"));
            }
            if let Some(range) = metric.range.as_ref().filter(|range| !range.get_ref().is_sorted()) {
                return Err(
                    profile.error_at(range.span(), "write the range as [LEAST, MOST], such as [0, 1]")
                );
            }
            let fault = |cause: &str| profile.error_at(metric.formula.span(), cause);
            let formula =
                Formula::parse(metric.formula.get_ref()).map_err(|error| fault(&error.to_string()))?;
            if formula.events().is_empty() {
                return Err(fault("a formula must name at least one event"));
            }
        }
        Ok(profile)
    }

    /// The default profile, with level 1 of top-down where that takes no programmable counter. A daemon leaves
    /// the one counter of slots to the node's jobs, but a single run has no one to leave it to.
    pub fn default_for_one_run() -> Result<Profile, Error> {
        let mut profile = Profile::load("default")?;
        let level_1 = ["RETIRING", "BAD_SPECULATION", "FRONTEND_BOUND", "BACKEND_BOUND"];
        let events = level_1.map(|part| format!("PERF_METRICS.{part}")).join(", ");
        profile.contents.optional.push(Spanned::new(0..0, events));
        Ok(profile)
    }

    /// The formula of `metric`, with those of the profile's other metrics in the place of their names.
    pub(crate) fn spelt_out(
        &self,
        metric: &OwnMetric,
        is_event: impl Fn(&str) -> bool,
    ) -> Result<String, Error> {
        let fault = |cause: &str| self.error_at(metric.formula.span(), cause);
        let part = |name: &str| {
            let (_, part) =
                self.contents.metrics.iter().find(|(own, _)| own.get_ref().eq_ignore_ascii_case(name))?;
            (!is_event(name)).then(|| format!("({})", part.formula.get_ref()))
        };
        let mut text = metric.formula.get_ref().clone();
        for _ in 0..MAX_DEPTH {
            let longer = substitute(&text, part).map_err(|error| fault(&error.to_string()))?;
            if std::mem::replace(&mut text, longer) == text {
                return Ok(text);
            }
        }
        Err(fault(&format!("this metric is made of itself, or of others more than {MAX_DEPTH} deep")))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> &str {
        &self.contents.description
    }

    /// `message`, above the line of the profile to which it applies.
    pub(crate) fn error_at(&self, span: Range<usize>, message: &str) -> Error {
        let start = self.text.floor_char_boundary(span.start);
        let before = &self.text[..start];
        let line_start = before.rfind('\n').map_or(0, |end| end + 1);
        let line_end = self.text[start..].find('\n').map_or(self.text.len(), |length| start + length);
        // A line may be as long as the file, so only the part around the fault is quoted.
        let from = self.text.floor_char_boundary(start.saturating_sub(QUOTED_BYTES)).max(line_start);
        let to = self.text.floor_char_boundary(start + QUOTED_BYTES).min(line_end);
        let fault = start - from..self.text.floor_char_boundary(span.end).clamp(start, to) - from;
        let line = Snippet::source(&self.text[from..to]).line_start(before.matches('\n').count() + 1);
        let line = line.path(&self.name).annotation(AnnotationKind::Primary.span(fault));
        let title = Level::ERROR.no_name().primary_title(shortened(message, 600));
        Error::File(Renderer::plain().render(&[title.element(line)]))
    }
}

fn no_such_profile(name: &str) -> String {
    let (names, hint) = (Profile::builtin_names().join(", "), did_you_mean(name, Profile::builtin_names()));
    format!("there is no profile {}; the built-in ones are {names}{hint}", excerpt(name))
}
