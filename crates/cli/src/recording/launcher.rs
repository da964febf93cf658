//! Starts the user's command as if hwtally were not there.

use std::{
    env,
    ffi::{CStr, CString, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

use anyhow::{Context, Result};
use hwtally_hw::{Host, children};
use hwtally_protocol::SOCKET_VARIABLE;
use nix::{
    errno::Errno,
    spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp},
    sys::{
        prctl,
        signal::{SigSet, Signal},
        wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid},
    },
    unistd::{Pid, gettid},
};

use super::interrupts::{Interrupts, Watcher};
use crate::messages::warn;

const THROUGH_SHELL: [&CStr; 4] = [c"/bin/sh", c"-c", c"exec \"$@\"", c"sh"];
/// Learns of a child's end without reaping it.
const ENDED: WaitPidFlag = WaitPidFlag::WEXITED.union(WaitPidFlag::WNOWAIT);

/// What is added to the command's environment.
pub type Variables = Vec<(&'static str, OsString)>;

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
    orders: Sender<Variables>,
    exits: Receiver<Result<Exit>>,
}

impl Launcher {
    pub fn new(command: &[OsString], interrupts: &Interrupts) -> Result<Launcher> {
        let words =
            command.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        // Where our parent left SIGCHLD ignored, the kernel would discard the command's status.
        signal_hook::flag::register(Signal::SIGCHLD as i32, Arc::default())?;
        let watcher = Arc::clone(&interrupts.watcher);
        let (orders, next_order) = mpsc::channel::<Variables>();
        let (report_exit, exits) = mpsc::channel();
        let (report_id, thread_id) = mpsc::channel();
        thread::Builder::new().name("launcher".to_owned()).spawn(move || {
            let _ = report_id.send(gettid());
            for variables in next_order {
                let _ = report_exit.send(run(&words, variables, &watcher));
            }
        })?;
        Ok(Launcher { thread_id: thread_id.recv()?, orders, exits })
    }

    /// Takes in the descendants that lose their parent, so that the kernel's process accounts include them.
    /// Children that a shell left to this process could not be told from those, and so prevent it.
    pub fn adopt_orphans() {
        if children::list(&Host::live()).is_ok_and(|children| children.is_empty()) {
            let _ = prctl::set_child_subreaper(true);
        }
    }

    /// Between runs: whether an adopted process still runs.
    pub fn has_orphans() -> bool {
        reap_orphans(None) > 0
    }

    /// Runs the command to its end, with `socket` in its environment.
    pub fn run(&self, socket: Option<&Path>) -> Result<Exit> {
        let socket = socket.map(std::path::absolute).transpose()?;
        self.run_with(socket.into_iter().map(|path| (SOCKET_VARIABLE, path.into())).collect())
    }

    pub fn run_with(&self, variables: Variables) -> Result<Exit> {
        self.orders.send(variables)?;
        self.exits.recv()?
    }
}

fn run(words: &[CString], variables: Variables, watcher: &Watcher) -> Result<Exit> {
    let program = words.first().context("no command was given")?;
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&watcher.original_mask)?;
    // Rust programs ignore SIGPIPE, and children would inherit that.
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
    attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    let (actions, environment) = (PosixSpawnFileActions::init()?, environment(variables)?);

    // Under the lock, a signal either comes before the start or finds the child.
    let mut state = watcher.state();
    if let Some(signal) = state.received {
        return Ok(Exit::Killed(signal));
    }
    let spawn = |words: &[CString]| posix_spawnp(&words[0], &actions, &attributes, words, &environment);
    let spawned = match spawn(words) {
        // A script with no `#!` line is the shell's to run, as under `env` or `time`.
        Err(Errno::ENOEXEC) => spawn(&[&THROUGH_SHELL.map(CString::from), words].concat()),
        spawned => spawned,
    };
    let child = match spawned {
        Ok(child) => *state.child.insert(child),
        Err(errno) => {
            warn(format_args!("cannot run {}: {}", program.to_string_lossy(), errno.desc()));
            return Ok(Exit::NotStarted(errno));
        }
    };
    drop(state);

    while children::include_orphans() {
        let _ = waitid(Id::All, ENDED);
        if waitid(Id::Pid(child), ENDED | WaitPidFlag::WNOHANG) != Ok(WaitStatus::StillAlive) {
            break;
        }
        reap_orphans(Some(child));
    }
    // The child is reaped only when no signal can be sent to its id any more.
    let exit = match waitid(Id::Pid(child), ENDED) {
        Ok(WaitStatus::Signaled(_, signal, _)) => Some(Exit::Killed(signal)),
        Ok(WaitStatus::Exited(_, status)) => Some(Exit::Status(status as u8)),
        _ => real_time_signal(child).map(|signal| Exit::Status(128 | signal)),
    };
    watcher.state().child = None;
    let _ = waitpid(child, None);
    reap_orphans(None);
    exit.context("cannot learn how the command ended")
}

/// Reaps each adopted child that has ended, but for the `command`. Returns how many others run on.
fn reap_orphans(command: Option<Pid>) -> usize {
    // This runs inside the window, so procfs is read only if there is a child.
    if !children::include_orphans() || waitid(Id::All, ENDED | WaitPidFlag::WNOHANG) == Err(Errno::ECHILD) {
        return 0;
    }
    let children = children::list(&Host::live()).unwrap_or_default().into_iter().map(Pid::from_raw);
    let runs_on = |&pid: &Pid| waitpid(pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
    children.filter(|&pid| Some(pid) != command).filter(runs_on).count()
}

/// `WaitStatus` has no name for these, but a zombie's status is also the 52nd field of its `stat`.
fn real_time_signal(child: Pid) -> Option<u8> {
    let stat = fs::read_to_string(format!("/proc/{child}/stat")).ok()?;
    stat.rsplit(')').next()?.split_whitespace().nth(52 - 3)?.parse().ok().filter(|&signal| signal > 0)
}

fn environment(added: Variables) -> Result<Vec<CString>> {
    let inherited = env::vars_os().filter(|(name, _)| added.iter().all(|(own, _)| name != own));
    let variables = inherited.chain(added.iter().map(|(name, value)| (name.into(), value.clone())));
    variables
        .map(|(name, value)| Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?))
        .collect()
}
