# shellcheck shell=sh
# Runs in the Arm guest, as root, with two CPUs. A boot is slow, so one script serves every test.
# $COUNTERS is the number of programmable counters, and $TURNS and $LONG_TURNS are the lengths of the loops.

# step NAME COMMAND...: prints "@@ NAME STATUS" and then all that the command printed.
step() {
    name=$1
    shift
    "$@" >/tmp/printed 2>&1
    echo "@@ $name $?"
    cat /tmp/printed
}
count() { hwtally run --json --by instance "$@"; }
witness() { perf stat -x, "$@"; }
as_user() { su -s /bin/sh nobody -c "$*"; }
window() { hwtally report /rec --window "$1" --by instance --json; }
second_cpu() { echo "$1" >/sys/devices/system/cpu/cpu1/online; }
user_mode=instructions:u,cycles:u
every_mode=instructions:u,instructions:k,instructions
echo 1 >/proc/sys/kernel/perf_event_paranoid
echo 0 >/proc/sys/kernel/nmi_watchdog

two_loops="taskset 1 spin $((TURNS / 2)); taskset 2 spin $TURNS"
step cpus count -e $user_mode -- sh -c "$two_loops"
step cpus_witness witness -a -A -e $user_mode sh -c "$two_loops"

# The daemon, under its system-call filter.
hwtallyd --output /rec -e $user_mode --interval 100ms 2>/tmp/log &
daemon=$!
until hwtally status >/dev/null 2>&1 || ! kill -0 $daemon; do sleep 0.1; done
step filter sh -c "grep -h ^Seccomp: /proc/$daemon/task/*/status | sort -u"
step c taskset 1 marked "$TURNS"
step exact window exact
step buffered window buffered
step fortran triad
step rust rust-sort
hwtally mark start unplugged && second_cpu 0 && taskset 1 spin "$TURNS" && hwtally mark end unplugged
second_cpu 1 && sleep 1
hwtally mark start replugged && taskset 2 spin "$TURNS" && hwtally mark end replugged
step unplugged window unplugged
step replugged window replugged
step dgemm hwtally bench dgemm -n 30 --repeat 1 --json
step sum hwtally bench sum --doubles 1000 --passes 2 --repeat 1 --json
step reload hwtallyd --reload
kill $daemon
step stop wait $daemon
step log cat /tmp/log
step windows hwtally windows /rec --json
step verify hwtally verify /rec

# The emulator charges a CPU for some of the other's work, so the closest checks have one CPU.
second_cpu 0
step node count -e $user_mode -- spin "$LONG_TURNS"
step process as_user hwtally run --json -e $user_mode -- spin "$TURNS"
step process_witness as_user perf stat -x, -e $user_mode spin "$TURNS"
step children as_user "hwtally run --json -e $user_mode -- sh -c 'spin $TURNS & spin $((TURNS / 2)); wait'"
copy='dd if=/dev/zero of=/dev/null bs=1 count=100000 status=none'
step modes as_user "hwtally run --json -e $every_mode -- $copy"
step modes_witness as_user "perf stat -x, -e $every_mode $copy"

# Two cgroups take turns on the CPU, beside a process that is in neither. A third runs out of memory.
cgroups=/sys/fs/cgroup
mount -t cgroup2 none $cgroups 2>/dev/null
echo '+cpu +memory' >$cgroups/cgroup.subtree_control
inside() { sh -c 'echo $$ >$0/cgroup.procs && exec "$@"' "$@"; }
hwtallyd --output /jobs -e $user_mode --interval 100ms 2>/tmp/log &
daemon=$!
until hwtally status >/dev/null 2>&1 || ! kill -0 $daemon; do sleep 0.1; done
for job in a b hungry; do mkdir $cgroups/$job && hwtally mark start $job --cgroup $job; done
(
    inside $cgroups/a spin "$TURNS" &
    inside $cgroups/b spin $((TURNS / 2)) &
    spin $((TURNS / 4))
    wait
)
echo 32M >$cgroups/hungry/memory.max
inside $cgroups/hungry dd if=/dev/zero of=/dev/null bs=64M count=1 2>/dev/null
for job in a b hungry; do
    hwtally mark end $job
    step cgroup_$job hwtally report /jobs --window $job --by node --json
done
kill $daemon
wait $daemon

for way in read user; do
    step regions_$way hwtally run --json --scope thread -e instructions:u -- regions $((TURNS / 4))
    step reads_$way sh -c 'regions 8; grep syscr /proc/$$/io'
    echo 1 >/proc/sys/kernel/perf_user_access
done
step self_test hwtally doctor --self-test --json
step unimplemented count -e instructions:u,r80c0,r17 -- spin 1000000

step group count -e "{$user_mode}" -- spin "$TURNS"
crowd=$every_mode,cycles:u,cycles:k,cycles
for event in r23 r24; do crowd=$crowd,$event:u,$event:k,$event; done
step large_group count -e "{$crowd}" -- spin $((TURNS / 4))
step rotated count --rotate --interval 20ms -e $crowd -- spin "$TURNS"

# A rival pins every programmable counter, first or later. One that does not pin takes what is left.
rival() { yes "$1" | head -n "$COUNTERS" | paste -s -d,; }
step rival_first witness -a -o /tmp/rival -e "$(rival instructions:uD)" \
    hwtally run --json --by instance -e instructions:u -- spin "$TURNS"
step rival_first_witness cat /tmp/rival
step rival_later count --interval 20ms -e instructions:u -- \
    perf stat -x, -a -o /tmp/rival -e "$(rival instructions:uD)" spin "$TURNS"
step neighbour count -e instructions:u -- perf stat -x, -o /tmp/rival -e instructions:u spin "$TURNS"
step neighbour_witness cat /tmp/rival
