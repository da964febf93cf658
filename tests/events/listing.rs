//! `hwtally events`.

use hwtally_testkit::{Run, hwtally, need, tier};

use crate::assert_mentions;

#[test]
fn this_machine_has_software_events_metrics_and_profiles() {
    assert_mentions(hwtally!("events").succeeds().stdout, &["page-faults", "package_power", "snoop-filter"]);
}

#[test]
fn a_pattern_searches_the_tables_and_the_files() {
    let files = need!(tier::shared("data/perfmon"));
    let found =
        hwtally!("events", "*cas_count.?d*", "--simulate", "skylake-sp", "--json", "--event-files", files);
    let listing = { found }.succeeds().json();
    let events = listing["events"].as_array().unwrap();
    assert_eq!(
        (&events[0]["name"], &events[0]["source"]),
        (&"UNC_M_CAS_COUNT.RD".into(), &"built-in".into())
    );
    assert_eq!(events[0]["encoding"], "selector 0x304");
    assert!(events[1..].iter().all(|event| event["source"] == "file") && events.len() > 3);
}

#[test]
fn a_pattern_that_finds_nothing_gets_a_suggestion() {
    let finished = hwtally!("events", "L2_LINES_IM.ALL", "--simulate", "skylake-sp").exits(1);
    assert_mentions(finished.stderr, &["did you mean L2_LINES_IN.ALL?"]);
}

#[test]
fn a_group_lists_its_metrics() {
    let files = need!(tier::shared("data/perfmon"));
    let listed =
        hwtally!("events", "topdownl1", "-v", "--simulate", "skylake-sp", "--event-files", files).succeeds();
    assert_eq!(listed.stdout.matches("groups: TopdownL1").count(), 4, "{}", listed.stdout);
}
