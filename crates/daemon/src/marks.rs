//! Marks on their way from a client, through the sampler, to the disk.

use std::time::Instant;

use hwtally_model::{Accounts, Edge, Labels, Mark, MarkKind, Tsc, Values, WindowId};
use hwtally_protocol::{Refusal, Reply};

use crate::delay::Arrival;

/// Where a mark's edge is to lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// At a sample that is taken for it.
    Exact,
    /// At the present moment, with no sample, because the user is past the rate of forced samples.
    Now,
    /// At the client's own reading of the TSC.
    Stamped(Tsc),
}

/// A mark that was accepted, but has no edge yet.
pub struct PendingMark {
    pub window: WindowId,
    pub kind: MarkKind,
    pub labels: Labels,
    pub values: Values,
    pub accounts: Option<Box<Accounts>>,
    pub timing: Timing,
    /// This is `None` for a mark that the daemon makes by itself.
    pub arrival: Option<Arrival>,
    /// The windows that expire because of this mark.
    pub expires: Vec<WindowId>,
}

impl PendingMark {
    /// A mark that the daemon makes by itself.
    pub fn bare(window: WindowId, kind: MarkKind, timing: Timing) -> Self {
        let (labels, values, expires) = Default::default();
        PendingMark { window, kind, labels, values, accounts: None, timing, arrival: None, expires }
    }
}

/// A mark that has its edge, but has not been answered yet.
pub struct PlacedMark {
    pub mark: Mark,
    /// When the edge was placed. This is `None` if no wait can move it, as when the client stamped it.
    pub placed: Option<Instant>,
    /// The ends of the windows that expire because of this mark.
    pub expiries: Vec<Mark>,
}

/// The end of a window that nobody ended.
pub fn expiry(window: WindowId, edge: Edge) -> Mark {
    Mark::bare(window, MarkKind::Expire, edge)
}

/// The client that waits for the answers to a batch.
pub trait Responder: Send {
    /// It never blocks.
    fn answer(self: Box<Self>, replies: Vec<Reply>);

    /// Whether the client has hung up.
    fn is_gone(&self) -> bool;
}

/// Marks that arrived together on one connection. Refusals travel along, so that answers keep their order.
pub struct Batch<M> {
    pub marks: Vec<Result<M, Refusal>>,
    /// This is `None` if nobody waits for the answers.
    pub responder: Option<Box<dyn Responder>>,
}
