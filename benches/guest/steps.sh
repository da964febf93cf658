# shellcheck shell=sh
# Runs in a guest, as root.
span=10
cpus=$(nproc)

# count NAME PID: prints the instructions of all its threads during the span, and the samples that were due.
count() {
    sleep 1
    echo "$1 $(perf stat -x, -e instructions -p "$2" sleep $span 2>&1 | cut -d, -f1) $((span * 100))"
    kill "$2"
}

instructions() {
    events=cpu-clock,page-faults,context-switches,cpu-migrations,minor-faults,major-faults,alignment-faults,emulation-faults
    hwtallyd --output /tmp/recording -e $events --interval 10ms 2>/dev/null &
    count ours $!
    perf stat -a -A -I 10 -e $events -o /tmp/printed &
    count perf $!
}

# The function-call interrupts so far on all CPUs but the last, where the sampler runs.
calls() {
    awk -v cpus="$cpus" '/Function call/ { for (at = 2; at <= cpus; at++) sum += $at; print sum }' /proc/interrupts
}

interrupts() {
    taskset -p "$(printf %x $((1 << (cpus - 1))))" $$ >/dev/null
    first=$(calls)
    sleep $((3 * span))
    echo "idle $(($(calls) - first))"
    taskset "$(printf %x $(((1 << cpus) - 1)))" hwtallyd --output /tmp/recording --interval 200ms 2>/tmp/log &
    sleep 5
    echo "before $(calls)"
    sleep $((3 * span))
    echo "after $(calls)"
    kill $! || cat /tmp/log
    echo "samples $((3 * span * 5))"
    echo "others $((cpus - 1))"
}
