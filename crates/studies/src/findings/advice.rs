//! Whether to suggest a profile for a kind of finding that could not be judged.

use hwtally_events::{ArmCore, Model, Profile, Request, metrics, select_for};
use hwtally_model::{Backend, Header, Place, Unit};

use super::rules::Rule;

/// Whether recording with `profile` instead would let one of `rules` be tried on this node.
pub(super) fn would_judge<'a>(
    profile: &str,
    mut rules: impl Iterator<Item = &'a Rule>,
    header: &Header,
) -> bool {
    let mut of_cores = header.series.iter().filter(|series| series.unit == Unit::Core).peekable();
    let lacks_counters = of_cores.peek().is_some() && of_cores.all(|series| series.unavailable.is_some());
    if lacks_counters || Profile::includes(&header.profile, profile) {
        return false;
    }
    let Some(header) = with_events_of(profile, header) else { return true };
    let given = metrics::available(&header);
    let is_lacking = |name: &String| {
        metrics::BUILTIN.iter().any(|it| it.name == name) && given.iter().all(|(it, _)| it.name != *name)
    };
    rules.any(|rule| !rule.when.events().iter().chain(rule.stake.events()).any(is_lacking))
}

/// `header`, with a series for each event of a built-in profile. `None` if only the node could tell which those are:
/// the kernel names the events of a CPU that has no tables, and some of the default profile's.
fn with_events_of(profile: &str, header: &Header) -> Option<Header> {
    let has_tables = Model::identify(&header.cpu).is_some() || ArmCore::identify(&header.cpu).is_some();
    let is_known = has_tables && profile != "default" && Profile::builtin_names().contains(&profile);
    let request =
        Request { profile: Some(is_known.then(|| Profile::load(profile))?.ok()?), ..Request::default() };
    let selection = select_for(&request, &header.cpu, &header.topology, &[]).ok()?;
    let cpu = header.topology.cpus.first()?;
    let added = selection.events.iter().map(|wanted| match wanted.event.unit.is_per_cpu() {
        true => wanted.event.series(Place::cpu(cpu.id, Some(cpu.socket)), Backend::Perf),
        false => wanted.event.series(Place::socket(cpu.socket), Backend::Perf),
    });
    Some(header.with_series(header.series.iter().cloned().chain(added).collect()))
}
