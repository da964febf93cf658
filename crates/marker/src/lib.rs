//! Marks from inside a program: the Rust guard and the C library.
//!
//! ```no_run
//! let mut window = hwtally_marker::Window::start("solve");
//! window.label("n", "20000");
//! // The work goes here. The window ends when it is dropped.
//! ```
//!
//! Marks go to the daemon at `$HWTALLY_SOCKET`, or else to the system's. With no daemon they do nothing,
//! and with a stuck one they give up. Nothing here starts a thread or touches a signal.

mod buffered;
mod c;
mod link;
mod lock;
mod marks;
mod process;
mod regions;
mod windows;

use std::marker::PhantomData;

use windows::Handle;

/// A window that ends when it is dropped, on whichever thread.
#[derive(Debug)]
#[must_use = "the window ends when this is dropped"]
pub struct Window(Handle);

impl Window {
    /// Waits until the daemon has taken a sample, as the end will too, so the counts are exact.
    pub fn start(name: &str) -> Window {
        Window(marks::start(name))
    }

    /// Only reads the TSC, as the end will too, so the counts are interpolated between samples.
    /// The daemon hears of it at [`flush`], at exit, or when this thread's buffer is full.
    pub fn start_buffered(name: &str) -> Window {
        Window(marks::start_buffered(name))
    }

    /// Attaches text, such as a problem size.
    pub fn label(&mut self, key: &str, text: &str) {
        marks::label(self.0, key, text);
    }

    /// Attaches a result, such as a rate.
    pub fn value(&mut self, key: &str, number: f64) {
        marks::value(self.0, key, number);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        marks::end(self.0);
    }
}

/// A call of a region, which this thread counts by itself. It ends when it is dropped.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a> {
    name: &'a str,
    _on_one_thread: PhantomData<*const ()>,
}

impl<'a> Region<'a> {
    /// Calls of one name add up, and a region that starts within another is its child. The daemon hears of
    /// them at [`flush`] or at exit.
    pub fn start(name: &'a str) -> Self {
        regions::start(name.as_bytes());
        Region { name, _on_one_thread: PhantomData }
    }
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        regions::end(self.name.as_bytes());
    }
}

/// Sends the regions and the buffered windows that any thread has ended. Returns whether every mark since the last
/// call, exact or buffered, was recorded whole.
pub fn flush() -> bool {
    marks::flush()
}
