//! The functions of include/hwtally.h. Each text argument must be null or end in a zero byte.
#![allow(unsafe_code)]

use std::{
    borrow::Cow,
    ffi::{CStr, c_char, c_int},
};

use nix::errno::Errno;

use crate::{marks, regions, windows::Handle};

/// A C string, whose validity is the caller's promise in the header.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn read(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes())
    }

    fn bytes(&self) -> &[u8] {
        if self.0.is_null() {
            return &[];
        }
        // SAFETY: only C makes a `Text`, and the header requires a terminated string that outlives the call.
        unsafe { CStr::from_ptr(self.0) }.to_bytes()
    }
}

/// A mark may stand between a failed call and the `perror` that reports it.
fn keeping_errno<T>(call: impl FnOnce() -> T) -> T {
    let errno = Errno::last_raw();
    let result = call();
    Errno::set_raw(errno);
    result
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_start(name: Text) -> Handle {
    keeping_errno(|| marks::start(&name.read()))
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_start_buffered(name: Text) -> Handle {
    keeping_errno(|| marks::start_buffered(&name.read()))
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_label(window: Handle, key: Text, text: Text) {
    keeping_errno(|| marks::label(window, &key.read(), &text.read()));
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_value(window: Handle, key: Text, number: f64) {
    keeping_errno(|| marks::value(window, &key.read(), number));
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_end(window: Handle) {
    keeping_errno(|| marks::end(window));
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_region_start(name: Text) {
    keeping_errno(|| regions::start(name.bytes()));
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_region_end(name: Text) {
    keeping_errno(|| regions::end(name.bytes()));
}

#[unsafe(no_mangle)]
extern "C" fn hwtally_flush() -> c_int {
    if keeping_errno(marks::flush) { 0 } else { -1 }
}
