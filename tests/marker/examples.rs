//! The examples in crates/marker/examples.

use std::{fs, process::Command};

use hwtally_testkit::{Run, need, tier};
use serde_json::Value;
use tempfile::TempDir;

use crate::setting::{Daemon, Prefix, built, marker};

fn tsc(window: &Value, edge: &str) -> u64 {
    window[edge].as_str().unwrap().parse().unwrap()
}

#[test]
fn c_brackets_openblas_with_the_shared_and_the_static_library() {
    let prefix = need!(Prefix::installed());
    let has_openblas = Command::new("pkg-config").arg("openblas").finish().code == Some(0);
    need!(tier::or_skip(has_openblas.then_some(()), "OpenBLAS"));
    let shared = "$(pkg-config --libs hwtally)";
    let archive = "$(pkg-config --variable=libdir hwtally)/libhwtally.a -lpthread -ldl -lm";
    for library in [shared, archive] {
        let line = format!(
            "cc -Wall -Wextra -Werror $1 $(pkg-config --cflags hwtally) {library} $(pkg-config --cflags --libs openblas)"
        );
        let program = prefix.compile(&line, &marker("examples/dgemm.c"));
        let needs_library =
            Command::new("ldd").arg(&program).succeeds().stdout.contains("libhwtally.so.0 => /");
        assert_eq!(needs_library, library == shared);

        let daemon = Daemon::start();
        let ran = daemon.serving(Command::new(program).arg("200")).succeeds();
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("c[0] = 400\n", ""));
        let window = daemon.expect("cblas_dgemm", 3, "exact");
        assert_eq!(window["labels"]["n"], "200");
        assert!(window["values"]["gflops"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn fortran_nests_buffered_windows_in_an_exact_one() {
    need!(tier::program("gfortran"));
    let line = "gfortran -std=f2008 -Wall -Wextra -Werror $(pkg-config --variable=fortran_module hwtally) $1 \
                $(pkg-config --libs hwtally)";
    let prefix = need!(Prefix::installed());
    let mut program = Command::new(prefix.compile(line, &marker("examples/triad.f90")));
    assert_eq!(program.env("HWTALLY_SOCKET", prefix.path().join("none")).succeeds().stdout, "recorded: F\n");

    let daemon = Daemon::start();
    assert_eq!(daemon.serving(&mut program).succeeds().stdout, "recorded: T\n");
    let (whole, pass) = (daemon.expect("triad", 1, "exact"), daemon.expect("pass", 5, "interpolated"));
    assert_eq!((&whole["labels"]["language"], &whole["values"]["sum"]), (&"Fortran".into(), &6e6.into()));
    let edges = [(&whole, "start_tsc"), (&pass, "start_tsc"), (&pass, "end_tsc"), (&whole, "end_tsc")];
    assert!(edges.map(|(window, edge)| tsc(window, edge)).is_sorted());
}

#[test]
fn rust_sends_what_threads_left_behind_at_exit() {
    let folder = TempDir::new().unwrap();
    let mut rustc = Command::new(need!(tier::program("rustc")));
    rustc.args(["--edition=2024", "-Dwarnings", "-L"]).arg(built());
    rustc.arg(format!("--extern=hwtally_marker={}", built().join("libhwtally_marker.rlib").display()));
    rustc.arg(marker("examples/sort.rs")).arg("--out-dir").arg(folder.path()).succeeds();

    let daemon = Daemon::start();
    daemon.serving(&mut Command::new(folder.path().join("sort"))).succeeds();
    assert_eq!(daemon.expect("sort", 1, "exact")["values"]["first"], 80_000.0);
    daemon.expect("share", 5, "interpolated");
    let report =
        hwtally_testkit::hwtally!("report", daemon.recording(), "--window", "hwtally.regions", "--json")
            .succeeds()
            .json();
    assert_eq!((&report["scope"]["kind"], &report["regions"][0]["calls"]), (&"thread".into(), &5.into()));
}

#[test]
fn the_header_suits_cxx_and_uninstall_leaves_no_file() {
    need!(tier::program("c++"));
    let prefix = need!(Prefix::installed());
    let source = prefix.path().join("main.cc");
    fs::write(&source, "#include <hwtally.h>\nint main() { return hwtally_flush(); }\n").unwrap();
    let line = "c++ -Wall -Wextra -Werror -pedantic $1 $(pkg-config --cflags --libs hwtally)";
    Command::new(prefix.compile(line, &source)).succeeds();

    prefix.make("uninstall");
    let left = Command::new("find")
        .args(["lib", "include", "!", "-type", "d"])
        .current_dir(prefix.path())
        .succeeds();
    assert_eq!(left.stdout, "");
}
