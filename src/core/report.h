/* Where running work sends its warnings and progress. */
#ifndef CHL_CORE_REPORT_H
#define CHL_CORE_REPORT_H

#include "chirpline/job.h"
#include "core/error.h"

#include <jansson.h>
#include <stdbool.h>

typedef struct chl_report {
    const chl_observer *observer; /* may be NULL */
    json_t *warnings;             /* an array that keeps them for the result; may be NULL */
} chl_report;

/* These accept a NULL report. Call them from one thread at a time. */
void chl_notice(chl_report *report, const char *format, ...) CHL_PRINTF(2, 3);
void chl_warn(chl_report *report, const char *format, ...) CHL_PRINTF(2, 3);
void chl_progress(chl_report *report, double fraction);

/* Whether the observer wants an endless job to end. Any thread may ask. */
bool chl_stopping(const chl_report *report);

/* Seconds on a clock that never steps. */
double chl_now_s(void);

/* Until a time on that clock, whatever signals come. */
void chl_sleep_until(double time_s);

/* For each turn of a loop that polls. It leaves the core to a thread that shares it in hardware. */
static inline void chl_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
