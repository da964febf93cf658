//! Energy from the kernel's powercap zones.

use std::collections::BTreeMap;

use hwtally_events::Event;
use hwtally_hw::{Machine, topology::value};

use super::{
    Offer,
    file::{Limit, NumberFile, NumberFiles},
};
use crate::source::Source;

const ZONES: &str = "sys/class/powercap";

pub fn open(offer: &mut Offer<'_>) -> Option<Box<dyn Source>> {
    let machine = &offer.node.machine;
    let mut files = offer.claim("PKG_ENERGY", |event| zones(&**machine, event, "package", 1200.0));
    files.extend(offer.claim("DRAM_ENERGY", |event| zones(&**machine, event, "dram", 400.0)));
    NumberFiles::of(machine, files)
}

/// The socket and die in a name like `package-0` or `package-0-die-1`.
fn place(name: &str) -> Option<(u32, Option<u32>)> {
    let numbers = name.strip_prefix("package-")?;
    Some(match numbers.split_once("-die-") {
        Some((socket, die)) => (socket.parse().ok()?, Some(die.parse().ok()?)),
        None => (numbers.parse().ok()?, None),
    })
}

/// One file for each place that has a zone of this domain. `intel-rapl-mmio` shows the same energy again.
fn zones(
    machine: &dyn Machine,
    event: &Event,
    domain: &str,
    most_watts: f64,
) -> Result<Vec<NumberFile>, String> {
    let name = |zone: &str| machine.text(&format!("{ZONES}/{zone}/name")).ok();
    let mut found = BTreeMap::new();
    for zone in machine.list(ZONES).unwrap_or_default() {
        let Some(numbers) = zone.strip_prefix("intel-rapl:") else { continue };
        let package = format!("intel-rapl:{}", numbers.split(':').next().unwrap_or(numbers));
        if name(&zone).is_some_and(|name| name.starts_with(domain))
            && let Some(place) = name(&package).as_deref().and_then(place)
        {
            found.entry(place).or_insert(zone);
        }
    }
    if found.is_empty() {
        return Err(format!(
            "{} has no {domain} zone; if the processor has one, run `modprobe intel_rapl_msr`",
            machine.shown(ZONES)
        ));
    }
    let open = |((socket, die), zone)| {
        let range: u64 = value(machine, &format!("{ZONES}/{zone}/max_energy_range_uj"))
            .map_err(|error| error.to_string())?;
        let mut file = NumberFile::open(machine, event, format!("{ZONES}/{zone}/energy_uj"))?;
        // The range is that of a 32-bit register, so the file goes round one count of it later.
        let modulus = range.saturating_add(range / u64::from(u32::MAX)).max(2);
        file.limit = Limit::Wraps(modulus);
        file.column = file.column.placed(Some(socket), die).scaled(1e-6, "J");
        // The total never wraps, but these make the sampler read it at least once a lap.
        (file.column.series.width, file.column.max_rate) = (modulus.ilog2() as u8, most_watts * 1e6);
        Ok(file)
    };
    found.into_iter().map(open).collect()
}
