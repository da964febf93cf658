//! Register-level simulated nodes, behind the same door as a real one.
//!
//! A [`Node`] is a [`hwtally_hw::Machine`] built from a [`Spec`]. A [`Load`] makes each
//! [`Quantity`] grow at some rate, and a counter follows a quantity only while its registers say
//! so. The node knows the true totals, and lists every access that real hardware would not take.
//!
//! Nothing here uses hwtally's own register tables: the two are separate witnesses.
//!
//! # In tests
//!
//! `hwtally_sim::Node` implements `hwtally_hw::Machine`: sysfs, procfs, the MSR devices, PCI config space, device memory,
//! CPUID and a scripted perf kernel. A node built from a `Spec` moves only when it is told to.
//!
//! ```text
//! let node = Node::new(Spec { near_wrap: true, cores: 4, ..Spec::of(Chip::IceLakeSp) });
//! // Open a sampler on it and take a sample.
//! node.set_load(Load::dgemm());
//! node.advance(Duration::from_secs(60));
//! // Take another sample, close the sampler, and compare.
//! let lines_read = node.total(Quantity::DramReads);
//! node.assert_untouched();
//! ```
//!
//! A `Load` (`idle`, `stream`, `dgemm`, `snoop_conflict`, or any of them with fields changed) sets the rate of each
//! `Quantity`. Each CPU, CHA and channel gets a slightly different share, so that a mix-up shows.
//!
//! | To learn | Call |
//! |---|---|
//! | What really happened | `total`, `delivered` (by instance), `joules`, `flops`, `seconds` |
//! | What the registers hold | `registers("cha.0.*.ctl0")` |
//! | Which controls were not restored | `changed_controls` |
//! | Which accesses were wrong | `rejections` |
//! | How many reads, writes and system calls were made | `accesses` |
//!
//! Registers are named `core.CPU.NAME` or `UNIT.SOCKET.BOX.NAME`, with names such as `ctl0`, `ctr0`, `fixed_ctl`, `box_ctl`
//! and `filter0`.
//!
//! # What a node rejects
//!
//! | Access | Effect, besides an entry in `rejections` |
//! |---|---|
//! | An MSR that does not exist, a reserved bit, a write to a read-only register | EIO |
//! | The same in a store to PCI config space or device memory | It is dropped |
//! | A 64-bit load from config space | All ones |
//! | A mapping of RAM | EPERM |
//! | A write to a CHA that the part lacks | It is taken, and the CHA reads 0 |
//! | An event on a counter that cannot count it | A wrong count |
//!
//! A counter also stands still while its box or socket is frozen or a global enable is clear. AMD's flop event counts
//! wrongly without its merge event, and UMC counters saturate.
//!
//! # Faults
//!
//! | Fault | How |
//! |---|---|
//! | Other shapes | `Spec`: `sockets`, `dies_per_package`, `cores`, `slices`, `smt`, `numbering`, `clusters`, `reversed_buses`, `segment_per_socket`, `small_cores`, `hbm`, `third_channel_slot` |
//! | Counters 16 below their wrap | `Spec::near_wrap` |
//! | Hidden channels, or ones that read as noise | `Spec::hidden_channels`, `garbage_channels` |
//! | The NMI watchdog; TSX microcode that spoils counter 3 | `Spec::nmi_watchdog`, `tsx_force_abort` |
//! | Lockdown, a strict or absent `/dev/mem`, no root | `Spec::lockdown`, `dev_mem`, `root` |
//! | msr-safe, with its allowlist, write masks and batch | `Spec::msr_safe` |
//! | A wrong or damaged discovery table | `Spec::table_fault` |
//! | Another tool writes, resets or freezes | `poke(pattern, value)` |
//! | Reads that fail once, or for good | `fail_reads(pattern, times)` |
//! | Time that passes while the sampler works | `Spec::lag` |
//! | A carry between the halves of a read | `carry_after(counter, loads)` |
//! | CPUs that are offline at the start; hotplug; a later boot | `Spec::offline`; `set_online(cpu, online)`; `Spec::boot` |
//! | Other files | `set_file`, `remove_file` |
//! | A perf driver that is missing, or whose counters are taken | `kernel()` |
//!
//! # Not modelled
//!
//! Overflow interrupts and status bits, `rdpmc`, thresholds and edge detection outside the stall events, AnyThread, the IRP,
//! M2M and M3UPI boxes, Ice Lake's free-running IMC counters, TPMI, and the time that an access takes.
//!
//! `tests/witnesses/` mounts these nodes over FUSE and runs Intel's PCM on them, in a private mount namespace.
//! A preloaded library sends PCM's CPUID instructions and mapped accesses to the node.

mod bank;
mod board;
mod chip;
mod chips;
mod codes;
mod cpuid;
mod design;
mod devices;
mod files;
mod kernel;
mod load;
mod mask;
mod meter;
mod node;
mod quantity;
mod shape;
mod spec;
mod state;

pub use chip::Chip;
pub use kernel::{Kernel, OpenEvent, PerfStat, StatCount};
pub use load::Load;
pub use node::{ChangedControl, Node, UnknownNode};
pub use quantity::Quantity;
pub use shape::Seat;
pub use spec::{DevMem, Numbering, Spec, TableFault};
pub use state::{Accesses, Rejection};
