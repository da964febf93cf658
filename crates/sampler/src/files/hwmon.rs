//! The platform's power meter and the packages' temperatures.

use hwtally_events::Event;
use hwtally_hw::Machine;
use hwtally_model::Kind;

use super::{
    Offer,
    file::{NumberFile, NumberFiles},
};
use crate::source::Source;

const MONITORS: &str = "sys/class/hwmon";

/// The meter is a source of its own: a read of it may go through IPMI.
pub fn open(offer: &mut Offer<'_>) -> Vec<Box<dyn Source>> {
    let machine = &offer.node.machine;
    let power = offer.claim("platform.power", |event| power(&**machine, event));
    let temperatures = offer.claim("TEMPERATURE", |event| temperatures(&**machine, event));
    [power, temperatures].into_iter().filter_map(|files| NumberFiles::of(machine, files)).collect()
}

/// The folders that hold the files of this driver's monitors.
fn monitors(machine: &dyn Machine, driver: &str) -> Vec<String> {
    let monitors = machine.list(MONITORS).unwrap_or_default().into_iter();
    let folders =
        monitors.flat_map(|monitor| ["", "/device"].map(|tail| format!("{MONITORS}/{monitor}{tail}")));
    folders
        .filter(|folder| machine.text(&format!("{folder}/name")).is_ok_and(|name| name == driver))
        .collect()
}

fn gauge(mut file: NumberFile, socket: Option<u32>, scale: f64, units: &str) -> NumberFile {
    file.column = file.column.placed(socket, None).scaled(scale, units);
    file.column.series.kind = Kind::Gauge;
    file
}

fn power(machine: &dyn Machine, event: &Event) -> Result<Vec<NumberFile>, String> {
    let folders =
        monitors(machine, "power_meter").into_iter().flat_map(|folder| [format!("{folder}/device"), folder]);
    let mut meters = folders
        .filter_map(|folder| NumberFile::open(machine, event, format!("{folder}/power1_average")).ok());
    let meter = meters.next().ok_or_else(|| {
        format!(
            "{} has no power meter; if the firmware has one, run `modprobe acpi_power_meter`",
            machine.shown(MONITORS)
        )
    })?;
    Ok(vec![gauge(meter, None, 1e-6, "W")])
}

fn temperatures(machine: &dyn Machine, event: &Event) -> Result<Vec<NumberFile>, String> {
    let open = |folder: String| {
        let socket =
            machine.text(&format!("{folder}/temp1_label")).ok()?.strip_prefix("Package id ")?.parse().ok()?;
        let file = NumberFile::open(machine, event, format!("{folder}/temp1_input")).ok()?;
        Some(gauge(file, Some(socket), 1e-3, "Cel"))
    };
    let files: Vec<_> = monitors(machine, "coretemp").into_iter().filter_map(open).collect();
    if files.is_empty() {
        return Err(format!(
            "{} has no package sensor; on Intel, run `modprobe coretemp`",
            machine.shown(MONITORS)
        ));
    }
    Ok(files)
}
