//! Discovery tables that are wrong. The node rejects any use of a bad address, and each test checks that.

use hwtally_sampler::{BackendChoice, Sampler};
use hwtally_sim::{Chip, Node, Spec, TableFault};

use crate::{
    session::{events, small},
    shapes::assert_each_instance,
    units::activates,
};

const CHIPS: [Chip; 3] = [Chip::SapphireRapids, Chip::EmeraldRapids, Chip::GraniteRapids];

fn damaged(chip: Chip, fault: TableFault) -> Spec {
    Spec { table_fault: Some(fault), ..small(chip) }
}

#[test]
fn the_known_errors_of_sapphire_rapids_are_worked_around() {
    for fault in [TableFault::TooFewChas, TableFault::BrokenUpi] {
        assert_each_instance(damaged(Chip::SapphireRapids, fault), BackendChoice::Direct);
    }
}

#[test]
fn a_damaged_table_is_named_in_the_error() {
    use TableFault::*;
    let faults = [Absent, AllOnes, ZeroStride, ImcInRam, ForeignMsrs, Noise(1), Noise(2), Noise(3)];
    for (chip, fault) in faults.into_iter().flat_map(|fault| CHIPS.map(|chip| (chip, fault))) {
        let node = Node::new(damaged(chip, fault));
        let event = if fault == ForeignMsrs { "UNC_P_FREQ_MAX_POWER_CYCLES" } else { activates(chip) };
        let error = Sampler::open(node.clone(), &events(&[event], BackendChoice::Direct)).err();
        let error = error.unwrap_or_else(|| panic!("{chip:?} opened with {fault:?}")).to_string();
        assert!(error.contains("discovery table"), "{chip:?} with {fault:?}: {error}");
        node.assert_untouched();
    }
}

#[test]
fn counts_stay_right_whatever_the_table_says() {
    use TableFault::*;
    let faults = [Absent, ZeroStride, ImcInRam, ForeignMsrs, BrokenUpi, TooFewChas, Noise(4), Noise(5)];
    for (chip, fault) in faults.into_iter().flat_map(|fault| CHIPS.map(|chip| (chip, fault))) {
        assert_each_instance(damaged(chip, fault), BackendChoice::Auto);
    }
}
