//! One client: lines in, answers out, in order.

use std::{
    io::{self, ErrorKind},
    mem,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use hwtally_protocol::{Code, Refusal, Reply, Request, limits};
use tokio::{
    sync::oneshot,
    task::yield_now,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Caller, Common, Receipt,
    peer::{Peer, lines_of},
};
use crate::marks::{Batch, Unplaced};

/// How long a client may take to finish a line, or to make room for an answer.
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_BATCH: usize = 128;

pub struct Connection {
    common: Rc<Common>,
    caller: Caller,
    peer: Arc<Peer>,
    steps: Vec<Result<Unplaced, Refusal>>,
    /// The batch that is under way. There is at most one, which bounds the memory that a client can take.
    under_way: Option<oneshot::Receiver<Vec<u8>>>,
    /// The name of a start that was just refused. Its end must not close some other window of that name.
    refused_start: Option<String>,
}

impl Connection {
    pub fn new(common: Rc<Common>, caller: Caller, peer: Arc<Peer>) -> Self {
        Connection { common, caller, peer, steps: Vec::new(), under_way: None, refused_start: None }
    }

    pub async fn serve(mut self) {
        if let Err(error) = self.converse().await
            && matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::InvalidData)
        {
            tracing::warn!("dropped a connection of uid {}: {error}", self.caller.uid);
        }
        self.common.desk.borrow_mut().hang_up(self.caller);
        if let Some(batch) = self.under_way.take() {
            let _ = batch.await;
        }
        self.common.admission.borrow_mut().leave(self.caller);
    }

    async fn converse(&mut self) -> io::Result<()> {
        let mut input = Vec::new();
        let mut finish_line_by = None;
        loop {
            let received = match finish_line_by {
                None => self.receive(&mut input).await?,
                Some(deadline) => match timeout_at(deadline, self.receive(&mut input)).await {
                    Ok(received) => received?,
                    Err(_) => {
                        return self.dismiss(Code::BadRequest.because("a line was left unfinished")).await;
                    }
                },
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

    /// Appends what has arrived; 0 means the end. An idle connection holds no buffer.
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
            input.reserve(limits::LINE);
            match peer.stream.try_read_buf(input) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => input.shrink_to_fit(),
                received => return received,
            }
        }
    }

    async fn answer_all(&mut self, lines: &[u8]) -> io::Result<()> {
        let throttle = self.common.desk.borrow_mut().throttle(self.caller, lines.len());
        if !throttle.is_zero() {
            sleep(throttle).await;
        }
        for line in lines.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
        {
            // Marks change the windows and reach the sampler with no `await` between, so in one order for all.
            if self.steps.is_empty() {
                self.settle().await?;
                self.common.admission.borrow_mut().has_spoken(self.caller);
            }
            match Request::parse(line) {
                Ok(request) => self.answer(request).await?,
                Err(refusal) => self.steps.push(Err(refusal)),
            }
            if self.steps.len() == LARGEST_BATCH {
                self.submit();
            }
        }
        self.submit();
        tokio::task::consume_budget().await;
        Ok(())
    }

    async fn answer(&mut self, request: Request) -> io::Result<()> {
        let (caller, refused_start) = (self.caller, self.refused_start.take());
        let step = match request {
            Request::Start(start) => {
                let name = start.name.clone();
                self.common
                    .desk
                    .borrow_mut()
                    .start(caller, start)
                    .inspect_err(|_| self.refused_start = Some(name))
            }
            Request::End(end) if end.tsc.is_some() && end.name.is_some() && end.name == refused_start => {
                Err(Code::NoSuchWindow.because("the start of this window was refused"))
            }
            Request::End(end) => self.common.desk.borrow_mut().end(caller, end),
            Request::Status | Request::Pause { .. } | Request::Resume => {
                return self.answer_with_status(request).await;
            }
        };
        self.steps.push(step);
        Ok(())
    }

    async fn answer_with_status(&mut self, request: Request) -> io::Result<()> {
        self.submit();
        self.settle().await?;
        let desk = &self.common.desk;
        let outcome = match request {
            Request::Pause { hold } => {
                let pausing = desk.borrow_mut().pause(self.caller, hold);
                pausing.await.inspect_err(|_| desk.borrow_mut().withdraw_pause(self.caller))
            }
            Request::Resume => {
                let resuming = desk.borrow_mut().resume(self.caller);
                resuming.await
            }
            _ => Ok(()),
        };
        let reply = outcome.map_or_else(Reply::Refused, |()| Reply::Status(desk.borrow().status().into()));
        self.send(&lines_of([reply])).await?;
        yield_now().await;
        Ok(())
    }

    fn submit(&mut self) {
        if !self.steps.is_empty() {
            let (receipt, under_way) = Receipt::to(&self.peer);
            self.under_way = Some(under_way);
            self.common
                .desk
                .borrow()
                .submit(Batch { steps: mem::take(&mut self.steps), receipt: Some(receipt) });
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
