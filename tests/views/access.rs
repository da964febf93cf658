//! A page for everyone: by keyboard, by touch, on a narrow screen, and zoomed in.

use hwtally_daemon::{Plan, PrivateDaemon};
use hwtally_model::WindowId;
use hwtally_testkit::need;
use serde_json::json;

use crate::{
    browser::ask,
    html::{assert_says, page_of},
    node::{CALM, Load, Node, header},
};

/// Six nested windows of one name, each 10 s shorter at both ends. The innermost, from 50 to 70 s, reads fast.
fn nested() -> Node {
    let mut node = Node::new(header(8));
    for id in 1..=6 {
        node.start(WindowId(id), "solve");
        node.run(if id < 6 { 10 } else { 0 }, CALM);
    }
    node.run(20, Load { read_bytes: 64_000_000_000, ..CALM });
    for id in (1..=6).rev() {
        node.end(WindowId(id));
        node.run(if id > 1 { 10 } else { 0 }, CALM);
    }
    node
}

#[test]
fn tiles_and_tooltips_follow_the_zoom_and_windows_can_be_told_apart() {
    let question = "
        const before = tile('DRAM read');
        point('pointerdown', chart('DRAM read'), -0.1);
        point('pointerup', chart('DRAM read'), -0.02);
        const [onLabels, tip] = [location.hash, hover('DRAM read', 0.5)];
        const innermost = await sweep('Windows', 0.5, 0.5, 5.5 / 6);
        const stale = document.getElementById('tooltip').textContent;
        await sweep('DRAM read', 0.2, 0.8);
        return {before, onLabels, tip, innermost, stale, after: tile('DRAM read'), cpu: hover('Busy, by CPU', 0.5, 0.99)};";
    let seen = need!(ask(&page_of(&nested().recording(), &[]), question));
    assert_eq!([&seen["onLabels"], &seen["innermost"], &seen["stale"]], ["", "49.0 s to 71.0 s", ""]);
    assert_says(&seen["tip"], "solve #5, 40 s\nclosed window solve #6, 20 s");
    assert_says(&seen["cpu"], "S1 CPU 7");
    assert!(seen["before"].as_str().unwrap().starts_with("23.47") && seen["after"] == "128 GB/s", "{seen}");
}

#[test]
fn values_come_by_keys_and_by_tap_and_controls_have_names() {
    let question = "
        const keys = [press('DRAM read', 'ArrowRight', 'PageDown', 'PageDown', 'PageDown'), press('Busy, by CPU', 'ArrowDown'),
            press('Windows', 'ArrowRight', 'ArrowRight')];
        for (const type of ['pointerdown', 'pointerup', 'pointerleave']) point(type, chart('DRAM read'), 0.5, 0.5, 'touch');
        const controls = [...document.querySelectorAll('button, select, canvas')];
        return {keys, tapped: document.getElementById('tooltip').textContent,
            unnamed: controls.filter((it) => !/[a-z]{3}/.test(it.ariaLabel ?? '') || it.tabIndex < 0).length,
            spoken: document.getElementById('tooltip').role};";
    let seen = need!(ask(&page_of(&nested().recording(), &[]), question));
    for (keys, words) in
        seen["keys"].as_array().unwrap().iter().zip(["socket 0: 64 GB/s", "CPU 1:", "solve #2"])
    {
        assert_says(keys, words);
    }
    assert_says(&seen["tapped"], "socket 0: 64 GB/s");
    assert_eq!((&seen["unnamed"], &seen["spoken"]), (&json!(0), &json!("status")));
}

#[test]
fn a_narrow_page_does_not_scroll_sideways_and_names_what_it_shows() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("recording");
    let node = hwtally_sim::Node::new(hwtally_sim::Spec::of(hwtally_sim::Chip::SkylakeSp));
    // At its power limit.
    node.set_load(hwtally_sim::Load { package_watts: 150.0, ..hwtally_sim::Load::stream() });
    let mut plan = Plan { output: Some(recording.clone()), ..Plan::on(node.clone()) };
    plan.settings.request.profile = Some(hwtally_events::Profile::load("flops").unwrap());
    plan.settings.request.events.push("THERM_STATUS".into());
    let daemon = PrivateDaemon::start(plan).unwrap();
    node.advance(std::time::Duration::from_secs(5));
    daemon.stop().unwrap();
    let question = "
        document.getElementById('statistic').hidden = false;
        const widths = ['14px system-ui', '22px monospace', '30px serif'].map((font) => {
            Object.assign(document.body.style, {width: '390px', font});
            dispatchEvent(new Event('resize'));
            return document.body.scrollWidth;
        });
        const texts = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent).join('|');
        return {widths, tiles: texts('.tile span'), headings: texts('h2'), findings: texts('.findings li'),
            limit: hover('Thermal status', 0.5, 0.1)};";
    let seen = need!(ask(&page_of(&recording, &[]), question));
    assert_eq!(seen["widths"], json!([390, 390, 390]));
    assert_says(&seen["tiles"], "Hardware threads busy|Cores busy, at most");
    assert_says(&seen["headings"], "Roofline");
    assert_says(&seen["findings"], "Memory bandwidth was the limit");
    assert_says(&seen["limit"], "S0 power limit");
}
