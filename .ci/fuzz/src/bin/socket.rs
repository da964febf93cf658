//! A line from a client is refused, or survives being written and read again.
#![no_main]

use hwtally_protocol::Request;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    // Escapes can make the written line pass the length limit.
    if let Ok(request) = Request::parse(line)
        && let Ok(written) = request.to_line()
    {
        assert_eq!(Request::parse(&written), Ok(request));
    }
});
