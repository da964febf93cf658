//! Built-in profiles on every model, and users' own.

use std::{collections::BTreeSet, fs};

use hwtally_events::{Encoding, Error, Model, Profile, Request, Selection, metrics, parse_number, select};
use hwtally_model::{Bounds, Unit};
use hwtally_testkit::{need, tier};

use crate::{
    assert_mentions, capacity, catalog, cpu,
    metrics::{binding, header, value},
    programmable, unknown_cpu,
};

fn request(profile: &str) -> Result<Request, Error> {
    Ok(Request { profile: Some(Profile::load(profile)?), ..Request::default() })
}

fn builtin(profile: &str, model: Model) -> Selection {
    select(&request(profile).unwrap(), &cpu(model), &[]).unwrap()
}

fn from_file(text: &str) -> Result<Selection, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.toml");
    fs::write(&path, text).unwrap();
    let selection = select(&request(path.to_str().unwrap())?, &cpu(Model::SkylakeSp), &[])?;
    Ok(Selection { profile: String::new(), ..selection })
}

#[test]
fn every_profile_fits_every_model_without_rotation() {
    for profile in Profile::builtin_names() {
        for model in Model::ALL {
            let selection = builtin(profile, model);
            let overfull =
                capacity(model).overfull(selection.events.iter().map(|it| &it.event)).map(|it| it.0);
            assert_eq!(overfull, None, "{profile} on {model:?}");
            assert_eq!(selection.profile, profile);
        }
        assert!(select(&request(profile).unwrap(), &unknown_cpu(), &[]).unwrap().events.len() > 3);
    }
}

#[test]
fn every_built_in_event_has_a_counter_and_every_metric_a_cpu() {
    let mut given = BTreeSet::new();
    for model in Model::ALL {
        let catalog = catalog(model, None);
        for entry in catalog.entries() {
            let event = entry.event.unwrap();
            assert!(capacity(model).overfull([&event].into_iter()).is_none(), "{event:?} on {model:?}");
        }
        given.extend(catalog.metric_entries().into_iter().filter(|it| it.formula.is_ok()).map(|it| it.name));
    }
    let neoverse_v2 = hwtally_model::CpuIdentity { family: 0x41, model: 0xD4F, ..unknown_cpu() };
    let of_arm = hwtally_events::Catalog::new(&neoverse_v2, &[], None).unwrap().metric_entries();
    given.extend(of_arm.into_iter().filter(|it| it.formula.is_ok()).map(|it| it.name));
    assert_eq!(given, metrics::BUILTIN.iter().map(|metric| metric.name.to_owned()).collect());
}

#[test]
fn profiles_give_the_same_metrics_on_every_model() {
    let everywhere = ["ipc", "frequency", "utilization", "dram_bandwidth", "package_power", "package_energy"];
    let of_profiles = everywhere.map(|name| ("default", name)).into_iter();
    for (profile, name) in of_profiles.chain([("flops", "flops"), ("memory", "l3_miss_ratio")]) {
        for model in Model::ALL {
            let binding = binding(&header(&builtin(profile, model), 2), name);
            assert!(binding.is_ok(), "{name} on {model:?}: {binding:?}");
        }
    }
}

#[test]
fn a_note_says_what_a_cpu_lacks() {
    for profile in Profile::builtin_names() {
        assert_eq!(builtin(profile, Model::SkylakeSp).notes, [""; 0], "{profile}");
    }
    assert_eq!(builtin("default", Model::Zen4).notes, [""; 0]);
    let [note] = &builtin("snoop-filter", Model::Zen4).notes[..] else { panic!() };
    assert_mentions(note, &["zen4", "L2_LINES_IN.ALL", "UNC_CHA_SF_EVICTION.*", "sf_eviction_rate"]);
    assert!(!note.contains("dram_read_bandwidth") && !note.contains("flops"), "{note}");
    assert_mentions(builtin("memory", Model::GraniteRapids).notes.concat(), &["UNC_M_ACT_COUNT.ALL"]);
}

#[test]
fn rotation_keeps_the_events_of_a_profiles_metric_in_one_set() {
    let crowded =
        Request { metrics: vec!["stall_ratio,l2_miss_stall_ratio".into()], ..request("flops").unwrap() };
    let selection = select(&crowded, &cpu(Model::SkylakeSp), &[]).unwrap();
    let events: Vec<_> = selection.events.iter().map(|wanted| &wanted.event).collect();
    let sets = capacity(Model::SkylakeSp).sets(&events, &selection.together);
    let widths = |set: &Vec<usize>| set.iter().filter(|&&at| events[at].name.ends_with("_FLOPS")).count();
    assert_eq!((sets.len(), sets.iter().map(widths).max()), (2, Some(4)));
}

#[test]
fn an_event_of_another_cpu_points_at_its_counterpart() {
    let refusal = catalog(Model::GraniteRapids, None).event("UNC_M_CAS_COUNT.WR").unwrap_err();
    assert_mentions(refusal, &["not of granite-rapids; did you mean UNC_M_CAS_COUNT_SCH0.WR?"]);
}

#[test]
fn ppc_holds_exactly_the_encodings_of_the_legacy_inputs() {
    let inputs = need!(tier::shared("data/legacy-inputs"));
    let selection = builtin("ppc", Model::SkylakeSp);
    for (unit, file) in [(Unit::Core, "core_msr"), (Unit::Cha, "cha"), (Unit::Imc, "imc"), (Unit::Pcu, "pcu")]
    {
        let text = fs::read_to_string(inputs.join(format!("{file}_perfevtsel.input"))).unwrap();
        let lines = text.lines().filter(|line| !line.contains("FILTER") && !line.contains("DCLK"));
        let theirs: BTreeSet<_> =
            lines.map(|line| parse_number(line.rsplit(' ').nth(1).unwrap()).unwrap()).collect();
        let events = selection.events.iter().map(|wanted| &wanted.event);
        let of_unit = events.filter(|it| it.unit == unit && matches!(it.encoding, Encoding::Programmable(_)));
        assert_eq!(
            of_unit.map(|event| programmable(event).selector | 1 << 22).collect::<BTreeSet<_>>(),
            theirs
        );
    }
    assert!(selection.events.iter().all(|it| ![Unit::Software, Unit::Os].contains(&it.event.unit)));
}

const OWN: &str = r#"include = ["basic"]
events = ["cha/event=0x3d,umask=0x02,name=SF_E/"]

[metrics.evictions_per_kilo_instruction]
formula = "1000 * sf_e / instructions + 0 * L2_LINES_IN.ALL / page-faults"
"#;

#[test]
fn a_users_metric_brings_its_events() {
    let selection = from_file(OWN).unwrap();
    assert_eq!(selection.together[0], [0, 1, 2, 3]);
    let sums = |event: &str| if event == "SF_E" { 6.0 } else { 2000.0 };
    let header = header(&selection, 1);
    assert_eq!(value(&header, "evictions_per_kilo_instruction", sums), Ok(3.0));
    assert!(binding(&header, "ipc").is_ok());
}

#[test]
fn a_users_metric_may_state_its_range() {
    let bounds = |range| {
        from_file(&format!("[metrics.x]\nformula = 'cs'\nrange = {range}")).unwrap().metrics[0].bounds
    };
    assert_eq!([bounds("[0, 1]"), bounds("[0.0, inf]")], [Bounds::SHARE, Bounds::NOT_NEGATIVE]);
}

#[test]
fn a_profile_may_be_saved_in_any_usual_way() {
    let saved = format!("\u{FEFF}\r\n{}", OWN.replace('\n', " \t\r\n"));
    assert_eq!(from_file(&saved).unwrap(), from_file(OWN).unwrap());
}

#[test]
fn faults_in_a_profile_are_shown_with_their_line() {
    for (text, parts) in [
        ("\nevnts = []", &["mine.toml:2", "evnts", "events"][..]),
        ("events = [\n'cs',\n'L2_LINES_IN.AL',\n]", &["mine.toml:3", "did you mean L2_LINES_IN.ALL?"]),
        ("\noptional = ['nonesuch']", &["mine.toml:2", "no event nonesuch"]),
        ("include = ['deflaut']", &["mine.toml:1", "did you mean default?"]),
        ("[metrics.x]\nformula = 'cs /'", &["mine.toml:2", "found the end"]),
        ("[metrics.x]\nformula = 'cycels'", &["mine.toml:2", "did you mean cycles?"]),
        ("[metrics.x]\nformula = 'cs'\nunit = ''", &["mine.toml:3", "units"]),
        ("[metrics.ipc]\nformula = 'cs'", &["mine.toml:1", "built-in metric"]),
        ("events = ['EX_RET_INSTR']", &["nothing to count", "EX_RET_INSTR"]),
        ("[metrics.x]\nformula = 'cs'\nrange = [1, 0]", &["mine.toml:3", "[LEAST, MOST]"]),
        ("events = [", &["mine.toml:1"]),
        (&" ".repeat(2 << 20), &["larger than"]),
    ] {
        assert_mentions(from_file(text).unwrap_err(), parts);
    }
    assert_mentions(Profile::load("snoopfilter").unwrap_err(), &["did you mean snoop-filter?"]);
}

#[test]
fn errors_quote_only_a_piece_of_long_input() {
    let long = "é".repeat(100_000);
    let in_files = [
        format!("'{long}' = 1"),
        format!("events = ['{long}']"),
        format!("include = ['{long}']"),
        format!("events = [{}'nonesuch']", "'cs',".repeat(50_000)),
        format!("[metrics.x]\nformula = 'cs / \"{long}\"'"),
        format!("[metrics.x]\nformula = 'cs {}'", "x".repeat(100_000)),
    ];
    let in_calls = [crate::events(&[&long]), Request { metrics: vec![long.clone()], ..Request::default() }];
    let errors = (in_files.iter().map(|text| from_file(text).unwrap_err()))
        .chain(in_calls.iter().map(|request| select(request, &cpu(Model::SkylakeSp), &[]).unwrap_err()))
        .chain([Profile::load(&long).unwrap_err(), Profile::load(&format!("./{long}")).unwrap_err()]);
    for message in errors.map(|error| error.to_string()) {
        assert!(message.len() < 2000, "{} bytes: {message:.200}", message.len());
    }
}
