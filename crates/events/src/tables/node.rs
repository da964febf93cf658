//! The rest of the node: memory, stalls, storage, Ethernet and power meters, all from the kernel's files.

use hwtally_model::Unit::{Disk, Ethernet, Lustre, Memory, Nfs, Os, Power};

use super::row::{Code, Row, row};
use crate::model_set::{ANY, ModelSet};

const FILE: &[(ModelSet, Code)] = &[(ANY, Code::File)];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row(Memory, "memory.used", "Memory in use on the whole node, without the caches that the kernel can drop", FILE),
    row(Memory, "numa.used", "The same in each NUMA node", FILE),
    row(Memory, "thp.used", "Memory in transparent huge pages, in each NUMA node", FILE),
    row(Memory, "hugepages.used", "Memory in reserved huge pages that are in use, of all sizes", FILE),
    row(Os, "vm.oom_kills", "Processes killed for want of memory, in the node or in a cgroup", FILE),
    row(Os, "pressure.cpu", "Time in which some task waited for a CPU", FILE),
    row(Os, "pressure.memory", "Time in which some task waited for memory", FILE),
    row(Os, "pressure.memory_full", "Time in which every busy task waited for memory", FILE),
    row(Os, "pressure.io", "Time in which some task waited for I/O", FILE),
    row(Os, "pressure.io_full", "Time in which every busy task waited for I/O", FILE),
    row(Disk, "disk.read", "Data read from each disk", FILE),
    row(Disk, "disk.written", "Data written to each disk", FILE),
    row(Disk, "disk.read_requests", "Reads that each disk completed", FILE),
    row(Disk, "disk.write_requests", "Writes that each disk completed", FILE),
    row(Ethernet, "ethernet.received", "Data received by each Ethernet port", FILE),
    row(Ethernet, "ethernet.sent", "Data sent by each Ethernet port", FILE),
    row(Nfs, "nfs.read", "Data read from the server of each NFS file system", FILE),
    row(Nfs, "nfs.written", "Data written to the server of each NFS file system", FILE),
    row(Nfs, "nfs.requests", "Operations of any kind sent to the server of each NFS file system", FILE),
    row(Lustre, "lustre.read", "Data that programs read from each Lustre mount, cached or not", FILE),
    row(Lustre, "lustre.written", "Data that programs wrote to each Lustre mount", FILE),
    row(Lustre, "lustre.opens", "Files opened on each Lustre mount", FILE),
    row(Power, "platform.energy", "Energy of the whole node, on a Cray", FILE),
    row(Power, "platform.cpu_energy", "The processors' part of that", FILE),
    row(Power, "platform.memory_energy", "The memory's part of that", FILE),
    row(Power, "platform.accel_energy", "Each accelerator's part of that", FILE),
    row(Power, "grace.module_power", "Power of a Grace module, with its GPU", FILE),
    row(Power, "grace.power", "The part of that which the Grace socket draws, with its memory", FILE),
    row(Power, "grace.cpu_power", "The cores' part of the socket's power", FILE),
    row(Power, "grace.sysio_power", "The fabric's and the links' part of the socket's power", FILE),
];
