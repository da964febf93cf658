//! Messages on stderr, limited so that no fault or client can flood the journal.

use std::{
    collections::HashMap,
    io::{self, Write},
    sync::Mutex,
    time::{Duration, Instant},
};

use tracing::{Event, Subscriber, callsite::Identifier};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

use crate::{bucket::Bucket, locked};

const BURST: u32 = 20;
const THEN_ONE_IN: Duration = Duration::from_secs(60);

pub fn start() {
    let format =
        tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    // The journal adds its own time stamps.
    format.without_time().finish().with(RateLimit::default()).init();
}

/// Limits each place in the code by itself, and counts what it leaves out.
#[derive(Default)]
struct RateLimit(Mutex<HashMap<Identifier, (Bucket, u64)>>);

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let mut places = locked(&self.0);
        let (bucket, left_out) = places.entry(event.metadata().callsite()).or_default();
        if !bucket.try_spend(Instant::now(), THEN_ONE_IN, BURST * THEN_ONE_IN) {
            *left_out += 1;
            return false;
        }
        let left_out = std::mem::take(left_out);
        drop(places);
        if left_out > 0 {
            let _ = writeln!(io::stderr(), " INFO {left_out} messages like the next were left out");
        }
        true
    }
}
