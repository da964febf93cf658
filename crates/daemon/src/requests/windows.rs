//! The open windows, who may end them, and when they expire.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use hwtally_model::{Tsc, Window, WindowId};
use hwtally_protocol::{Code, End, Refusal};

use super::{
    caller::{Caller, ConnectionId, Role},
    jobs::Job,
    quotas::attached_bytes,
};
use crate::policy::{Limits, is_admin};

/// Every segment repeats the starts of the open windows, so one user's may have only this much text.
const MOST_OPEN_BYTES: u64 = 512 << 10;

pub struct OpenWindow {
    pub name: String,
    pub uid: u32,
    /// This is `None` for a window from before this daemon started.
    pub connection: Option<ConnectionId>,
    /// Whether it ends when that connection does.
    pub is_held: bool,
    /// The window of the job inside which it was opened.
    pub job: Option<WindowId>,
    /// No stamped end may lie before this.
    pub earliest_tsc: Tsc,
    /// When it was opened.
    pub since: Instant,
    /// The size of its name, labels and values.
    pub bytes: u64,
}

/// A window that an earlier daemon left open in this boot.
pub struct Inherited {
    pub window: Window,
    pub earliest_tsc: Tsc,
    pub age: Duration,
}

/// One user's open windows.
#[derive(Default)]
struct Owned {
    ids: BTreeSet<WindowId>,
    bytes: u64,
}

pub struct OpenWindows {
    next_id: WindowId,
    all: BTreeMap<WindowId, OpenWindow>,
    by_owner: HashMap<u32, Owned>,
    /// The jobs, by their windows.
    jobs: BTreeMap<WindowId, Job>,
}

impl OpenWindows {
    pub fn continuing(next_id: WindowId, inherited: Vec<Inherited>, now: Instant) -> Self {
        let mut windows =
            OpenWindows { next_id, all: BTreeMap::new(), by_owner: HashMap::new(), jobs: BTreeMap::new() };
        for Inherited { window, earliest_tsc, age } in inherited {
            let (job, since) = (window.job_window(), now.checked_sub(age).unwrap_or(now));
            let Window { id, name, uid, labels, values, .. } = window;
            if is_admin(uid) && job.is_none() {
                windows.jobs.extend(Job::labelled(&labels).map(|job| (id, job)));
            }
            let bytes = name.len() as u64 + attached_bytes(&labels, &values);
            let open =
                OpenWindow { name, uid, connection: None, is_held: false, job, earliest_tsc, since, bytes };
            windows.insert(id, open);
        }
        windows
    }

    pub fn get(&self, id: WindowId) -> Option<&OpenWindow> {
        self.all.get(&id)
    }

    pub fn jobs(&self) -> &BTreeMap<WindowId, Job> {
        &self.jobs
    }

    pub fn jobs_mut(&mut self) -> &mut BTreeMap<WindowId, Job> {
        &mut self.jobs
    }

    /// How many open windows the caller may know of.
    pub fn count_for(&self, caller: Caller) -> usize {
        match caller.role {
            Role::JobUser => 1 + self.owned_by(caller.uid).filter(|(_, it)| it.job == caller.job).count(),
            Role::Admin | Role::Operator => self.all.len(),
        }
    }

    /// The windows that must expire to make room for `new`: its user's oldest, and jobs last. A window that
    /// is held, or that the same connection opened, is still looked after, and never gives way.
    pub fn displaced_by(&self, new: &OpenWindow, limits: &Limits) -> Result<Vec<WindowId>, Refusal> {
        let limit = limits.open_windows_per_user as usize;
        let most_bytes = if is_admin(new.uid) { u64::MAX } else { MOST_OPEN_BYTES };
        let owned = self.by_owner.get(&new.uid);
        let (mut count, mut bytes) = owned.map_or((0, 0), |owned| (owned.ids.len(), owned.bytes));
        let leaked = |as_job: bool| {
            self.owned_by(new.uid).filter(move |&(id, it)| {
                let is_looked_after = it.is_held || it.connection == new.connection || Some(id) == new.job;
                !is_looked_after && self.jobs.contains_key(&id) == as_job
            })
        };
        let (mut candidates, mut displaced) = (leaked(false).chain(leaked(true)), Vec::new());
        while count >= limit || bytes + new.bytes > most_bytes {
            let (id, window) = candidates.next().ok_or_else(|| {
                let uid = new.uid;
                Code::TooManyWindows.because(match count >= limit {
                    true => format!("uid {uid} has {limit} windows open, which is the limit; end some"),
                    false => {
                        format!("the open windows of uid {uid} may have {most_bytes} bytes of text; end some")
                    }
                })
            })?;
            (count, bytes) = (count - 1, bytes - window.bytes);
            displaced.push(id);
        }
        Ok(displaced)
    }

    pub fn open(&mut self, window: OpenWindow, as_job: Option<Job>) -> WindowId {
        let id = self.next_id;
        self.next_id = id.next();
        self.insert(id, window);
        self.jobs.extend(as_job.map(|job| (id, job)));
        id
    }

    /// The window that `end` means, if the caller may end it.
    pub fn meant_by(&self, caller: Caller, end: &End) -> Result<WindowId, Refusal> {
        let (id, window) = self.find(caller, end).ok_or_else(|| {
            Code::NoSuchWindow.because(match &end.name {
                Some(name) => format!("no window named {name:?} is open"),
                None => format!("no window with id {} is open", end.id.unwrap_or_default()),
            })
        })?;
        if window.uid != caller.uid && caller.uid != 0 {
            let owner = window.uid;
            return Err(Code::NotPermitted
                .because(format!("window {id} belongs to uid {owner}; only that user or root may end it")));
        }
        if let Some(tsc) = end.tsc.filter(|&tsc| tsc < window.earliest_tsc) {
            return Err(Code::BadRequest.because(format!("TSC {tsc} lies before the start of window {id}")));
        }
        Ok(id)
    }

    /// Returns the windows that close with it, because it is their job.
    pub fn close(&mut self, id: WindowId) -> Vec<WindowId> {
        if let Some(window) = self.all.remove(&id) {
            let owned = self.by_owner.entry(window.uid).or_default();
            owned.ids.remove(&id);
            owned.bytes -= window.bytes;
        }
        let mut inside = Vec::new();
        if self.jobs.remove(&id).is_some() {
            inside.extend(self.all.iter().filter(|(_, it)| it.job == Some(id)).map(|(&id, _)| id));
            inside.iter().for_each(|&id| drop(self.close(id)));
        }
        inside
    }

    /// The windows that a connection holds, the latest first.
    pub fn held_by(&self, caller: Caller) -> Vec<WindowId> {
        let is_held = |it: &OpenWindow| it.is_held && it.connection == Some(caller.connection);
        self.owned_by(caller.uid).rev().filter(|(_, it)| is_held(it)).map(|(id, _)| id).collect()
    }

    /// The windows that nobody is going to end.
    pub fn overdue(&self, limits: &Limits, now: Instant) -> Vec<WindowId> {
        let is_overdue = |id: &WindowId, window: &OpenWindow| match (self.jobs.get(id), window.job) {
            (Some(job), _) => {
                job.is_alive().map_or(now - window.since >= limits.job_age.0, |is_alive| !is_alive)
            }
            (None, Some(job)) => !self.jobs.contains_key(&job),
            (None, None) => !window.is_held && now - window.since >= limits.window_age.0,
        };
        self.all.iter().filter(|(id, window)| is_overdue(id, window)).map(|(&id, _)| id).collect()
    }

    fn insert(&mut self, id: WindowId, window: OpenWindow) {
        let owned = self.by_owner.entry(window.uid).or_default();
        owned.ids.insert(id);
        owned.bytes += window.bytes;
        self.all.insert(id, window);
    }

    fn owned_by(&self, uid: u32) -> impl DoubleEndedIterator<Item = (WindowId, &OpenWindow)> {
        let ids = self.by_owner.get(&uid).into_iter().flat_map(|owned| &owned.ids);
        ids.filter_map(|&id| Some((id, self.all.get(&id)?)))
    }

    /// To a user inside a job, the windows of others are as if they were not there.
    fn find(&self, caller: Caller, end: &End) -> Option<(WindowId, &OpenWindow)> {
        let is_visible =
            |it: &OpenWindow| caller.role != Role::JobUser || (it.uid, it.job) == (caller.uid, caller.job);
        if let Some(id) = end.id {
            return self.all.get(&id).filter(|it| is_visible(it)).map(|window| (id, window));
        }
        let is_named =
            |(_, it): &(WindowId, &OpenWindow)| Some(&it.name) == end.name.as_ref() && is_visible(it);
        let own = || self.owned_by(caller.uid).rev().filter(is_named);
        own()
            .find(|(_, it)| it.connection == Some(caller.connection))
            .or_else(|| own().find(|(_, it)| it.job == caller.job))
            .or_else(|| own().next())
            .or_else(|| self.all.iter().rev().map(|(&id, it)| (id, it)).find(is_named))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(uid: u32, connection: u64) -> Caller {
        Caller { uid, gid: uid, role: Role::Operator, connection: ConnectionId(connection), job: None }
    }

    fn window(caller: Caller, name: &str) -> OpenWindow {
        OpenWindow {
            name: name.to_owned(),
            uid: caller.uid,
            connection: Some(caller.connection),
            is_held: name == "held",
            job: caller.job,
            earliest_tsc: Tsc(100),
            since: Instant::now(),
            bytes: 1,
        }
    }

    fn with(starts: &[(Caller, &str)]) -> OpenWindows {
        let mut windows = OpenWindows::continuing(WindowId(1), Vec::new(), Instant::now());
        for &(caller, name) in starts {
            let job = Job::labelled(&[(name.to_owned(), "7".to_owned())].into());
            windows.open(window(caller, name), job);
        }
        windows
    }

    fn end(windows: &mut OpenWindows, caller: Caller, end: &End) -> Result<u64, Code> {
        let id = windows.meant_by(caller, end).map_err(|refusal| refusal.code)?;
        windows.close(id);
        Ok(id.0)
    }

    #[test]
    fn a_name_means_the_connections_own_window_and_then_the_users_latest() {
        let (first, second, other_user) = (caller(5, 1), caller(5, 2), caller(6, 3));
        let mut windows = with(&[(first, "a"), (second, "a"), (second, "a"), (other_user, "a")]);
        let ends = [(); 4].map(|()| end(&mut windows, first, &End::named("a")));
        assert_eq!(ends, [Ok(1), Ok(3), Ok(2), Err(Code::NotPermitted)]);
        assert_eq!(end(&mut windows, caller(0, 4), &End::named("a")), Ok(4));
        assert_eq!(end(&mut windows, first, &End::of(WindowId(4))), Err(Code::NoSuchWindow));
    }

    #[test]
    fn at_the_limit_the_users_oldest_leaked_window_gives_way() {
        let windows =
            with(&[(caller(6, 1), "a"), (caller(5, 2), "held"), (caller(5, 2), "job"), (caller(5, 2), "a")]);
        let limits = Limits { open_windows_per_user: 3, ..Limits::default() };
        let displaced = |caller| windows.displaced_by(&window(caller, "b"), &limits).map_err(|it| it.code);
        assert_eq!(displaced(caller(5, 3)), Ok(vec![WindowId(4)]));
        assert_eq!(displaced(caller(5, 2)), Err(Code::TooManyWindows));
        assert_eq!(displaced(caller(6, 3)), Ok(vec![]));
    }

    #[test]
    fn an_end_before_the_start_leaves_the_window_open() {
        let mut windows = with(&[(caller(5, 1), "a")]);
        let mut at =
            |tsc| end(&mut windows, caller(5, 1), &End { tsc: Some(Tsc(tsc)), ..End::of(WindowId(1)) });
        assert_eq!([at(99), at(100)], [Err(Code::BadRequest), Ok(1)]);
    }

    #[test]
    fn a_window_lasts_as_long_as_its_holder_or_its_job_and_else_expires() {
        let inside = Caller { job: Some(WindowId(1)), ..caller(5, 2) };
        let mut windows =
            with(&[(caller(0, 1), "job"), (inside, "a"), (caller(5, 3), "held"), (caller(5, 3), "a")]);
        let after = |days: u64| {
            windows.overdue(&Limits::default(), Instant::now() + Duration::from_secs(days * 86_400))
        };
        assert_eq!(
            [after(6), after(8), after(91)],
            [vec![], vec![WindowId(4)], vec![WindowId(1), WindowId(4)]]
        );
        assert_eq!(windows.held_by(caller(5, 3)), [WindowId(3)]);
        assert_eq!(windows.close(WindowId(1)), [WindowId(2)]);
    }
}
