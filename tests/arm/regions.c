/* Three threads each run a loop of 2 x N instructions in a region, and one of N in a region within that. */
#include <hwtally.h>
#include <pthread.h>
#include <stdlib.h>

static unsigned long turns;

static void spin(unsigned long left) {
    __asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(left) : : "cc");
}

static void *work(void *unused) {
    for (int call = 0; call < 4; call++) {
        hwtally_region_start("outer");
        spin(turns / 4);
        hwtally_region_start("inner");
        spin(turns / 8);
        hwtally_region_end("inner");
        hwtally_region_end("outer");
        spin(turns / 8);
    }
    return unused;
}

int main(int count, char **words) {
    if (count != 2) return 2;
    turns = strtoul(words[1], NULL, 10);
    pthread_t threads[2];
    for (int at = 0; at < 2; at++) pthread_create(&threads[at], NULL, work, NULL);
    work(NULL);
    for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
    return hwtally_flush() != 0;
}
