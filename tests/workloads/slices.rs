//! The slice map, on a simulated hash.

use hwtally_sim::Node;
use hwtally_testkit::{Run, hwtally};

use crate::bench;

/// Checks every line against the node's own hash, and gives the lines of each CHA.
fn map(node: &str, lines: usize) -> Vec<u64> {
    let map = bench(&format!("slices --json --simulate {node} --lines {lines}")).succeeds().json();
    let node = Node::named(node).unwrap();
    assert_eq!((map["simulated"].as_bool(), map["lines"].as_array().unwrap().len()), (Some(true), lines));
    for line in map["lines"].as_array().unwrap() {
        let address = u64::from_str_radix(&line["physical_address"].as_str().unwrap()[2..], 16).unwrap();
        assert_eq!([&line["socket"], &line["cha"]], [0, node.home_of(address)]);
    }
    map["chas"].as_array().unwrap().iter().map(|cha| cha["lines"].as_u64().unwrap()).collect()
}

#[test]
fn skylakes_512_lines_split_as_published() {
    assert_eq!(map("skylake-sp", 512), [[21; 16].as_slice(), &[22; 8]].concat());
}

#[test]
fn later_xeons_map_too() {
    for node in ["ice-lake-sp", "sapphire-rapids", "granite-rapids"] {
        assert_eq!(map(node, 8).iter().sum::<u64>(), 8);
    }
}

#[test]
fn the_table_says_that_it_is_simulated() {
    let text = bench("slices --simulate skylake-sp --lines 2 --map").succeeds().stdout;
    assert!(
        text.starts_with("slices  2 of 2 lines mapped (simulated)") && text.contains("0x100000040"),
        "{text}"
    );
}

#[test]
fn without_counters_that_see_its_loads_it_says_so() {
    assert!(bench("slices --simulate zen4").exits(1).stderr.contains("CHA counters of an Intel Xeon"));
    let mut run =
        hwtally!("run", "--simulate", "skylake-sp", "--", env!("CARGO_BIN_EXE_hwtally"), "bench", "slices");
    assert!(run.exits(1).stderr.contains("cannot see this program's loads"));
}
