//! Limits on connections.

use std::collections::BTreeMap;

use hwtally_protocol::{Code, Refusal};
use nix::sys::resource::{Resource, getrlimit};
use tokio::task::AbortHandle;

use super::Caller;
use crate::policy::{Limits, is_trusted};

struct Seat {
    uid: u32,
    /// Until its first request, a connection can be dropped to make room for another.
    silent: Option<AbortHandle>,
}

pub struct Admission {
    /// By connection, so the oldest comes first.
    seats: BTreeMap<u64, Seat>,
    spare_descriptors: usize,
}

impl Admission {
    /// Clients may take half of the descriptors that are free now. The rest are for hotplug and segments.
    pub fn new() -> Self {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft as usize);
        let open = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        Admission { seats: BTreeMap::new(), spare_descriptors: limit.saturating_sub(open) / 2 }
    }

    pub fn make_room(&mut self, uid: u32, limits: &Limits) -> Result<(), Refusal> {
        let all = (limits.connections as usize).min(self.spare_descriptors);
        let each = (limits.connections_per_user as usize).min(all.div_ceil(2));
        // An eighth is kept back, so that a scheduler's prolog always gets through.
        let all = if is_trusted(uid) { all } else { all - all / 8 };
        let is_own = |seat: &Seat| seat.uid == uid;
        if self.seats.values().filter(|seat| is_own(seat)).count() >= each && !self.evict(is_own) {
            return Err(Code::TooManyConnections
                .because(format!("uid {uid} has {each} connections, which is the limit")));
        }
        if self.seats.len() >= all && !self.evict(|_| true) {
            return Err(Code::TooManyConnections
                .because(format!("the daemon has {all} connections, which is the limit")));
        }
        Ok(())
    }

    pub fn enter(&mut self, caller: Caller, task: AbortHandle) {
        self.seats.insert(caller.connection, Seat { uid: caller.uid, silent: Some(task) });
    }

    pub fn has_spoken(&mut self, caller: Caller) {
        self.seats.entry(caller.connection).and_modify(|seat| seat.silent = None);
    }

    pub fn leave(&mut self, caller: Caller) {
        self.seats.remove(&caller.connection);
    }

    fn evict(&mut self, eligible: impl Fn(&Seat) -> bool) -> bool {
        let oldest = self.seats.extract_if(.., |_, seat| seat.silent.is_some() && eligible(seat)).next();
        oldest.and_then(|(_, seat)| seat.silent).map(|task| task.abort()).is_some()
    }
}
