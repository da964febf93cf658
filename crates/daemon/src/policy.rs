//! What clients may do.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use nix::unistd::{Gid, Group, User, geteuid};
use serde::Deserialize;

#[derive(Clone, Default)]
pub struct Policy {
    pub limits: Limits,
    pub may_pause: Vec<Grant>,
}

/// The `[limits]` of the config. All but `connections` are for each user.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub connections: u32,
    pub connections_per_user: u32,
    pub open_windows_per_user: u32,
    pub forced_samples_per_second: u32,
    pub request_bytes_per_second: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            connections: 4096,
            connections_per_user: 1024,
            open_windows_per_user: 1024,
            forced_samples_per_second: 10,
            request_bytes_per_second: ByteSize::mib(1),
        }
    }
}

/// Root and the daemon's own user could read the counters themselves, so no rate binds them.
pub fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == geteuid().as_raw()
}

#[derive(Clone, Copy)]
pub enum Grant {
    Everyone,
    User(u32),
    PrimaryGroup(u32),
}

impl Grant {
    /// Looks up `*`, a user or an `@group`. Requests then never wait for the user database.
    pub fn named(name: &str) -> Result<Vec<Grant>> {
        if name == "*" {
            return Ok(vec![Grant::Everyone]);
        }
        let Some(group) = name.strip_prefix('@') else { return Ok(vec![Grant::User(uid_of(name)?)]) };
        let gid = gid_of(group)?;
        let members = Group::from_gid(gid)?.map(|group| group.mem).unwrap_or_default();
        let users = members.iter().filter_map(|member| uid_of(member).ok()).map(Grant::User);
        Ok(users.chain([Grant::PrimaryGroup(gid.as_raw())]).collect())
    }

    pub fn covers(self, uid: u32, gid: u32) -> bool {
        match self {
            Grant::Everyone => true,
            Grant::User(user) => user == uid,
            Grant::PrimaryGroup(group) => group == gid,
        }
    }
}

fn uid_of(user: &str) -> Result<u32> {
    let look_up =
        || Ok(User::from_name(user)?.with_context(|| format!("there is no user {user:?}"))?.uid.as_raw());
    user.parse().or_else(|_| look_up())
}

pub fn gid_of(group: &str) -> Result<Gid> {
    let missing = || format!("there is no group {group:?}; create it with `groupadd --system`");
    group.parse().map(Gid::from_raw).or_else(|_| Ok(Group::from_name(group)?.with_context(missing)?.gid))
}
