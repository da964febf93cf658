//! AMD's GPUs, on a sysroot.

use std::{collections::BTreeMap, fs, sync::Arc};

use hwtally_events::{Request, select};
use hwtally_gpu::{Field, users};
use hwtally_hw::Host;
use hwtally_model::{CpuIdentity, CpuList, Flag, Topology};
use hwtally_sampler::{
    files,
    source::{NodeContext, Opened, Readings, Source},
};
use hwtally_testkit::wait_until;
use nix::{sys::stat::Mode, unistd::mkfifo};
use tempfile::TempDir;

/// The members of each `gpu_metrics_v1_N` in Linux's `kgd_pp_interface.h`, as far as hwtally reads. Each is
/// its size in bytes, how many there are in a row, and a name for those that matter.
fn members(version: u8) -> Vec<(usize, usize, &'static str)> {
    let (energy, clock) = ((8, 1, "energy"), (8, 1, ""));
    let links = |naks| [(2, 4, ""), (4, 2, ""), (8, 5, ""), (4, naks, ""), (8, 8, "read"), (8, 8, "written")];
    let residencies = [(4, 2, ""), (4, 1, "ppt"), (4, 2, ""), (4, 1, "hbm"), (4, 1, "")];
    let older = [(2, 10, ""), energy, clock, (2, 14, ""), (4, 1, ""), (2, 4, ""), (4, 2, ""), (2, 4, "")];
    match version {
        1 | 2 => older.into(),
        3 => [&older[..], &[(8, 1, ""), (2, 4, ""), (8, 1, "status")]].concat(),
        4 => [&[(2, 6 + 4, ""), energy, clock, (4, 2, "")][..], &links(0)].concat(),
        5 => [&[(2, 6 + 4 + 32, ""), energy, clock, (4, 2, "")][..], &links(2)].concat(),
        6 => [&[(2, 6, ""), energy, clock][..], &residencies, &links(2)].concat(),
        _ => [&[(2, 6, ""), (8, 1, ""), energy, clock][..], &residencies, &links(2)].concat(),
    }
}

/// The file, laid out as a C compiler does. What `values` leaves out is all ones, as the driver leaves it.
fn gpu_metrics(version: u8, values: &[(&str, &[u64])]) -> Vec<u8> {
    let mut bytes = vec![0, 0, 1, version];
    for (size, count, name) in members(version) {
        let given = values.iter().find(|(of, _)| *of == name).map_or(&[][..], |(_, given)| given);
        for at in 0..count {
            bytes.resize(bytes.len().next_multiple_of(size), 0xFF);
            bytes.extend(&given.get(at).unwrap_or(&u64::MAX).to_le_bytes()[..size]);
        }
    }
    let size = bytes.len() as u16;
    bytes[..2].copy_from_slice(&size.to_le_bytes());
    bytes
}

struct Sysroot(TempDir);

impl Sysroot {
    fn new() -> Sysroot {
        Sysroot(TempDir::new().unwrap())
    }

    fn set(&self, path: &str, content: impl AsRef<[u8]>) {
        let (next, path) = (self.0.path().join("next"), self.0.path().join(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&next, content).unwrap();
        fs::rename(next, path).unwrap();
    }

    fn set_of(&self, card: u32, file: &str, content: impl AsRef<[u8]>) {
        self.set(&format!("sys/class/drm/card{card}/device/{file}"), content);
    }

    fn add_card(&self, card: u32, address: &str) {
        self.set_of(card, "gpu_busy_percent", "87\n");
        self.set_of(card, "mem_info_vram_used", "17179869184\n");
        self.set_of(card, "hwmon/hwmon7/power1_input", "312500000\n");
        self.set_of(card, "uevent", format!("DRIVER=amdgpu\nPCI_CLASS=38000\nPCI_SLOT_NAME={address}\n"));
    }

    fn open(&self) -> Gpus {
        let node = NodeContext {
            machine: Arc::new(Host::sysroot(self.0.path())),
            model: None,
            pmus: Default::default(),
            topology: Topology::default(),
            excluded: CpuList::default(),
            home: None,
        };
        let names = Field::EVENTS.map(|(_, name, _)| name);
        let request = Request { events: vec![names.join(",")], ..Request::default() };
        let selection = select(&request, &CpuIdentity::default(), &[]).unwrap();
        let events: Vec<_> = selection.events.into_iter().map(|wanted| wanted.event).collect();
        let Opened { source, refused } = files::open(&node, &events);
        Gpus {
            source: source.unwrap(),
            refused: refused.into_iter().map(|(at, why)| (names[at], why)).collect(),
        }
    }
}

struct Gpus {
    source: Box<dyn Source>,
    refused: BTreeMap<&'static str, String>,
}

impl Gpus {
    /// By address and event, as in `0000:03:00.0 power`: the value in its units, or else the flag.
    fn read(&mut self) -> BTreeMap<String, Result<f64, Flag>> {
        self.source.follow_devices();
        let series: Vec<_> = self.source.raw_series().into_iter().map(|raw| raw.series).collect();
        let (mut raw, mut flags) = (vec![0; series.len()], vec![Flag::OK; series.len()]);
        self.source.read(Readings { raw: &mut raw, flags: &mut flags, exact: true });
        let readings = series.iter().zip(raw).zip(flags).map(|((series, raw), flag)| {
            let key = format!("{} {}", series.place.name.as_deref().unwrap(), &series.label["gpu.".len()..]);
            (
                key,
                if flag.has_value() {
                    Ok((raw as f64 * series.scale * 1e6).round() / 1e6)
                } else {
                    Err(flag)
                },
            )
        });
        readings.collect()
    }
}

#[test]
fn a_cards_files_give_true_units_and_what_it_lacks_is_absent() {
    let root = Sysroot::new();
    root.add_card(1, "0000:c1:00.0");
    let files = [
        ("mem_busy_percent", "12"),
        ("mem_info_vram_total", "68702699520"),
        ("hwmon/hwmon7/temp2_input", "71000"),
        ("hwmon/hwmon7/freq1_input", "1700000000"),
        ("hwmon/hwmon7/freq2_input", "soon"),
    ];
    files.iter().for_each(|(file, text)| root.set_of(1, file, text));
    // A connector, a partition and the BMC's display are no GPUs.
    root.set("sys/class/drm/card1-DP-1/device/uevent", "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:c1:00.1\n");
    root.set_of(2, "uevent", "MODALIAS=platform:amdgpu_xcp_0\n");
    root.set_of(0, "uevent", "DRIVER=ast\nPCI_SLOT_NAME=0000:02:00.0\n");
    for (node, id, location) in [(0, 0, 0), (1, 501, 0xC100), (2, 502, 0xC101), (3, 777, 0xC200)] {
        let folder = format!("sys/class/kfd/kfd/topology/nodes/{node}");
        root.set(&format!("{folder}/gpu_id"), id.to_string());
        root.set(
            &format!("{folder}/properties"),
            format!("simd_count 4\nlocation_id {location}\ndomain 0\n"),
        );
    }
    for (file, bytes) in
        [("70/vram_501", "300"), ("70/vram_502", "20"), ("71/vram_501", "0"), ("71/vram_777", "9")]
    {
        root.set(&format!("sys/class/kfd/kfd/proc/{file}"), bytes);
    }
    let expected = [
        ("utilization", Ok(0.87)),
        ("memory_utilization", Ok(0.12)),
        ("memory_used", Ok(17179869184.0)),
        ("memory_total", Ok(68702699520.0)),
        ("power", Ok(312.5)),
        ("temperature", Ok(71.0)),
        ("clock", Ok(1.7e9)),
        ("memory_clock", Err(Flag::READ_FAILED)),
        ("processes", Ok(1.0)),
    ];
    let mut gpus = root.open();
    assert_eq!(gpus.read(), expected.map(|(event, value)| (format!("0000:c1:00.0 {event}"), value)).into());
    assert_eq!(gpus.refused["gpu.energy"], "no GPU of this node tells it");
    let users: Vec<_> = users().into_iter().map(|(gpu, it)| (gpu, it.pid, it.memory_bytes)).collect();
    assert_eq!(users, [("0000:c1:00.0".to_owned(), 70, Some(320))]);
}

#[test]
fn each_known_version_of_gpu_metrics_gives_its_own_fields() {
    for version in 1..=8 {
        let root = Sysroot::new();
        root.add_card(0, "0000:03:00.0");
        let write = |joules: u64, ppt: u64| {
            let (energy, ppt) = ([joules << 16], [ppt]);
            let values: [(_, &[u64]); 6] = [
                ("energy", &energy),
                ("status", &[1 << 36]),
                ("ppt", &ppt),
                ("hbm", &[9]),
                ("read", &[1, 2, u64::MAX, 4, 5, 6, 7, 8]),
                ("written", &[100, 200]),
            ];
            root.set_of(0, "gpu_metrics", gpu_metrics(version, &values));
        };
        write(1000, 5);
        let mut gpus = root.open();
        write(1 << 40, 6);
        let read = gpus.read();
        let found = ["energy", "throttle_reasons", "link_received", "link_sent"]
            .map(|event| read.get(&format!("0000:03:00.0 {event}")).map(|value| value.unwrap()));
        let reasons =
            [(3..=3, 64.0), (6..=8, 4.0)].into_iter().find(|(versions, _)| versions.contains(&version));
        let link = |kibibytes: f64| (version >= 4).then_some(1024.0 * kibibytes);
        assert_eq!(
            found,
            [Some(2f64.powi(40)), reasons.map(|it| it.1), link(33.0), link(300.0)],
            "1.{version}"
        );
    }
}

#[test]
fn an_unknown_or_damaged_gpu_metrics_is_refused_and_the_other_files_still_count() {
    let good = gpu_metrics(3, &[("energy", &[1 << 30])]);
    let of_version = |format: u8, content: u8| [&good[..2], &[format, content], &good[4..]].concat();
    let cases = [
        (of_version(1, 9), "has version 1.9"),
        (of_version(1, 0), "has version 1.0"),
        (of_version(2, 3), "has version 2.3"),
        (good[..30].to_vec(), "is cut short"),
        (Vec::new(), "is cut short"),
    ];
    for (bytes, reason) in cases {
        let root = Sysroot::new();
        root.add_card(0, "0000:04:00.0");
        root.set_of(0, "gpu_metrics", bytes);
        let mut gpus = root.open();
        assert!(gpus.refused["gpu.energy"].contains(&format!("card0/device/gpu_metrics {reason}")));
        let read = gpus.read();
        assert_eq!(
            (read["0000:04:00.0 energy"], read["0000:04:00.0 power"]),
            (Err(Flag::NOT_MEASURED), Ok(312.5))
        );
    }
}

#[test]
fn cards_come_stick_hang_and_go_each_on_its_own() {
    let root = Sysroot::new();
    let mut gpus = root.open();
    assert!(gpus.read().is_empty() && gpus.refused["gpu.power"].contains("there is no GPU"));
    root.set_of(0, "gpu_metrics", gpu_metrics(3, &[("energy", &[1 << 30])]));
    root.add_card(0, "0000:05:00.0");
    root.add_card(1, "0000:06:00.0");
    let mut await_reading = |key: &str, wanted: Option<Result<f64, Flag>>| {
        wait_until(&format!("{key} is {wanted:?}"), || gpus.read().get(key) == wanted.as_ref());
    };
    await_reading("0000:05:00.0 energy", Some(Err(Flag::STUCK)));
    await_reading("0000:06:00.0 power", Some(Ok(312.5)));

    let (pipe, card) = (root.0.path().join("pipe"), root.0.path().join("sys/class/drm/card0"));
    mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    fs::rename(pipe, card.join("device/gpu_busy_percent")).unwrap();
    await_reading("0000:05:00.0 power", Some(Err(Flag::STALE)));
    root.set_of(1, "hwmon/hwmon7/power1_input", "90000000");
    await_reading("0000:06:00.0 power", Some(Ok(90.0)));
    fs::remove_dir_all(card).unwrap();
    await_reading("0000:05:00.0 power", None);
}
