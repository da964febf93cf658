//! Where each logical CPU sits.

use crate::{Numbering, Spec};

#[derive(Clone, Copy, Debug)]
pub struct Seat {
    pub socket: u32,
    /// Counted without gaps within the socket.
    pub core: u32,
    pub thread: u32,
    /// The L3 cache within the socket.
    pub cache: u32,
    pub numa_node: u32,
    pub online: bool,
}

impl Seat {
    /// The kernel's id, which has gaps as on real parts.
    pub fn core_id(&self) -> u32 {
        self.core + self.core / 6 * 2
    }
}

/// By CPU number.
pub fn seats(spec: &Spec) -> Vec<Seat> {
    let (threads, all_cores) = (spec.threads(), spec.sockets * spec.cores);
    let seat = |cpu: u32| {
        let (position, thread) = match spec.numbering {
            Numbering::SiblingsAdjacent => (cpu / threads, cpu % threads),
            _ => (cpu % all_cores, cpu / all_cores),
        };
        let (socket, core) = match spec.numbering {
            Numbering::Interleaved => (position % spec.sockets, position / spec.sockets),
            _ => (position / spec.cores, position % spec.cores),
        };
        let cache = if spec.chip.is_amd() { core * spec.slices / spec.cores } else { 0 };
        let numa_node = socket * spec.clusters + core * spec.clusters / spec.cores;
        Seat { socket, core, thread, cache, numa_node, online: true }
    };
    (0..all_cores * threads).map(seat).collect()
}
