/* Programs with regions. The argument names the scene. */
#define _GNU_SOURCE
#include <hwtally.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void touch(size_t pages) {
    volatile char *memory = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++) memory[page * 4096] = 1;
}

static void *call(void *name) {
    hwtally_region_start(name);
    hwtally_region_end(name);
    return NULL;
}

static void nested(void) {
    for (int step = 0; step < 5; step++) {
        hwtally_region_start("solve");
        touch(100);
#pragma omp parallel num_threads(4)
        {
            hwtally_region_start("block");
            touch(300);
            hwtally_region_start("halo");
            touch(30);
            hwtally_region_end("halo");
            hwtally_region_end("block");
        }
        hwtally_region_end("solve");
        touch(1000);
    }
}

static long faults_after(int calls) {
    struct rusage usage;
    while (calls--) call("call");
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static pthread_barrier_t has_started;

static void *stay(void *unused) {
    hwtally_region_start("cut short");
    pthread_barrier_wait(&has_started);
    pause();
    return unused;
}

static void lives(void) {
    hwtally_region_start("main");
    if (!fork()) {
        call("child");
        exit(0);
    }
    wait(NULL);
    hwtally_flush();
    hwtally_region_end("main");
    call("main");
    for (int count = 0; count < 50; count++) {
        pthread_t thread;
        pthread_create(&thread, NULL, call, "worker");
        pthread_join(thread, NULL);
    }
    hwtally_flush();
    pthread_t thread;
    pthread_barrier_init(&has_started, NULL, 2);
    pthread_create(&thread, NULL, stay, NULL);
    pthread_barrier_wait(&has_started);
}

int main(int count, char **words) {
    const char *scene = count > 1 ? words[1] : "";
    if (!strcmp(scene, "nested")) nested();
    if (!strcmp(scene, "lives")) lives();
    if (!strcmp(scene, "million")) {
        faults_after(0);
        const long before = faults_after(1000);
        printf("grew by %ld pages\n", faults_after(1000000) - before);
    }
    for (int number = 0; number < 2000 && !strcmp(scene, "many"); number++) {
        char name[32];
        snprintf(name, sizeof name, "region %d", number);
        call(name);
    }
    return 0;
}
