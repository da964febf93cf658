//! Starts the user's command as if hwtally were not there.

use std::{
    env,
    ffi::{CString, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

use anyhow::{Context, Result};
use hwtally_protocol::SOCKET_VARIABLE;
use nix::{
    errno::Errno,
    spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp},
    sys::{
        signal::{SigSet, Signal},
        wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid},
    },
    unistd::{Pid, gettid},
};

use super::{Interrupts, interrupts::Watcher, warn};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Status(u8),
    Killed(Signal),
    NotStarted(Errno),
}

impl Exit {
    /// As a shell would give it.
    pub fn status(self) -> u8 {
        match self {
            Exit::Status(status) => status,
            Exit::Killed(signal) => 128 + signal as u8,
            Exit::NotStarted(Errno::ENOENT) => 127,
            Exit::NotStarted(_) => 126,
        }
    }
}

/// A thread that does nothing but run the command. Counters that are attached to it are inherited by each
/// run, and take in nothing of the rest of this process.
pub struct Launcher {
    pub thread_id: Pid,
    orders: Sender<Option<PathBuf>>,
    exits: Receiver<Result<Exit>>,
}

impl Launcher {
    pub fn new(command: &[OsString], interrupts: &Interrupts) -> Result<Launcher> {
        let words =
            command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let watcher = Arc::clone(&interrupts.watcher);
        let (orders, next_order) = mpsc::channel::<Option<PathBuf>>();
        let (report_exit, exits) = mpsc::channel();
        let (report_id, thread_id) = mpsc::channel();
        thread::Builder::new().name("launcher".to_owned()).spawn(move || {
            let _ = report_id.send(gettid());
            for socket in next_order {
                let _ = report_exit.send(run(&words, socket.as_deref(), &watcher));
            }
        })?;
        Ok(Launcher { thread_id: thread_id.recv()?, orders, exits })
    }

    /// Runs the command to its end, with `socket` in its environment.
    pub fn run(&self, socket: Option<&Path>) -> Result<Exit> {
        self.orders.send(socket.map(std::path::absolute).transpose()?)?;
        self.exits.recv()?
    }
}

fn run(words: &[CString], socket: Option<&Path>, watcher: &Watcher) -> Result<Exit> {
    let program = words.first().context("no command was given")?;
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&watcher.original_mask)?;
    // Rust programs ignore SIGPIPE, and children would inherit that.
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
    attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    let (actions, environment) = (PosixSpawnFileActions::init()?, environment(socket)?);

    // Under the lock, a signal either comes before the start or finds the child.
    let mut state = watcher.state();
    if let Some(signal) = state.received {
        return Ok(Exit::Killed(signal));
    }
    let child = match posix_spawnp(program, &actions, &attributes, words, &environment) {
        Ok(child) => *state.child.insert(child),
        Err(errno) => {
            warn(format_args!("cannot run {}: {}", program.to_string_lossy(), errno.desc()));
            return Ok(Exit::NotStarted(errno));
        }
    };
    drop(state);

    // The child is reaped only when no signal can be sent to its id any more.
    let _ = waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
    watcher.state().child = None;
    Ok(match waitpid(child, None).context("cannot learn how the command ended")? {
        WaitStatus::Signaled(_, signal, _) => Exit::Killed(signal),
        WaitStatus::Exited(_, status) => Exit::Status(status as u8),
        other => anyhow::bail!("the command neither exited nor was killed: {other:?}"),
    })
}

fn environment(socket: Option<&Path>) -> Result<Vec<CString>> {
    let inherited = env::vars_os().filter(|(name, _)| socket.is_none() || name != SOCKET_VARIABLE);
    let variables = inherited.chain(socket.map(|path| (SOCKET_VARIABLE.into(), path.into())));
    variables
        .map(|(name, value)| Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?))
        .collect()
}
