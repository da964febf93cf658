//! Perf and the direct back end give the same series and the same counts.

use std::{collections::BTreeMap, time::Duration};

use hwtally_events::{Profile, Request};
use hwtally_model::{Backend, Dimension, EventId, Flag, Kind, Place, Sample, Sequence, Unit};
use hwtally_sampler::{BackendChoice, Occasion, Sampler, Settings};
use hwtally_sim::{Chip, Node, Numbering, Spec};

use crate::rig::small;

type Key = (Unit, String, EventId, Place, Dimension);

/// What each series of `backend` counted in five seconds, in its units.
fn counts(spec: Spec, profile: &str, choice: BackendChoice, backend: Backend) -> BTreeMap<Key, f64> {
    let sim = Node::new(spec);
    let request = Request { profile: Some(Profile::load(profile).unwrap()), ..Request::default() };
    let settings = Settings { request, backend: choice, ..Settings::default() };
    let mut sampler = Sampler::open(sim.clone(), &settings).unwrap();
    let series = sampler.header().series;
    let [first, last] = [0, 1].map(Sequence).map(|sequence| {
        sim.advance(Duration::from_secs(5));
        let mut sample = Sample { sequence, ..Sample::zeroed(series.len()) };
        sampler.sample(&mut sample, Occasion::Mark);
        sample
    });
    let counted = series.into_iter().enumerate().filter(|(_, series)| {
        series.backend == backend && series.kind == Kind::Counter && series.unavailable.is_none()
    });
    let entry = |(at, series): (usize, hwtally_model::Series)| {
        assert_eq!(last.flags[at], Flag::OK, "{profile}: {series:?}");
        let value = last.values[at].wrapping_sub(first.values[at]) as f64 * series.scale;
        ((series.unit, series.label, series.event, series.place, series.quantity.dimension), value)
    };
    counted.map(entry).collect()
}

/// What Linux 6.12 has no perf event for.
fn kernel_lacks(chip: Chip, (unit, event, ..): &Key) -> bool {
    event == "PKG_THROTTLED"
        || (chip, *unit) == (Chip::GraniteRapids, Unit::Rapl)
        || *unit == Unit::Ubox && chip >= Chip::SapphireRapids
}

#[test]
fn on_every_model_under_every_profile() {
    let two_dies = Spec { sockets: 4, dies_per_package: 2, ..small(Chip::CascadeLake) };
    for spec in Chip::all().filter(|&chip| chip != Chip::Unknown).map(small).chain([two_dies]) {
        for profile in Profile::builtin_names() {
            let (chip, spec) = (spec.chip, Spec { numbering: Numbering::Interleaved, ..spec.clone() });
            let mut direct = counts(spec.clone(), profile, BackendChoice::Direct, Backend::Direct);
            let mut perf = counts(spec, profile, BackendChoice::Perf, Backend::Perf);
            direct.retain(|key, _| !kernel_lacks(chip, key));
            perf.retain(|key, _| key.0 != Unit::Software);
            let unmatched: Vec<_> = direct
                .keys()
                .chain(perf.keys())
                .filter(|key| direct.contains_key(key) != perf.contains_key(key))
                .collect();
            assert!(unmatched.is_empty() && !direct.is_empty(), "{chip:?} {profile}: {unmatched:?}");
            for (key, &value) in &direct {
                // Top-down shares come in steps of 1/255, which the scripted kernel does not imitate.
                let slots =
                    || direct.iter().find(|(it, _)| it.1 == "TOPDOWN.SLOTS" && it.3 == key.3).unwrap().1;
                let slack = if key.1.starts_with("PERF_METRICS") { slots() / 510.0 } else { 0.0 };
                assert!(
                    (perf[key] - value).abs() <= slack,
                    "{chip:?} {profile} {key:?}: {} by perf, {value} directly",
                    perf[key]
                );
            }
        }
    }
}
