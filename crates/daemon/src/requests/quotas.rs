//! Each user's share of the daemon's time and of the recording. Admins have no limits.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytesize::ByteSize;
use hwtally_model::{Accounts, Labels, Tsc, Values};
use hwtally_protocol::{Code, Refusal};

use super::caller::{Caller, Role};
use crate::{bucket::Bucket, health::Health, lock::locked, marks::Timing, policy::Limits};

const SECOND: Duration = Duration::from_secs(1);
/// A user may send this long a share of requests at once.
const REQUEST_BURST: Duration = Duration::from_secs(16);
/// A user's quota is earned back in this time.
const QUOTA_PERIOD: Duration = Duration::from_secs(30 * 24 * 3600);
/// By default, a user's quota is this part of the room that the recording has.
const QUOTA_DIVISOR: u64 = 32;
/// About what the two marks of a window take on disk, besides its name, labels and values.
const BYTES_PER_WINDOW: u64 = 128;
/// About what a series takes on disk in a sample.
const BYTES_PER_SERIES: u64 = 2;

#[derive(Default)]
struct Usage {
    request_bytes: Bucket,
    forced_samples: Bucket,
    /// The samples that marks force have a quota of their own, so running out of it costs only exactness.
    sample_bytes: Bucket,
    mark_bytes: Bucket,
}

pub struct Quotas {
    health: Arc<Health>,
    by_user: HashMap<u32, Usage>,
}

impl Quotas {
    pub fn new(health: Arc<Health>) -> Self {
        Quotas { health, by_user: HashMap::new() }
    }

    /// How long the caller must wait before requests of this size are looked at.
    pub fn wait_for_request(&mut self, caller: Caller, bytes: usize, limits: &Limits) -> Duration {
        if caller.role == Role::Admin {
            return Duration::ZERO;
        }
        let cost = SECOND.mul_f64(bytes as f64 / limits.request_bytes_per_second.0.max(1) as f64);
        let usage = self.by_user.entry(caller.uid).or_default();
        usage.request_bytes.borrow(self.health.clock.now(), cost, REQUEST_BURST)
    }

    /// Says where a mark's edge is to lie, and charges for its sample.
    pub fn timing(&mut self, caller: Caller, stamp: Option<Tsc>, limits: &Limits) -> Timing {
        match stamp {
            Some(tsc) => Timing::Stamped(tsc),
            None if caller.role == Role::Admin || self.try_to_force_sample(caller, limits) => Timing::Exact,
            None => Timing::Now,
        }
    }

    /// A start pays for a bare end too, which is therefore never refused.
    pub fn charge_start(&mut self, caller: Caller, bytes: u64, limits: &Limits) -> Result<(), Refusal> {
        self.charge(
            caller,
            bytes + BYTES_PER_WINDOW,
            QUOTA_PERIOD,
            limits,
            "mark less often, or with shorter labels",
        )
    }

    /// An end may overdraw the quota by a quarter, so that the last windows keep their results.
    pub fn charge_end(&mut self, caller: Caller, bytes: u64, limits: &Limits) -> Result<(), Refusal> {
        self.charge(
            caller,
            bytes,
            QUOTA_PERIOD + QUOTA_PERIOD / 4,
            limits,
            "end the window without labels and values",
        )
    }

    fn charge(
        &mut self,
        caller: Caller,
        bytes: u64,
        depth: Duration,
        limits: &Limits,
        fix: &str,
    ) -> Result<(), Refusal> {
        if caller.role == Role::Admin || bytes == 0 {
            return Ok(());
        }
        let (uid, quota, now) = (caller.uid, self.quota(limits), self.health.clock.now());
        if self.by_user.entry(uid).or_default().mark_bytes.try_spend(now, time_to_earn(bytes, quota), depth) {
            return Ok(());
        }
        Err(Code::OverQuota.because(format!(
            "uid {uid} has used its {quota} of marks for 30 days; {fix}, or ask for a higher `marks_per_user`"
        )))
    }

    fn try_to_force_sample(&mut self, caller: Caller, limits: &Limits) -> bool {
        let bytes = BYTES_PER_SERIES * locked(&self.health.description).series;
        let (room, now) = (time_to_earn(bytes, self.quota(limits)), self.health.clock.now());
        let usage = self.by_user.entry(caller.uid).or_default();
        let turn = SECOND.checked_div(limits.forced_samples_per_second);
        turn.is_some_and(|turn| usage.forced_samples.try_spend(now, turn, SECOND))
            && usage.sample_bytes.try_spend(now, room, QUOTA_PERIOD)
    }

    fn quota(&self, limits: &Limits) -> ByteSize {
        ByteSize(
            limits.marks_per_user.map_or(self.health.capacity.load(Relaxed) / QUOTA_DIVISOR, |size| size.0),
        )
    }
}

fn time_to_earn(bytes: u64, quota: ByteSize) -> Duration {
    QUOTA_PERIOD.mul_f64((bytes as f64 / quota.0.max(1) as f64).min(2.0))
}

/// The size of what a user attached to a mark.
pub fn attached_bytes(labels: &Labels, values: &Values) -> u64 {
    let labels = labels.iter().map(|(key, text)| key.len() + text.len());
    labels.chain(values.keys().map(|key| key.len() + size_of::<f64>())).sum::<usize>() as u64
}

/// The size of the accounts on an end.
pub fn accounts_bytes(accounts: &Accounts) -> u64 {
    serde_json::to_vec(accounts).map_or(0, |text| text.len() as u64)
}

#[cfg(test)]
mod tests {
    use std::{sync::Mutex, time::Instant};

    use hwtally_protocol::Status;

    use super::*;
    use crate::{
        clock::{Clock, SimulatedTime},
        requests::caller::ConnectionId,
    };

    #[test]
    fn a_spent_quota_refuses_starts_before_ends_and_is_earned_back() {
        let time = Arc::new(Mutex::new(SimulatedTime { now: Instant::now(), wall: Default::default() }));
        let health = Health::new(Clock::Simulated(time.clone()), Status { series: 256, ..Status::default() });
        health.capacity.store(32 * 2048, Relaxed);
        let (mut quotas, limits) = (Quotas::new(Arc::new(health)), Limits::default());
        let user = Caller { uid: 5, gid: 5, role: Role::Operator, connection: ConnectionId(0), job: None };
        assert_eq!((0..99).filter(|_| quotas.charge_start(user, 128, &limits).is_ok()).count(), 8);
        assert_eq!((0..99).filter(|_| quotas.charge_end(user, 256, &limits).is_ok()).count(), 2);
        assert_eq!((0..99).filter(|_| quotas.timing(user, None, &limits) == Timing::Exact).count(), 4);
        assert_eq!(quotas.charge_end(user, 0, &limits), Ok(()));
        locked(&time).now += QUOTA_PERIOD;
        assert_eq!((0..99).filter(|_| quotas.charge_start(user, 128, &limits).is_ok()).count(), 6);
    }
}
