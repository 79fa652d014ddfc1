#include "core/report.h"

#include "core/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

typedef struct line {
    char text[1024];
} line;

CHL_PRINTF(1, 0) static line format_line(const char *format, va_list arguments) {
    line made;
    vsnprintf(made.text, sizeof made.text, format, arguments);
    chl_text_make_printable(made.text);
    return made;
}

void chl_warn(chl_report *report, const char *format, ...) {
    if (!report)
        return;
    va_list arguments;
    va_start(arguments, format);
    const line warning = format_line(format, arguments);
    va_end(arguments);
    if (report->warnings)
        json_array_append_new(report->warnings, json_string(warning.text));
    if (report->observer && report->observer->warning)
        report->observer->warning(report->observer->user, warning.text);
}

void chl_notice(chl_report *report, const char *format, ...) {
    if (!report || !report->observer || !report->observer->notice)
        return;
    va_list arguments;
    va_start(arguments, format);
    const line notice = format_line(format, arguments);
    va_end(arguments);
    report->observer->notice(report->observer->user, notice.text);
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
