//! Huge pages and sibling threads, in a guest whose kernel settings a test may change.

use hwtally_testkit::{Guest, need};

const SCRIPT: &str = r#"set -ex
thp=/sys/kernel/mm/transparent_hugepage pools=/sys/kernel/mm/hugepages
sum() { hwtally bench sum --doubles 300000 --threads 1 --passes 1 --repeat 1 "$@"; }
dgemm() { hwtally bench dgemm -n 8 --repeat 1 "$@"; }
refused() { words=$1; shift; if "$@" 2>/tmp/error; then exit 1; fi; grep -F "$words" /tmp/error; }
huge_faults() { awk '/^thp_fault_alloc / { print $2 }' /proc/vmstat; }

echo never >$thp/enabled
refused 'lie on transparent huge pages' sum --pages thp
echo always >$thp/enabled
sum --pages 4k
echo madvise >$thp/enabled
before=$(huge_faults)
sum --pages thp
[ $(($(huge_faults) - before)) = 2 ]

refused 'hugepages-2048kB/nr_hugepages by 2' sum --pages 2m
echo 2 >$pools/hugepages-2048kB/nr_hugepages
sum --pages 2m
dgemm --pages 1g
refused 'hugepages-1048576kB/nr_hugepages by 2' sum --pages 1g --offsets 1g

hwtally bench pipe --count 10 --repeat 1 | grep '^ *siblings  *[0-9]'
"#;

#[test]
fn each_kind_of_page_is_got_or_refused_and_siblings_are_found() {
    let guest = need!(Guest::with(&[env!("CARGO_BIN_EXE_hwtally")]));
    let guest = guest.option("--smp", "2,cores=1,threads=2").option("--qemu", "-m 4G");
    guest.option("--append", "hugepagesz=1G hugepages=1").run(SCRIPT);
}
