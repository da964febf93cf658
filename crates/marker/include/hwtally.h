/* Marks for hwtally: say where a part of a program starts and ends.
 *
 * Marks go to the daemon at $HWTALLY_SOCKET, or else to the system's. With no daemon they do nothing,
 * and with a stuck one they give up. Any thread may call any function, though not from a signal handler.
 * None changes errno. A forked child starts with no windows. Strings end in a zero byte and are copied.
 */
#ifndef HWTALLY_H
#define HWTALLY_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names an open window. 0 is one that is not being recorded. Calls with 0, or with a window
 * that has ended, do nothing. */
typedef uint64_t hwtally_window;

/* Waits until the daemon has taken a sample, as the end will too, so the counts are exact. */
hwtally_window hwtally_start(const char *name);

/* Only reads the TSC, as the end will too, so the counts are interpolated between samples.
 * The daemon hears of it at hwtally_flush(), at exit(), or when this thread's buffer is full. */
hwtally_window hwtally_start_buffered(const char *name);

/* Attaches text, such as a problem size. */
void hwtally_label(hwtally_window window, const char *key, const char *text);

/* Attaches a result, such as a rate. */
void hwtally_value(hwtally_window window, const char *key, double number);

void hwtally_end(hwtally_window window);

/* Brackets a region, which the calling thread counts by itself, so it is cheap enough for a parallel loop.
 * Calls of one name add up, and a region that starts within another is its child. The same thread must end it.
 * The daemon hears of regions at hwtally_flush() or at exit(). */
void hwtally_region_start(const char *name);
void hwtally_region_end(const char *name);

/* Sends the regions and buffered windows that any thread has ended. Returns 0 if every mark since the last call,
 * exact or buffered, was recorded whole, and -1 if not; HWTALLY_VERBOSE=1 then prints why. */
int hwtally_flush(void);

#ifdef __cplusplus
}
#endif

#endif
