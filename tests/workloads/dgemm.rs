//! The built-in kernel, and libraries right and wrong.

use std::{fs, path::Path, process::Command};

use hwtally_testkit::{Run, need, tier};
use tempfile::TempDir;

use crate::{assert_close, bench, number};

#[test]
fn each_call_has_its_rate_and_the_first_is_set_apart() {
    let case = &bench("dgemm -n 101 --repeat 2 --json").succeeds().json()["cases"][0];
    let calls = case["calls"].as_array().unwrap();
    for call in calls.iter().chain([&case["first"]]) {
        assert_close(number(&call["gflops"]) * number(&call["seconds"]), 2e-9 * 101f64.powi(3));
    }
    let [a, b] = [0, 1].map(|trial| number(&calls[trial]["gflops"]));
    assert_close(number(&case["summary"]["gflops"]["mean"]), a.midpoint(b));
    let text = bench("dgemm -n 20").succeeds().stdout;
    assert!(text.contains("GFLOPS") && text.contains("first (set apart)"), "{text}");
}

#[test]
fn openblas_passes_the_check() {
    let installed = Path::new("/usr/lib/x86_64-linux-gnu/libopenblas.so.0");
    need!(tier::or_skip(installed.exists().then_some(()), "OpenBLAS"));
    let results = bench("dgemm -n 150 --repeat 1 --json --blas libopenblas.so.0").succeeds().json();
    assert_eq!(results["cases"][0]["labels"]["blas"], "libopenblas.so.0");
}

#[test]
fn a_library_that_stops_doing_the_work_is_caught() {
    need!(tier::program("cc"));
    let folder = TempDir::new().unwrap();
    let source = "void dgemm_(char *ta, char *tb, int *m, int *n, int *k, double *alpha, double *a, int *lda,
                              double *b, int *ldb, double *beta, double *c, int *ldc) {
        static int calls;
        if (++calls > 2) return;
        for (int i = 0; i < *m; i++) for (int j = 0; j < *n; j++) for (int l = 0; l < *k; l++)
            c[i + j * *ldc] += a[i + l * *lda] * b[l + j * *ldb];
    }";
    fs::write(folder.path().join("lazy.c"), source).unwrap();
    Command::new("cc").args(["-shared", "-fPIC", "lazy.c", "-o", "lazy.so"]).current_dir(&folder).succeeds();
    bench("dgemm -n 30 --blas ./lazy.so --repeat 1").current_dir(&folder).succeeds();
    let caught = bench("dgemm -n 30 --blas ./lazy.so --repeat 2").current_dir(&folder).exits(1);
    assert!(caught.stderr.contains("got row 0 wrong") && caught.stdout.is_empty(), "{caught:?}");
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    for (words, status, cause) in [
        ("--blas libm.so.6", 1, "undefined symbol: dgemm_"),
        ("--blas /no/such.so", 1, "No such file"),
        ("-n 18446744073709551615", 1, "choose a smaller size"),
        ("-n 0", 2, "from 1 up"),
        ("--threads 9000 -n 9000", 2, "choose from 1 to"),
        ("--cpus 8000", 2, "choose from"),
        ("--pages 16k", 2, "4k, thp, 2m or 1g"),
    ] {
        let refusal = bench(&format!("dgemm {words}")).exits(status).stderr;
        assert!(refusal.contains(cause), "{words}: {refusal}");
    }
}
