//! How long a user waits: for a mark, and for a whole `run`.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    process::Command,
    sync::Arc,
    thread,
    time::Instant,
};

use hwtally_hw::Host;
use hwtally_model::Sample;
use hwtally_sampler::{Occasion, Sampler, Settings};
use hwtally_testkit::{Row, Run, hwtally};

use crate::{
    daemon::{Daemon, SOFTWARE_EVENTS},
    median,
};

const MARKS: [&[u8]; 2] = [b"{\"op\":\"start\",\"name\":\"a\"}\n", b"{\"op\":\"end\",\"name\":\"a\"}\n"];

/// The median time of each contender in microseconds. They take turns, `in_a_row` calls at a time.
fn race<const N: usize>(
    turns: usize,
    in_a_row: usize,
    mut contenders: [&mut dyn FnMut(usize); N],
) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..turns {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            for call in 0..in_a_row {
                let began = Instant::now();
                contender(call);
                times.push(began.elapsed().as_secs_f64() * 1e6);
            }
        }
    }
    times.map(median)
}

fn exchange(mut stream: &UnixStream, call: usize, expected: &[u8]) {
    let mut answer = [0; 256];
    stream.write_all(MARKS[call % 2]).unwrap();
    let length = stream.read(&mut answer).unwrap();
    assert!(answer[..length].ends_with(expected));
}

pub fn exact_mark() {
    let daemon = Daemon::on_software_events("1s");
    let to_daemon = UnixStream::connect(&daemon.socket).unwrap();
    let (to_echo, echo) = UnixStream::pair().unwrap();
    thread::spawn(move || {
        let mut line = [0; 256];
        while let Ok(length @ 1..) = (&echo).read(&mut line) {
            (&echo).write_all(&line[..length])?;
        }
        io::Result::Ok(())
    });
    let mut settings = Settings::default();
    settings.request.events.push(SOFTWARE_EVENTS.to_owned());
    let mut sampler = Sampler::open(Arc::new(Host::live()), &settings).unwrap();
    let mut sample = Sample::zeroed(sampler.header().series.len());

    let [mark, echo, sample] = race(
        20,
        200,
        [
            &mut |call| exchange(&to_daemon, call, b"\"exact\":true}\n"),
            &mut |call| exchange(&to_echo, call, b"\"a\"}\n"),
            &mut |_| sampler.sample(&mut sample, Occasion::Mark),
        ],
    );
    let ratio = mark / (echo + sample);
    let row = Row {
        measure: "Exact mark, round trip",
        result: format!("{mark:.1} µs; echo {echo:.1} µs plus one sample {sample:.1} µs ({ratio:.2})"),
        target: "at most 3 times",
        met: ratio <= 3.0,
        ran_on: "live",
    };
    println!("{row}");
}

pub fn run_true() {
    // With a sampling flag it never joins the system's daemon, which would be quicker.
    let mut ours = |_| drop(hwtally!("run", "--profile", "default", "--", "true").succeeds());
    let mut perfs = |_| drop(Command::new("perf").args(["stat", "-a", "--", "true"]).succeeds());
    let [ours, perf] = race(31, 1, [&mut ours, &mut perfs]).map(|microseconds| microseconds / 1e3);
    let row = Row {
        measure: "`hwtally run -- true`, start to report",
        result: format!("{ours:.1} ms; `perf stat -a -- true` {perf:.1} ms ({:.2})", ours / perf),
        target: "no slower",
        met: ours <= perf,
        ran_on: "live",
    };
    println!("{row}");
}
