//! The ranks of one node. They meet at an abstract socket, and whoever binds it first is the leader.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use hwtally_model::WindowId;
use nix::{
    sys::socket::{getsockopt, sockopt::PeerCredentials},
    unistd::geteuid,
};
use serde::{Deserialize, Serialize};

use super::{
    Launch,
    launch::hash,
    waiting::{Outlook, wait_until},
};
use crate::recording::{Interrupts, run::counting::Chosen};

/// How long a leader whose command has ended waits for ranks that have not shown up. They may not use hwtally.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a rank waits for the team of an earlier `hwtally run` to give up its socket.
const EARLIER_TEAM: Duration = Duration::from_secs(60);

/// What a rank needs to know of its node's window.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub socket: PathBuf,
    pub window: WindowId,
    pub chosen: Chosen,
    pub is_room_left: bool,
    pub is_live: bool,
}

pub enum Place {
    Leader(Team),
    /// The leader waits for as long as the connection is open.
    Member(Invitation, UnixStream),
}

pub struct Team {
    listener: UnixListener,
    leader: u32,
    size: Option<u32>,
}

/// The ranks that have joined, the leader too, and the connections of those that still run.
#[derive(Default)]
struct Roll {
    ranks: BTreeSet<u32>,
    running: Vec<UnixStream>,
}

pub struct Members {
    roll: Arc<Mutex<Roll>>,
    size: Option<u32>,
    since: Instant,
}

/// An abstract socket has no permissions, so each side checks the other.
fn is_ours(stream: &UnixStream) -> bool {
    getsockopt(stream, PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

impl Team {
    pub fn find_place(launch: &Launch) -> Result<Place> {
        let address = SocketAddr::from_abstract_name(format!(
            "hwtally-{}-{:x}",
            geteuid(),
            hash(&(launch.id, &launch.node))
        ))?;
        let began = Instant::now();
        while began.elapsed() < EARLIER_TEAM {
            match UnixListener::bind_addr(&address) {
                Ok(listener) => {
                    return Ok(Place::Leader(Team {
                        listener,
                        leader: launch.rank,
                        size: launch.local_size,
                    }));
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => return Err(error).context("cannot make a socket for this node's ranks"),
            }
            // It fails if the leader has failed, or has this rank already.
            match join(&address, launch.rank) {
                Ok(place) => return Ok(place),
                Err(_) => thread::sleep(Duration::from_millis(20)),
            }
        }
        bail!(
            "another program has the socket of this node's ranks; is an earlier `hwtally run` still running?"
        )
    }

    /// Lets the other ranks in, from another thread, until all have come.
    pub fn invite(self, invitation: Invitation) -> Result<Members> {
        let Team { listener, leader, size } = self;
        let roll = Arc::new(Mutex::new(Roll { ranks: [leader].into(), running: Vec::new() }));
        let (members, line) = (
            Members { roll: roll.clone(), size, since: Instant::now() },
            serde_json::to_string(&invitation)?,
        );
        thread::Builder::new().name("ranks".into()).spawn(move || {
            let roll = || roll.lock().unwrap_or_else(PoisonError::into_inner);
            while size.is_none_or(|size| roll().ranks.len() < size as usize) {
                let Ok((mut stream, _)) = listener.accept() else { return };
                let mut rank = [0; 4];
                if is_ours(&stream) && stream.read_exact(&mut rank).is_ok() {
                    let mut roll = roll();
                    if roll.ranks.insert(u32::from_le_bytes(rank))
                        && writeln!(stream, "{line}").and_then(|()| stream.set_nonblocking(true)).is_ok()
                    {
                        roll.running.push(stream);
                    }
                }
            }
        })?;
        Ok(members)
    }
}

fn join(address: &SocketAddr, rank: u32) -> io::Result<Place> {
    let mut stream =
        Some(UnixStream::connect_addr(address)?).filter(is_ours).ok_or(ErrorKind::PermissionDenied)?;
    stream.write_all(&rank.to_le_bytes())?;
    let mut line = String::new();
    BufReader::new(&stream).read_line(&mut line)?;
    Ok(Place::Member(serde_json::from_str(&line)?, stream))
}

impl Members {
    /// Returns the ranks of the node, once all have ended.
    pub fn wait(self, interrupts: &Interrupts) -> BTreeSet<u32> {
        let roll = || self.roll.lock().unwrap_or_else(PoisonError::into_inner);
        wait_until(PATIENCE, || {
            let Roll { ranks, running } = &mut *roll();
            running.retain_mut(|stream| {
                stream.read(&mut [0]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
            });
            let are_all_here =
                self.size.is_some_and(|size| ranks.len() >= size as usize) || self.since.elapsed() > PATIENCE;
            match running.is_empty() {
                true if are_all_here => Outlook::Done,
                false if interrupts.received().is_none() => Outlook::Working,
                _ => Outlook::Silent,
            }
        });
        std::mem::take(&mut roll().ranks)
    }
}
