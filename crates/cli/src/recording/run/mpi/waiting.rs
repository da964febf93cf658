//! Waiting for other ranks and nodes, but not for ever.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How things stand with those that are waited for.
pub enum Outlook {
    Done,
    /// Some are known to be at work.
    Working,
    /// Some are lacking, and nothing says that they will come.
    Silent,
}

/// Waits until all is done, or until there has been silence for `patience`.
pub fn wait_until(patience: Duration, mut look: impl FnMut() -> Outlook) {
    let mut hopeless_since = None;
    loop {
        match look() {
            Outlook::Done => return,
            Outlook::Working => hopeless_since = None,
            Outlook::Silent if hopeless_since.get_or_insert_with(Instant::now).elapsed() >= patience => {
                return;
            }
            Outlook::Silent => {}
        }
        thread::sleep(Duration::from_millis(10));
    }
}
