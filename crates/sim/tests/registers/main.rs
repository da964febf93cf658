//! The simulated nodes, driven register by register with no driver in between.
#![allow(clippy::unwrap_used)]

mod faults;
mod later;
mod skylake;

use std::time::Duration;

use hwtally_hw::{Access, msr::Msrs};
use hwtally_sim::{Node, Quantity};

const SECOND: Duration = Duration::from_secs(1);

fn msrs(node: &Node, cpu: u32) -> Msrs {
    Msrs::open(node, cpu, Access::ReadWrite).unwrap()
}

fn delivered(node: &Node, quantity: Quantity, socket: u32, index: u32) -> u64 {
    node.delivered(quantity).into_iter().find(|place| (place.0, place.1) == (socket, index)).unwrap().2
}

fn reasons(node: &Node) -> Vec<&'static str> {
    node.rejections().iter().map(|rejection| rejection.reason).collect()
}
