//! Who wants counting paused. It is paused while anyone does.

use std::time::{Duration, Instant};

use hwtally_model::WindowId;
use hwtally_protocol::{Code, Refusal};

use super::caller::{Caller, ConnectionId, Role};
use crate::sampling::{Control, Outcome, SamplerHandle};

struct Pause {
    uid: u32,
    /// The connection with which it ends, if it is held.
    holder: Option<ConnectionId>,
    /// The window of the job with which it ends, if it was asked for inside one.
    job: Option<WindowId>,
    since: Instant,
}

pub struct Pauses {
    sampler: SamplerHandle,
    wanted: Vec<Pause>,
}

impl Pauses {
    pub fn new(sampler: SamplerHandle) -> Self {
        Pauses { sampler, wanted: Vec::new() }
    }

    pub fn add(&mut self, caller: Caller, holder: Option<ConnectionId>, now: Instant) -> Outcome {
        self.wanted.retain(|it| (it.uid, it.holder, it.job) != (caller.uid, holder, caller.job));
        self.wanted.push(Pause { uid: caller.uid, holder, job: caller.job, since: now });
        self.sampler.control(Control::Pause { uid: caller.uid })
    }

    /// For a job that was given the counters. Only its end, or an admin, takes them back.
    pub fn add_for_job(&mut self, job: WindowId, now: Instant) {
        self.wanted.push(Pause { uid: 0, holder: None, job: Some(job), since: now });
        drop(self.sampler.control(Control::Pause { uid: 0 }));
    }

    /// A connection that holds a pause ends just that. Otherwise a user ends all of their own, and an admin
    /// ends everyone's. There is no outcome to wait for while another pause lasts.
    pub fn resume(&mut self, caller: Caller) -> Result<Option<Outcome>, Refusal> {
        let is_held = |pause: &Pause| pause.holder == Some(caller.connection);
        let holds_one = self.wanted.iter().any(is_held);
        let is_meant = |pause: &Pause| match holds_one {
            true => is_held(pause),
            false => pause.uid == caller.uid || caller.role == Role::Admin,
        };
        self.wanted.retain(|pause| !is_meant(pause));
        match self.wanted.first() {
            None => Ok(Some(self.sampler.control(Control::Resume))),
            Some(_) if holds_one => Ok(None),
            Some(_) if caller.role == Role::JobUser => {
                Err(Code::NotPermitted.because("someone else still has it paused"))
            }
            Some(Pause { uid, .. }) => {
                Err(Code::NotPermitted.because(format!("uid {uid} still has it paused")))
            }
        }
    }

    pub fn end_those_of_user(&mut self, uid: u32) {
        self.end(|pause| pause.uid == uid);
    }

    pub fn end_those_held_by(&mut self, connection: ConnectionId) {
        self.end(|pause| pause.holder == Some(connection));
    }

    pub fn end_those_of_job(&mut self, job: WindowId) {
        self.end(|pause| pause.job == Some(job));
    }

    /// Ends those that neither a connection nor a job would end.
    pub fn end_those_older_than(&mut self, age: Duration, now: Instant) {
        self.end(|pause| pause.holder.is_none() && pause.job.is_none() && now - pause.since >= age);
    }

    fn end(&mut self, is_over: impl Fn(&Pause) -> bool) {
        if self.wanted.extract_if(.., |pause| is_over(pause)).count() > 0 && self.wanted.is_empty() {
            drop(self.sampler.control(Control::Resume));
        }
    }
}
