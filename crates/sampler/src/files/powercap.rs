//! Energy from the kernel's powercap zones.

use std::collections::BTreeMap;

use hwtally_events::{Event, Model};
use hwtally_hw::topology::value;
use hwtally_model::{Dimension, Place, Topology};

use super::{
    file::{Limit, NumberFile, NumberFiles},
    offer::Offer,
};
use crate::source::{NodeContext, Source};

const ZONES: &str = "sys/class/powercap";

/// The range of a zone whose register the kernel takes to count in 15.3 µJ, as DRAM's did up to Ice Lake.
const OLD_DRAM_RANGE: u64 = 65_712_999_613;
const RESCALED: &str =
    "this kernel has the wrong unit for DRAM energy, so it is scaled to that of the package";

pub fn open(offer: &mut Offer<'_>) -> Option<Box<dyn Source>> {
    let node = offer.node;
    let mut files = offer.claim("PKG_ENERGY", |event| zones(node, event, "package", 1200.0));
    files.extend(offer.claim("DRAM_ENERGY", |event| zones(node, event, "dram", 400.0)));
    NumberFiles::of(&node.machine, files)
}

/// The place of the meter in a zone such as `package-0` or `package-0-die-1`. On AMD some kernels show the
/// one meter of a package in a zone for each die, and those all have the same place.
fn place(topology: &Topology, zone: &str) -> Option<Place> {
    let numbers = zone.strip_prefix("package-")?;
    let (socket, die_id) = numbers.split_once("-die-").unwrap_or((numbers, "0"));
    let dies = topology.dies_per_socket().next_power_of_two();
    Some(topology.die_place(socket.parse().ok()?, die_id.parse::<u32>().ok()? % dies))
}

/// One file for each place that has a zone of this domain. `intel-rapl-mmio` shows the same energy again.
fn zones(
    node: &NodeContext,
    event: &Event,
    domain: &str,
    most_watts: f64,
) -> Result<Vec<NumberFile>, String> {
    let machine = &*node.machine;
    let name = |zone: &str| machine.text(&format!("{ZONES}/{zone}/name")).ok();
    let mut found = BTreeMap::new();
    for zone in machine.list(ZONES).unwrap_or_default() {
        let Some(numbers) = zone.strip_prefix("intel-rapl:") else { continue };
        let package = format!("intel-rapl:{}", numbers.split(':').next().unwrap_or(numbers));
        if name(&zone).is_some_and(|name| name.starts_with(domain))
            && let Some(place) = name(&package).and_then(|name| place(&node.topology, &name))
        {
            found.entry(place).or_insert((package, zone));
        }
    }
    if found.is_empty() {
        return Err(format!(
            "{} has no {domain} zone; if the processor has one, run `modprobe intel_rapl_msr`",
            machine.shown(ZONES)
        ));
    }
    let range_of = |zone: &str| {
        value::<u64>(machine, &format!("{ZONES}/{zone}/max_energy_range_uj"))
            .map_err(|error| error.to_string())
    };
    let open = |(place, (package, zone)): (Place, (String, String))| {
        let range = range_of(&zone)?;
        // Sapphire Rapids counts DRAM energy in the package's unit, which kernels knew only from late 2022.
        let has_wrong_unit =
            node.model == Some(Model::SapphireRapids) && range == OLD_DRAM_RANGE && zone != package;
        let correction = if has_wrong_unit { range_of(&package)? as f64 / range as f64 } else { 1.0 };
        let file = NumberFile::open(machine, event, &place, format!("{ZONES}/{zone}/energy_uj"))?;
        // The range is that of a 32-bit register, so the file goes round one count of it later.
        let modulus = range.saturating_add(range / u64::from(u32::MAX)).max(2);
        let mut file = file.limited(Limit::Wraps(modulus)).scaled(1e-6 * correction, Dimension::Energy);
        file.series.series.caveat = has_wrong_unit.then(|| RESCALED.into());
        // The total never wraps, but these make the sampler read it at least once a lap.
        (file.series.series.width, file.series.max_rate) = (modulus.ilog2() as u8, most_watts * 1e6);
        Ok(file)
    };
    found.into_iter().map(open).collect()
}
