//! A node is sampled whatever one of its kernel's files holds. The first byte picks the file.
#![no_main]

use hwtally_model::Sample;
use hwtally_sampler::{BackendChoice, Occasion, Sampler, Settings};
use hwtally_sim::{Chip, Node, Spec};

const FILES: [&str; 15] = [
    "proc/stat",
    "proc/vmstat",
    "proc/meminfo",
    "proc/diskstats",
    "proc/net/dev",
    "proc/pressure/io",
    "proc/1/mountstats",
    "proc/1/mountinfo",
    "proc/fs/lustre/llite/scratch-1/stats",
    "sys/cray/pm_counters/energy",
    "sys/devices/system/node/node0/meminfo",
    "sys/devices/system/node/node0/distance",
    "sys/devices/system/cpu/online",
    "sys/bus/event_source/devices/cpu/format/event",
    "sys/bus/event_source/devices/power/events/energy-pkg",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&pick, content)) = bytes.split_first() else { return };
    let _ = hwtally_gpu::GpuMetrics::parse(bytes);
    let node = Node::new(Spec { sockets: 1, cores: 1, slices: 1, ..Spec::of(Chip::SkylakeSp) });
    node.set_file(FILES[usize::from(pick) % FILES.len()], content);
    let Ok(mut sampler) =
        Sampler::open(node, &Settings { backend: BackendChoice::Perf, ..Settings::default() })
    else {
        return;
    };
    sampler.sample(&mut Sample::zeroed(sampler.header().series.len()), Occasion::Mark);
});
