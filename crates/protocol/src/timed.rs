//! A stream that waits until a deadline, however often signals interrupt it.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, ppoll},
    sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr},
};

const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub struct TimedStream {
    stream: UnixStream,
    deadline: Instant,
}

impl TimedStream {
    pub fn connect(path: &Path, timeout: Duration) -> io::Result<Self> {
        let socket = socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        let mut timed = TimedStream { stream: socket.into(), deadline: Instant::now() };
        timed.allow(timeout);
        loop {
            // Only the send time-out limits a `connect` to a daemon whose backlog is full.
            timed.stream.set_write_timeout(Some(timed.time_left()?))?;
            match socket::connect(timed.stream.as_raw_fd(), &UnixAddr::new(path)?) {
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                connected => break connected?,
            }
        }
        timed.stream.set_nonblocking(true)?;
        Ok(timed)
    }

    /// Sets the deadline.
    pub fn allow(&mut self, timeout: Duration) {
        self.deadline = Instant::now() + timeout.min(LONGEST_WAIT);
    }

    pub fn close(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
    }

    fn wait_for(&self, readiness: PollFlags) -> io::Result<()> {
        let mut watched = [PollFd::new(self.stream.as_fd(), readiness)];
        match ppoll(&mut watched, Some(self.time_left()?.into()), None)? {
            0 => Err(ErrorKind::TimedOut.into()),
            _ => Ok(()),
        }
    }
}

impl Read for TimedStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait_for(PollFlags::POLLIN)?;
        self.stream.read(buffer)
    }
}

impl Write for TimedStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.stream.write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait_for(PollFlags::POLLOUT)?,
                written => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
