//! Checks each request against the caller's rights, and turns it into commands for the sampler.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hwtally_hw::{arch::TSC_SKEW, clock};
use hwtally_model::{Labels, MarkKind, Tsc, Window, WindowId};
use hwtally_protocol::{Code, End, GpuProcess, Refusal, Reply, Start, Status};

use super::{
    caller::{Caller, ConnectionId, Credentials, Role},
    jobs::{Job, label_with_cgroup},
    pauses::Pauses,
    quotas::{Quotas, accounts_bytes, attached_bytes},
    watches::Watches,
    windows::{OpenWindow, OpenWindows},
};
use crate::{
    delay::Arrival,
    health::Health,
    lock::locked,
    marks::{Batch, PendingMark, Timing},
    policy::{Limits, Policy, is_admin},
    sampling::{Outcome, SamplerHandle},
};

pub struct Dispatcher {
    health: Arc<Health>,
    policy: Arc<Mutex<Policy>>,
    sampler: SamplerHandle,
    windows: OpenWindows,
    pauses: Pauses,
    quotas: Quotas,
    watches: Watches,
    is_live: bool,
    operators: Option<u32>,
}

impl Dispatcher {
    pub fn new(
        health: Arc<Health>,
        policy: Arc<Mutex<Policy>>,
        sampler: SamplerHandle,
        windows: OpenWindows,
    ) -> Self {
        let Status { live, operators, .. } = *locked(&health.description);
        let (pauses, quotas) = (Pauses::new(sampler.clone()), Quotas::new(health.clone()));
        let mut dispatcher = Dispatcher {
            watches: Watches::new(sampler.clone()),
            health,
            policy,
            sampler,
            windows,
            pauses,
            quotas,
            is_live: live,
            operators: operators.group,
        };
        Vec::from_iter(dispatcher.windows.jobs().keys().copied())
            .into_iter()
            .for_each(|job| dispatcher.begin_job(job));
        dispatcher
    }

    pub fn limits(&self) -> Limits {
        locked(&self.policy).limits
    }

    pub fn has_jobs(&self) -> bool {
        !self.windows.jobs().is_empty()
    }

    pub fn is_running(&self, job: WindowId) -> bool {
        self.windows.jobs().contains_key(&job)
    }

    /// Takes in the cgroups that schedulers have made since their jobs' windows opened.
    pub fn look_for_cgroups(&mut self) {
        self.watches.look_for_cgroups(self.windows.jobs_mut());
    }

    /// Says who a process is, unless it may not use the daemon.
    pub fn admit(&self, process: &Credentials, connection: ConnectionId) -> Result<Caller, Refusal> {
        let role = match self.operators {
            _ if is_admin(process.uid) => Role::Admin,
            Some(group) if process.groups.contains(&group) => Role::Operator,
            _ => Role::JobUser,
        };
        let jobs = self
            .windows
            .jobs()
            .iter()
            .filter_map(|(&id, job)| Some((job.holds(process, role, self.is_live)?, id)));
        let (uid, gid) = (process.uid, process.groups.first().copied().unwrap_or(u32::MAX));
        self.present(Caller { uid, gid, role, connection, job: jobs.max().map(|(_, id)| id) })
    }

    /// The caller as it is now that its job may have ended.
    pub fn present(&self, caller: Caller) -> Result<Caller, Refusal> {
        let job = caller.job.filter(|&job| self.is_running(job));
        if caller.role == Role::JobUser && job.is_none() {
            return Err(Code::NotPermitted.because(format!(
                "uid {} is in no running job, and is no operator; run inside a job, or ask to join the group \
                 that owns the socket (usually `hwtally`)",
                caller.uid
            )));
        }
        Ok(Caller { job, ..caller })
    }

    pub fn status(&self, caller: Caller) -> Status {
        let mut status =
            Status { open_windows: self.windows.count_for(caller) as u64, ..self.health.status() };
        if caller.role == Role::JobUser {
            status.job = self.job_of(caller).map(|job| job.id().to_owned());
            // The other samples would show how often others mark, and the error may quote the config.
            (status.samples, status.reload_error) = (self.health.lateness.count(), None);
        } else {
            let users = hwtally_gpu::users().into_iter();
            status.gpu_processes = users
                .map(|(gpu, it)| GpuProcess { gpu, pid: it.pid, memory_bytes: it.memory_bytes })
                .collect();
        }
        status
    }

    pub fn start(&mut self, caller: Caller, start: Start, arrival: Arrival) -> Result<PendingMark, Refusal> {
        let mut caller = self.present(caller)?;
        if let Some(error) = self.health.disk_error() {
            return Err(Code::NotRecorded.because(format!("the window was not opened: {error}")));
        }
        let Start { name, mut labels, values, tsc, hold, cgroup, .. } = start;
        self.check_mark(caller, Some(&name), &labels, tsc)?;
        match cgroup {
            Some(path) if caller.role == Role::Admin => label_with_cgroup(&name, &path, &mut labels)?,
            Some(_) => return Err(Code::NotPermitted.because("only root may name a cgroup; leave it out")),
            None => {}
        }
        let as_job = Job::labelled_by(caller.role, &labels);
        caller.job.take_if(|_| as_job.is_some());
        if let Some((id, job)) = caller.job.zip(self.job_of(caller)) {
            labels = job.identity.clone().into_iter().chain(labels).collect();
            labels.insert(Window::JOB_WINDOW.to_owned(), id.to_string());
        }
        let window = OpenWindow {
            name: name.clone(),
            uid: caller.uid,
            connection: Some(caller.connection),
            is_held: hold,
            job: caller.job,
            earliest_tsc: tsc.or_else(|| self.is_live.then(|| Tsc(clock::tsc()))).unwrap_or_default(),
            since: self.health.clock.now(),
            bytes: name.len() as u64 + attached_bytes(&labels, &values),
        };
        let limits = self.limits();
        let displaced = self.windows.displaced_by(&window, &limits)?;
        self.quotas.charge_start(caller, window.bytes, &limits)?;
        let timing = self.quotas.timing(caller, tsc, &limits);
        let expires = displaced.into_iter().flat_map(|id| self.close(id).into_iter().chain([id])).collect();
        let (window, kind) = (self.windows.open(window, as_job), MarkKind::Start { name, uid: caller.uid });
        self.begin_job(window);
        Ok(PendingMark {
            labels,
            values,
            arrival: Some(arrival),
            expires,
            ..PendingMark::bare(window, kind, timing)
        })
    }

    /// An end is taken even while the disk fails, and waits in memory. The open windows bound their number.
    pub fn end(&mut self, caller: Caller, end: End, arrival: Arrival) -> Result<PendingMark, Refusal> {
        let caller = self.present(caller)?;
        self.check_mark(caller, None, &end.labels, end.tsc)?;
        let window = self.windows.meant_by(caller, &end)?;
        let End { labels, values, tsc, accounts, .. } = end;
        let limits = self.limits();
        let bytes = attached_bytes(&labels, &values) + accounts.as_deref().map_or(0, accounts_bytes);
        self.quotas.charge_end(caller, bytes, &limits)?;
        let timing = self.quotas.timing(caller, tsc, &limits);
        let expires = self.close(window);
        Ok(PendingMark {
            window,
            kind: MarkKind::End,
            labels,
            values,
            accounts,
            timing,
            arrival: Some(arrival),
            expires,
        })
    }

    pub fn submit(&mut self, batch: Batch<PendingMark>) {
        if batch.marks.iter().any(Result::is_ok) {
            self.sampler.mark(batch);
            self.watches.drop_ended(self.windows.jobs());
        } else if let Some(responder) = batch.responder {
            responder.answer(batch.marks.into_iter().filter_map(Result::err).map(Reply::Refused).collect());
        }
    }

    /// Gives up the windows and the pause that a connection held.
    pub fn hang_up(&mut self, caller: Caller) {
        let held = self.windows.held_by(caller);
        if !held.is_empty() {
            let timing = self.quotas.timing(caller, None, &self.limits());
            self.close_all(held, &MarkKind::Abandon, timing);
        }
        self.pauses.end_those_held_by(caller.connection);
    }

    /// Ends the windows and pauses that nobody else is going to end.
    pub fn expire(&mut self) {
        let (limits, now) = (self.limits(), self.health.clock.now());
        self.close_all(self.windows.overdue(&limits, now), &MarkKind::Expire, Timing::Exact);
        self.pauses.end_those_older_than(limits.pause_age.0, now);
    }

    /// How long the caller must wait before requests of this size are looked at.
    pub fn throttle(&mut self, caller: Caller, bytes: usize) -> Duration {
        self.quotas.wait_for_request(caller, bytes, &self.limits())
    }

    pub fn pause(&mut self, caller: Caller, hold: bool) -> Result<Outcome, Refusal> {
        let caller = self.check_may_pause(caller)?;
        Ok(self.pauses.add(caller, hold.then_some(caller.connection), self.health.clock.now()))
    }

    pub fn resume(&mut self, caller: Caller) -> Result<Option<Outcome>, Refusal> {
        self.pauses.resume(self.check_may_pause(caller)?)
    }

    /// Forgets a pause that could not be made.
    pub fn withdraw_pause(&mut self, caller: Caller) {
        self.pauses.end_those_of_user(caller.uid);
    }

    /// If `window` is a job's, prepares the sampler, which hears of it before it hears of the mark.
    fn begin_job(&mut self, window: WindowId) {
        let Some(job) = self.windows.jobs().get(&window) else { return };
        if job.wants_counters {
            self.pauses.add_for_job(window, self.health.clock.now());
        }
        self.watches.follow(self.windows.jobs());
    }

    fn job_of(&self, caller: Caller) -> Option<&Job> {
        self.windows.jobs().get(&caller.job?)
    }

    /// Returns the windows that expire with this one.
    fn close(&mut self, window: WindowId) -> Vec<WindowId> {
        self.pauses.end_those_of_job(window);
        self.windows.close(window)
    }

    fn close_all(&mut self, windows: Vec<WindowId>, kind: &MarkKind, timing: Timing) {
        let mut marks = Vec::new();
        for window in windows {
            // It may just have closed with its job.
            if self.windows.get(window).is_some() {
                marks.push(Ok(PendingMark {
                    expires: self.close(window),
                    ..PendingMark::bare(window, kind.clone(), timing)
                }));
            }
        }
        self.submit(Batch { marks, responder: None });
    }

    fn check_may_pause(&self, caller: Caller) -> Result<Caller, Refusal> {
        let caller @ Caller { uid, gid, role, .. } = self.present(caller)?;
        if role == Role::Admin || locked(&self.policy).lets_pause(uid, gid, role == Role::Operator) {
            return Ok(caller);
        }
        Err(Code::NotPermitted
            .because(format!("uid {uid} may not pause or resume; see `may_pause` in the daemon's config")))
    }

    fn check_mark(
        &self,
        caller: Caller,
        name: Option<&str>,
        labels: &Labels,
        stamp: Option<Tsc>,
    ) -> Result<(), Refusal> {
        if labels.contains_key(Window::JOB_WINDOW) {
            return Err(Code::NotPermitted
                .because(format!("only the daemon sets the label {:?}", Window::JOB_WINDOW)));
        }
        if let Some(job) = self.job_of(caller).filter(|_| caller.role == Role::JobUser) {
            job.check_mark(name, labels)?;
        }
        let job_start = caller.job.and_then(|job| self.windows.get(job)).map(|job| job.earliest_tsc);
        let fault = match stamp {
            // A stamp from the wrong clock would give its window a duration of years.
            Some(tsc) if self.is_live && tsc > Tsc(clock::tsc()) + TSC_SKEW => {
                format!("TSC {tsc} lies in the future")
            }
            Some(tsc) if job_start.is_some_and(|start| tsc < start) => {
                format!("TSC {tsc} lies before the job")
            }
            _ => return Ok(()),
        };
        Err(Code::BadRequest.because(format!(
            "{fault}; stamp a mark with this node's RDTSC (CNTVCT_EL0 on Arm), or not at all"
        )))
    }
}
