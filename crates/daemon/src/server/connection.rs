//! One client: lines in, answers out, in order.

use std::{
    io::{self, ErrorKind},
    mem,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use hwtally_protocol::{Code, Refusal, Reply, Request, SentAt, limits};
use tokio::{
    sync::oneshot,
    task::yield_now,
    time::{sleep, timeout, timeout_at},
};

use super::{
    peer::{Peer, PeerResponder, lines_of},
    state::ServerState,
};
use crate::{
    delay::Arrival,
    marks::{Batch, PendingMark},
    requests::{Caller, Role},
    slice::Slice,
};

/// How long a client may take to finish a line, or to make room for an answer.
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_BATCH: usize = 128;

pub struct Connection {
    state: Rc<ServerState>,
    caller: Caller,
    peer: Arc<Peer>,
    /// The marks of the batch that is being gathered.
    marks: Vec<Result<PendingMark, Refusal>>,
    /// The batch that is under way. There is at most one, which bounds the memory that a client can take.
    under_way: Option<oneshot::Receiver<Vec<u8>>>,
    /// The name of a start that was just refused. Its end must not close some other window of that name.
    refused_start: Option<String>,
    /// How long the last lines kept this task from reading further ones.
    held_up: Duration,
}

impl Connection {
    pub fn new(state: Rc<ServerState>, caller: Caller, peer: Arc<Peer>) -> Self {
        Connection {
            state,
            caller,
            peer,
            marks: Vec::new(),
            under_way: None,
            refused_start: None,
            held_up: Duration::ZERO,
        }
    }

    pub async fn serve(mut self) {
        if let Err(error) = self.converse().await
            && matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::InvalidData)
        {
            tracing::warn!("dropped a connection of uid {}: {error}", self.caller.uid);
        }
        self.state.dispatcher.borrow_mut().hang_up(self.caller);
        if let Some(batch) = self.under_way.take() {
            let _ = batch.await;
        }
        self.state.admission.borrow_mut().leave(self.caller);
    }

    async fn converse(&mut self) -> io::Result<()> {
        let mut input = Vec::new();
        let mut finish_line_by = None::<Instant>;
        loop {
            let received = match finish_line_by {
                None => self.receive(&mut input).await?,
                Some(deadline) => {
                    match timeout_at(tokio::time::Instant::from_std(deadline), self.receive(&mut input)).await
                    {
                        Ok(received) => received?,
                        Err(_) => {
                            return self
                                .dismiss(Code::BadRequest.because("a line was left unfinished"))
                                .await;
                        }
                    }
                }
            };
            // The last line needs no line ending.
            let newline = input.iter().rposition(|&byte| byte == b'\n');
            let whole = if received == 0 { input.len() } else { newline.map_or(0, |at| at + 1) };
            if whole > 0 {
                self.answer_all(&input[..whole]).await?;
                input = input.split_off(whole);
                finish_line_by = None;
            }
            if received == 0 {
                return self.settle().await;
            }
            if let Err(refusal) = limits::check_line(input.len()) {
                return self.dismiss(refusal).await;
            }
            if !input.is_empty() {
                finish_line_by.get_or_insert_with(|| Instant::now() + PATIENCE);
            }
        }
    }

    /// Appends what has arrived; 0 means the end.
    async fn receive(&mut self, input: &mut Vec<u8>) -> io::Result<usize> {
        let peer = self.peer.clone();
        loop {
            tokio::select! {
                ready = peer.stream.readable() => ready?,
                () = peer.backed_up.notified() => {
                    self.settle().await?;
                    continue;
                }
            }
            let mut buffer = self.state.read_buffer.borrow_mut();
            match peer.stream.try_read(&mut buffer[..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.held_up = Duration::ZERO,
                received => return received.inspect(|&length| input.extend(&buffer[..length])),
            }
        }
    }

    async fn answer_all(&mut self, lines: &[u8]) -> io::Result<()> {
        let at = Instant::now();
        // Whatever kept this task from reading may have kept these lines waiting, too.
        let deaf_for = self.state.heartbeat.deaf_for(at).max(mem::take(&mut self.held_up));
        let throttle = self.state.dispatcher.borrow_mut().throttle(self.caller, lines.len());
        if !throttle.is_zero() {
            sleep(throttle).await;
        }
        for line in lines.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
        {
            // Marks change the windows and reach the sampler with no `await` between, so in one order for all.
            if self.marks.is_empty() {
                self.settle().await?;
                self.state.admission.borrow_mut().has_spoken(self.caller);
            }
            match Request::parse(line) {
                Ok(request) => self.answer(request, Arrival::Read { at, deaf_for }).await?,
                Err(refusal) => self.marks.push(Err(refusal)),
            }
            if self.marks.len() == LARGEST_BATCH {
                self.submit();
            }
        }
        // A client that was answered a moment ago has sent nothing in the meantime.
        if !self.marks.is_empty() {
            self.held_up = at.elapsed();
        }
        self.submit();
        tokio::task::consume_budget().await;
        Ok(())
    }

    async fn answer(&mut self, request: Request, read: Arrival) -> io::Result<()> {
        let (caller, refused_start) = (self.caller, self.refused_start.take());
        let arrival = |sent: Option<SentAt>| {
            let sent = sent.and_then(|sent| Instant::now().checked_sub(sent.elapsed()?));
            sent.map_or(read, Arrival::Sent)
        };
        let mark = match request {
            Request::Start(start) => {
                if start.tsc.is_none() {
                    self.state.heartbeat.note_start(Instant::now());
                }
                let (name, arrival) = (start.name.clone(), arrival(start.sent));
                let started = self.state.dispatcher.borrow_mut().start(caller, start, arrival);
                started.inspect_err(|_| self.refused_start = Some(name))
            }
            Request::End(end) if end.tsc.is_some() && end.name.is_some() && end.name == refused_start => {
                Err(Code::NoSuchWindow.because("the start of this window was refused"))
            }
            Request::End(end) => {
                let arrival = arrival(end.sent);
                self.state.dispatcher.borrow_mut().end(caller, end, arrival)
            }
            other => {
                self.submit();
                self.settle().await?;
                return self.answer_alone(other).await;
            }
        };
        self.marks.push(mark);
        Ok(())
    }

    /// Answers a request that is no mark.
    async fn answer_alone(&mut self, request: Request) -> io::Result<()> {
        let present = self.state.dispatcher.borrow().present(self.caller);
        let done = match (present, request) {
            (Ok(Caller { job: Some(job), uid, .. }), Request::Slice { from }) => {
                let recording = self.state.dispatcher.borrow().status(self.caller).recording;
                let mut chunks = self.state.slices.read(Slice { recording, job, uid, from }).await;
                while let Some(lines) = chunks.recv().await {
                    self.send(&lines).await?;
                }
                return Ok(());
            }
            (Ok(caller), request) => self.control(caller, request).await,
            (Err(refusal), _) => Err(refusal),
        };
        let status = |()| Reply::Status(self.state.dispatcher.borrow().status(self.caller).into());
        self.send(&lines_of([done.map_or_else(Reply::Refused, status)])).await?;
        yield_now().await;
        Ok(())
    }

    async fn control(&self, caller: Caller, request: Request) -> Result<(), Refusal> {
        let dispatcher = &self.state.dispatcher;
        let failed = |what: &'static str| {
            move |error: anyhow::Error| Code::Failed.because(format!("{what}: {error:#}"))
        };
        match request {
            Request::Pause { hold } => {
                let outcome = dispatcher.borrow_mut().pause(caller, hold)?;
                let paused = outcome.done().await.map_err(failed("cannot pause"));
                paused.inspect_err(|_| dispatcher.borrow_mut().withdraw_pause(caller))
            }
            Request::Resume => {
                let Some(outcome) = dispatcher.borrow_mut().resume(caller)? else { return Ok(()) };
                outcome.done().await.map_err(failed("cannot resume"))
            }
            Request::Reload => match &self.state.reloads {
                Some(reloads) if caller.role == Role::Admin => {
                    reloads.ask().done().await.map_err(failed("the old config stays in force"))
                }
                _ => Err(Code::NotPermitted.because("only root and the daemon's user may reload hwtallyd")),
            },
            Request::Slice { .. } => {
                Err(Code::BadRequest.because("you are in no job; read the recording's files"))
            }
            Request::Status | Request::Start(_) | Request::End(_) => Ok(()),
        }
    }

    fn submit(&mut self) {
        if !self.marks.is_empty() {
            // The socket opens before a job's start is answered.
            self.state.follow_jobs();
            let (responder, under_way) = PeerResponder::to(&self.peer);
            self.under_way = Some(under_way);
            let batch = Batch { marks: mem::take(&mut self.marks), responder: Some(responder) };
            self.state.dispatcher.borrow_mut().submit(batch);
        }
    }

    /// Waits until the batch that is under way has been answered in full.
    async fn settle(&mut self) -> io::Result<()> {
        let Some(batch) = &mut self.under_way else { return Ok(()) };
        let unsent = batch.await;
        self.under_way = None;
        self.send(&unsent.map_err(|_| ErrorKind::ConnectionAborted)?).await
    }

    async fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let unread = |_| io::Error::new(ErrorKind::TimedOut, "it does not read its answers");
        timeout(PATIENCE, self.peer.send_all(bytes)).await.map_err(unread)?
    }

    async fn dismiss(&mut self, refusal: Refusal) -> io::Result<()> {
        self.settle().await?;
        self.peer.send_last_words(refusal.clone());
        Err(io::Error::new(ErrorKind::InvalidData, refusal))
    }
}
