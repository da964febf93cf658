//! Events as people write them for perf and libpfm4, and perf's own files.

use std::{fs, path::Path};

use hwtally_events::{Catalog, Encoding, Event, Mode, Model, Request, select};
use hwtally_model::{CpuIdentity, Unit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_mentions, catalog, cpu, events, programmable, unknown_cpu};

fn event(cpu: &CpuIdentity, spec: &str) -> Event {
    let of_kernel = [
        Event::of_kernel(Unit::Imc, "uncore_imc", "cas_count_read"),
        Event::of_kernel(Unit::Core, "cpu", "instructions"),
    ];
    Catalog::new(cpu, &of_kernel, None).unwrap().event(spec).unwrap()
}

#[test]
fn other_tools_spellings_mean_what_they_do_there() {
    let (sapphire, unknown) = (cpu(Model::SapphireRapids), unknown_cpu());
    for (cpu, theirs, ours) in [
        (&sapphire, "cpu/event=0xc0,umask=0x00,period=2000003,name='MINE'/", "instructions"),
        (&sapphire, "r5300c0", "instructions"),
        (&sapphire, "cpu/r0x5100c0/", "instructions:u"),
        (&sapphire, "cpu/instructions/u", "instructions:u"),
        (&sapphire, "cpu/cycles,cmask=1/k", "cycles:k:cmask=1"),
        (&sapphire, "instructions:u:k", "instructions"),
        (&sapphire, "INST_RETIRED.KERNEL:k:u", "instructions"),
        (&sapphire, "L2_LINES_IN:ALL:u=1:k=0:c=2:i=1", "cpu/event=0x25,umask=0x1f,cmask=2,inv/u"),
        (&unknown, "r5100c4", "cpu/event=0xc4/u"),
        (&unknown, "rc4:c2", "cpu/event=0xc4,cmask=2/"),
        (&unknown, "cpu/instructions/k", "instructions:k"),
    ] {
        assert_eq!(event(cpu, theirs).id, event(cpu, ours).id, "{theirs}");
    }
}

#[test]
fn the_kernels_events_take_modes_and_numbered_pmus() {
    let skylake = cpu(Model::SkylakeSp);
    let faults = event(&skylake, "page-faults:u");
    assert_eq!((faults.id.as_str(), faults.mode), ("software/page-faults,mode=u/", Some(Mode::User)));
    assert_eq!(event(&skylake, "llc-load-misses").encoding, Encoding::Generic { kind: 3, config: 0x1_0002 });
    assert_eq!(event(&skylake, "dTLB-stores").encoding, Encoding::Generic { kind: 3, config: 0x103 });
    for (spec, terms) in [("uncore_imc_0/cas_count_read/", "cas_count_read"), ("imc_0/event=4/", "event=0x4")]
    {
        let one_box = event(&skylake, spec);
        assert_eq!(one_box.encoding, Encoding::Kernel { pmu: "uncore_imc_0".into(), terms: terms.into() });
        assert_eq!(one_box.standard_name, None, "one channel must feed no metric of all");
    }
}

#[test]
fn a_group_shares_its_modifiers_and_an_event_set() {
    let selection =
        select(&events(&["cs,{cycles,cpu/event=0xc4,umask=1/}:u"]), &cpu(Model::Zen4), &[]).unwrap();
    let selectors = [1, 2].map(|at| programmable(&selection.events[at].event).selector);
    assert_eq!((selectors, &selection.together[0][..]), ([0x1_0076, 0x1_01C4], &[1, 2][..]));
}

#[test]
fn a_term_that_would_change_nothing_is_refused() {
    for (spec, cause) in [
        ("task-clock:u", "one mode alone"),
        ("APERF:k", "one mode alone"),
        ("page-faults:edge", "takes no modifier edge"),
        ("cycles:pp", "no field pp"),
        ("cycles:u=0:k=0", "no mode"),
        ("cpu/event=0xc0,period=often/", "not a number"),
        ("{cycles,instructions}:S", "no field s"),
        ("{cycles,{instructions}}", "write it as {A,B}"),
        ("{cycles", "write it as {A,B}"),
    ] {
        assert_mentions(select(&events(&[spec]), &cpu(Model::SkylakeSp), &[]).unwrap_err(), &[cause]);
    }
}

/// A folder with a map of these rows, and these files.
fn folder(rows: &[&str], files: &[(&str, Value)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let map = format!("Family-model,Version,Filename,EventType\n{}\n", rows.join("\n"));
    fs::write(folder.path().join("mapfile.csv"), map).unwrap();
    for (name, contents) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents.to_string()).unwrap();
    }
    folder
}

fn formula(files: &Path, metric: &str) -> Result<String, String> {
    let request =
        Request { metrics: vec![metric.into()], event_files: Some(files.into()), ..Request::default() };
    let selection = select(&request, &cpu(Model::Zen4), &[]).map_err(|error| error.to_string())?;
    Ok(format!("{} {}", selection.metrics[0].formula, selection.metrics[0].units))
}

#[test]
fn perfs_own_files_give_events_and_metrics() {
    let events = json!([
        {"EventName": "stalls.front", "EventCode": "0x1a0", "UMask": "0x60"},
        {"EventName": "reads", "EventCode": "0x0a", "RdWrMask": "0x1", "Unit": "UMCPMC", "PerPkg": "1"},
        {"Unit": "core", "CountersNumGeneric": "6"},
    ]);
    let metrics = json!([
        {"MetricName": "all_slots", "MetricExpr": "6 * ls_not_halted_cyc"},
        {"MetricName": "starved", "ScaleUnit": "100%",
         "MetricExpr": r"d_ratio(cpu@stalls.front\,cmask\=0x6@, all_slots)"},
        {"MetricName": "faults", "MetricExpr": r"page\-faults / duration_time if #SMT_on else 1e-3"},
        {"MetricName": "endless", "MetricExpr": "endless + endless"},
        {"MetricName": "foreign", "MetricExpr": "reads * #num_dies"},
    ]);
    let rows = [
        "AuthenticAMD-25-([245][[:xdigit:]]|[[:xdigit:]]),v1,amdzen3,core",
        "AuthenticAMD-25-[[:xdigit:]]+,v1,amdzen4,core",
    ];
    let files = [("amdzen4/a.json", events), ("amdzen4/b.json", metrics), ("amdzen4/groups.json", json!({}))];
    let folder = folder(&rows, &files);
    let catalog = catalog(Model::Zen4, Some(folder.path()));
    assert_eq!(programmable(&catalog.event("stalls.front").unwrap()).selector, 0x1_0003_60A0);
    assert_eq!(catalog.event("reads").unwrap().standard_name(), "UMC_CAS_CMD.RD");
    assert_eq!(catalog.event("cpu/event=0x1a0,umask=0x60,name=x/").unwrap().standard_name(), "stalls.front");

    let formula = |metric| formula(folder.path(), metric);
    assert_eq!(
        formula("starved").unwrap(),
        r#"100 * ((("cpu/stalls.front,cmask=0x6/") / ( (6 * LS_NOT_HALTED_CYC)))) %"#
    );
    assert_eq!(formula("faults").unwrap(), "page-faults / seconds if (threads_per_core > 1) else 1e-3 ");
    assert_mentions(formula("endless").unwrap_err(), &["names itself"]);
    assert_mentions(formula("foreign").unwrap_err(), &["#num_dies"]);
}

#[test]
fn older_and_hybrid_records_are_never_misread() {
    let record = |name: &str, more: Value| {
        let mut record = json!({"EventName": name, "EventCode": "0x4", "UMask": "0x0", "Counter": "0,1"});
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        record
    };
    let both_threads =
        json!({"EventCode": "0x0", "UMask": "0x2", "AnyThread": "1", "Counter": "Fixed counter 1"});
    let plain =
        [record("EXTENDED", json!({"Unit": "PCU", "ExtSel": "1"})), record("THREAD_ANY", both_threads)];
    let files =
        [("a.json", json!({"Events": plain})), ("b.json", json!({"Events": [record("OF_ATOM", json!({}))]}))];
    let folder =
        folder(&["GenuineIntel-6-6C,V1,/a.json,uncore", "GenuineIntel-6-6C,V1,/b.json,hybridcore"], &files);
    let catalog = Catalog::new(&unknown_cpu(), &[], Some(folder.path())).unwrap();
    let kernel = |pmu: &str, terms: &str| Encoding::Kernel { pmu: pmu.into(), terms: terms.into() };
    assert_eq!(catalog.event("EXTENDED").unwrap().encoding, kernel("uncore_pcu", "event=0x104"));
    assert_eq!(catalog.event("THREAD_ANY").unwrap().encoding, kernel("cpu", "event=0x3c,any=0x1"));
    assert_mentions(catalog.event("OF_ATOM").unwrap_err(), &["hybrid"]);
}
