/* Awkward uses of the library, one for each first argument. Each prints what hwtally_flush returned. */
#include <assert.h>
#include <errno.h>
#include <hwtally.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void both_kinds(void) {
    errno = EDOM;
    for (int i = 0; i < 50; i++) {
        hwtally_window outer = hwtally_start("exact");
        hwtally_end(hwtally_start_buffered("buffered"));
        hwtally_end(outer);
    }
    assert(errno == EDOM);
}

static void *in_thread(void *handed) {
    hwtally_end(*(hwtally_window *)handed);
    both_kinds();
    return NULL;
}

static void threads(void) {
    pthread_t thread[4];
    hwtally_window handed[4];
    for (int i = 0; i < 4; i++) {
        handed[i] = hwtally_start_buffered("handed");
        pthread_create(&thread[i], NULL, in_thread, &handed[i]);
    }
    for (int i = 0; i < 4; i++) pthread_join(thread[i], NULL);
}

static atomic_int stop;

static void *hold_locks(void *window) {
    while (!stop) hwtally_value(*(hwtally_window *)window, "busy", 1);
    return NULL;
}

static void forks(void) {
    hwtally_window exact = hwtally_start("parent"), buffered = hwtally_start_buffered("open at the fork");
    hwtally_end(hwtally_start_buffered("unsent at the fork"));
    pthread_t busy;
    pthread_create(&busy, NULL, hold_locks, &buffered);
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            hwtally_window own = hwtally_start_buffered("child");
            hwtally_end(exact);
            hwtally_end(buffered);
            hwtally_label(own, "whole", "yes");
            hwtally_end(own);
            exit(0);
        }
        int status;
        assert(wait(&status) > 0 && status == 0);
    }
    stop = 1;
    pthread_join(busy, NULL);
    hwtally_end(buffered);
    hwtally_label(exact, "by", "parent");
    hwtally_end(exact);
}

/* The child lives until its standard input closes. */
static void killed(void) {
    hwtally_start("killed");
    if (fork() == 0) _exit(getchar() != EOF);
    raise(SIGKILL);
}

static void odd_arguments(void) {
    static char huge[5000];
    memset(huge, 'x', sizeof huge - 1);
    assert(!hwtally_start(NULL) && !hwtally_start_buffered("") && !hwtally_start_buffered(huge));
    hwtally_end(0);
    hwtally_end(12345);
    for (int buffered = 0; buffered < 2; buffered++) {
        hwtally_window (*start)(const char *) = buffered ? hwtally_start_buffered : hwtally_start;
        hwtally_window window = start("</script>\"\n\xff");
        hwtally_value(window, "nan", NAN);
        hwtally_value(window, "one", 1);
        hwtally_end(window);
        hwtally_end(window);
        window = start("long label");
        hwtally_label(window, "key", huge);
        hwtally_end(window);
    }
    hwtally_start_buffered("never ended");
}

static void overflow(void) {
    for (int i = 0; i < 16384 + 5; i++) hwtally_end(hwtally_start_buffered("many"));
    _exit(0);
}

static void on_timer(int signal) { (void)signal; }

static void under_a_timer(void) {
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    both_kinds();
}

/* Waits, inside a window, for its standard input to close. */
static void waits(void) {
    hwtally_window window = hwtally_start("waits");
    getchar();
    hwtally_end(window);
}

int main(int argc, char **argv) {
#define SCENE(name) if (argc > 1 && !strcmp(argv[1], #name)) name()
    SCENE(both_kinds);
    SCENE(threads);
    SCENE(forks);
    SCENE(killed);
    SCENE(odd_arguments);
    SCENE(overflow);
    SCENE(under_a_timer);
    SCENE(waits);
    printf("%d\n", hwtally_flush());
}
