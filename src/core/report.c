#include "core/report.h"

#include "core/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void chl_warn(chl_report *report, const char *format, ...) {
    if (!report)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    chl_text_make_printable(text);
    if (report->warnings)
        json_array_append_new(report->warnings, json_string(text));
    if (report->observer && report->observer->warning)
        report->observer->warning(report->observer->user, text);
}

void chl_notice(chl_report *report, const char *format, ...) {
    if (!report || !report->observer || !report->observer->notice)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    chl_text_make_printable(text);
    report->observer->notice(report->observer->user, text);
}

void chl_progress(chl_report *report, double fraction) {
    if (report && report->observer && report->observer->progress)
        report->observer->progress(report->observer->user, fraction);
}

bool chl_stopping(const chl_report *report) {
    return report && report->observer && report->observer->stopping &&
           report->observer->stopping(report->observer->user);
}

double chl_now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void chl_sleep_until(double time_s) {
    const time_t seconds = (time_t)time_s;
    const struct timespec wake = {seconds, (long)(1e9 * (time_s - (double)seconds))};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL) == EINTR)
        continue;
}
