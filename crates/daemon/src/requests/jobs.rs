//! Jobs, and which processes are inside them.
//!
//! A job is a window that an admin opened with the label `job` or with a cgroup.

use std::path::Path;

use hwtally_hw::cgroup::Cgroup;
use hwtally_model::{CpuList, Labels, Window};
use hwtally_protocol::{Code, Refusal, excerpt};

use super::caller::{Credentials, Role};
use crate::policy::uid_of;

/// The labels that say what a job is. A user inside a job cannot choose them.
const IDENTITY: [&str; 7] =
    [Window::JOB, Window::USER, Window::UID, Window::CPUS, Window::NODES, Window::CGROUP, Window::GPUS];
/// A scheduler sets a cgroup up in steps, so one that has appeared is looked at this many times.
const LOOKS: u8 = 5;
/// Schedulers' hooks give jobs' windows names that begin with this and a digit.
const NAME_PREFIX: &str = "job-";

pub struct Job {
    /// The labels that each window inside the job gets.
    pub identity: Labels,
    owner: Option<u32>,
    pub cpus: Option<CpuList>,
    pub cgroup: Option<Cgroup>,
    /// Where a scheduler will make its cgroup. That may go, and come back for the job's next step.
    awaited: Vec<String>,
    /// Whether its CPUs are still to be learnt from that cgroup.
    awaits_cpus: bool,
    /// How many more times to look at that cgroup, once it is there.
    looks_left: u8,
    pub wants_counters: bool,
}

/// How surely a process is inside a job. Of several jobs, the surest is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// It belongs to the job's owner.
    Owner,
    /// It also runs only on the job's CPUs.
    Affinity,
    Cgroup,
}

impl Job {
    /// The job that an admin's window with these labels stands for.
    pub fn labelled(labels: &Labels) -> Option<Job> {
        labels.get(Window::JOB)?;
        let identity = IDENTITY.iter().filter_map(|&key| Some((key.to_owned(), labels.get(key)?.clone())));
        let patterns = labels.get(Window::CGROUP_AT).into_iter().flat_map(|list| list.split(':'));
        let awaited: Vec<_> =
            patterns.map(|it| Path::new(Window::CGROUP_ROOT).join(it).display().to_string()).collect();
        Some(Job {
            identity: identity.collect(),
            owner: labels.get(Window::UID).or(labels.get(Window::USER)).and_then(|user| uid_of(user).ok()),
            cpus: labels.get(Window::CPUS).and_then(|list| list.parse().ok()),
            cgroup: labels.get(Window::CGROUP).and_then(|path| Cgroup::at(Path::new(path))),
            looks_left: if awaited.is_empty() { 0 } else { LOOKS },
            awaited,
            awaits_cpus: !labels.contains_key(Window::CPUS),
            wants_counters: labels.contains_key(Window::HWPERF),
        })
    }

    pub fn labelled_by(role: Role, labels: &Labels) -> Option<Job> {
        (role == Role::Admin).then(|| Job::labelled(labels))?
    }

    pub fn id(&self) -> &str {
        self.identity.get(Window::JOB).map_or("", String::as_str)
    }

    /// Whether the job's cgroup is still there, if the job ends with that.
    pub fn is_alive(&self) -> Option<bool> {
        let path = self.identity.get(Window::CGROUP).filter(|it| it.starts_with(Window::CGROUP_ROOT));
        path.filter(|_| !self.awaits_cgroup()).map(|path| Path::new(path).is_dir())
    }

    /// Whether its cgroup is made after its window opens.
    pub fn awaits_cgroup(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Whether it may run on any CPU. That is known only once a scheduler has had time to confine it.
    pub fn is_unconfined(&self) -> bool {
        self.cgroup.is_some() && self.cpus.is_none() && self.looks_left < LOOKS - 1
    }

    pub fn is_being_set_up(&self) -> bool {
        self.looks_left > 0
    }

    /// Looks for the awaited cgroup, and returns the labels that have changed.
    pub fn look_for_cgroup(&mut self) -> Labels {
        let folders = self.awaited.iter().flat_map(|it| glob::glob(it)).flatten();
        let known = self.cgroup.iter().map(|cgroup| cgroup.path().to_owned());
        let found =
            known.chain(folders.flatten()).filter_map(|it| Cgroup::at(&it)).find(Cgroup::has_processes);
        let Some(cgroup) = found else { return Labels::new() };
        self.looks_left = self.looks_left.saturating_sub(1);
        if self.awaits_cpus {
            self.cpus = cgroup.own_cpus().or(self.cpus.take());
        }
        let mut labels = Labels::from([(Window::CGROUP.into(), cgroup.path().display().to_string())]);
        labels.extend(
            self.cpus.iter().filter(|_| self.awaits_cpus).map(|it| (Window::CPUS.into(), it.to_string())),
        );
        labels.retain(|key, text| self.identity.insert(key.clone(), text.clone()).as_ref() != Some(text));
        self.cgroup = Some(cgroup);
        labels
    }

    /// Admins and operators also work beside jobs. So only a cgroup ties an admin to one, and an operator
    /// who runs on other CPUs is outside it, unless the node is a model.
    pub fn holds(&self, process: &Credentials, role: Role, is_live: bool) -> Option<Evidence> {
        if self.owner.is_some_and(|owner| owner != process.uid) {
            return None;
        }
        if self.identity.get(Window::CGROUP).is_some_and(|it| it.starts_with(Window::CGROUP_ROOT)) {
            return self.cgroup.as_ref()?.holds(process.pid?).then_some(Evidence::Cgroup);
        }
        self.owner.filter(|_| role != Role::Admin)?;
        match self.cpus.as_ref().zip(process.pid).map(|(cpus, pid)| runs_only_on(cpus, pid)) {
            Some(true) => Some(Evidence::Affinity),
            Some(false) if role == Role::Operator && is_live => None,
            _ => Some(Evidence::Owner),
        }
    }

    /// Refuses what would let a user inside this job pass for another job.
    pub fn check_mark(&self, name: Option<&str>, labels: &Labels) -> Result<(), Refusal> {
        let refuse = |why: String| Err(Code::NotPermitted.because(why));
        if let Some((prefix, rest)) = name.and_then(|name| name.split_at_checked(NAME_PREFIX.len()))
            && prefix.eq_ignore_ascii_case(NAME_PREFIX)
            && rest.starts_with(|first: char| first.is_ascii_digit())
        {
            return refuse(format!("names such as {NAME_PREFIX}4711 are the scheduler's; choose another"));
        }
        // A scaling study labels its own runs with their nodes, which poses as nothing if the job does not say.
        let is_taken = |key: &&str| *key != Window::NODES || self.identity.contains_key(*key);
        let differs = |key: &&str| labels.get(*key).is_some_and(|it| Some(it) != self.identity.get(*key));
        match IDENTITY.into_iter().filter(is_taken).find(differs) {
            Some(key) => refuse(format!("inside a job, the label {key:?} is the job's own; leave it out")),
            None => Ok(()),
        }
    }
}

/// Makes `labels` those of a job in the cgroup at `path`.
pub fn label_with_cgroup(name: &str, path: &Path, labels: &mut Labels) -> Result<(), Refusal> {
    let cgroup = Cgroup::at(path).ok_or_else(|| {
        let (path, root) = (excerpt(&path.to_string_lossy()), Window::CGROUP_ROOT);
        Code::BadRequest.because(format!("{path} is no cgroup; give a folder under {root}"))
    })?;
    labels.entry(Window::JOB.to_owned()).or_insert_with(|| name.to_owned());
    if let Some(cpus) = cgroup.own_cpus() {
        labels.entry(Window::CPUS.to_owned()).or_insert_with(|| cpus.to_string());
    }
    labels.insert(Window::CGROUP.to_owned(), cgroup.path().display().to_string());
    Ok(())
}

fn runs_only_on(cpus: &CpuList, pid: i32) -> bool {
    hwtally_hw::clock::allowed_cpus_of(pid).is_ok_and(|allowed| allowed.0.is_subset(&cpus.0))
}
