//! Whose windows a name means, when several users have used it.
//!
//! A job keeps its name against everyone. Otherwise the name belongs to the reader, and to the users who
//! marked it outside any job. So what a user marks inside a job never stands in for another's window.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt};

use hwtally_model::{Labels, Window, WindowId};
use nix::unistd::geteuid;

use super::recording::Recording;
use crate::window_index::Role;

/// How strong a user's claim to a name is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// The user is not the reader, and has marked it only inside jobs.
    InsideJob,
    Trusted,
    /// It is the name of a job.
    Job,
}

/// Judges the windows of one recording.
#[derive(Clone, Copy)]
pub struct Referee {
    reader: u32,
    /// The owner of the files, who is taken for the daemon's user.
    owner: u32,
}

impl Recording {
    pub fn referee(&self) -> Referee {
        Referee { reader: geteuid().as_raw(), owner: self.path().metadata().map_or(0, |found| found.uid()) }
    }
}

impl Referee {
    /// Only these users can open a job.
    pub fn is_admin(self, uid: u32) -> bool {
        uid == 0 || uid == self.owner
    }

    pub fn is_job(self, window: &Window) -> bool {
        self.standing(window.uid, &window.labels) == Standing::Job
    }

    pub fn standing(self, uid: u32, labels: &Labels) -> Standing {
        self.standing_in(uid, Role::of(labels))
    }

    pub(super) fn standing_in(self, uid: u32, role: Role) -> Standing {
        match role {
            Role::InsideJob if uid != self.reader => Standing::InsideJob,
            Role::Job if self.is_admin(uid) => Standing::Job,
            _ => Standing::Trusted,
        }
    }
}

/// The users of one name, each with their best standing and their latest window.
#[derive(Default)]
pub struct Namesakes(BTreeMap<u32, (Standing, WindowId)>);

impl Namesakes {
    pub fn note(&mut self, uid: u32, standing: Standing, window: WindowId) {
        let (best, latest) = self.0.entry(uid).or_insert((standing, window));
        (*best, *latest) = (standing.max(*best), window.max(*latest));
    }

    /// The users with the best standing, each with their latest window.
    pub fn owners(&self) -> impl Iterator<Item = (u32, WindowId)> {
        let best = self.best();
        self.0.iter().filter(move |(_, it)| Some(it.0) == best).map(|(&uid, it)| (uid, it.1))
    }

    pub fn is_owner(&self, uid: u32) -> bool {
        self.owners().any(|(owner, _)| owner == uid)
    }

    /// Whether some user's claim is weaker than another's, or all are too weak to share the name.
    pub fn is_contested(&self) -> bool {
        self.0.len() > 1 && (self.owners().count() < self.0.len() || self.is_undecided())
    }

    /// Whether several users have marked it, and all only inside their jobs.
    pub fn is_undecided(&self) -> bool {
        self.0.len() > 1 && self.best() == Some(Standing::InsideJob)
    }

    pub fn best(&self) -> Option<Standing> {
        self.0.values().map(|&(standing, _)| standing).max()
    }
}
