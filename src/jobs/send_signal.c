#include "jobs/send_signal.h"

#include "core/numeric.h"
#include "radar/radar.h"

#include <ctype.h>
#include <time.h>

#define SQUARED_UV_PER_MW 50e9 /* across 50 ohms */

/* 0 if it is not there. */
static double described(const chl_port *port, const char *key) {
    return json_number_value(json_object_get(port->description, key));
}

double chl_send_row_s(const chl_port *port, double rate_hz) {
    const chl_radar *radar = port->radar;
    if (radar && radar->frame_period_s > 0 && port->grid.time_step_s == 1 / radar->prf_hz)
        return radar->frame_period_s / (double)radar->loops;
    if (isnan(rate_hz) && (radar || port->grid.time_step_s > 0))
        return port->grid.time_step_s;
    if (isnan(rate_hz))
        rate_hz = described(port, "sample_rate_hz");
    return rate_hz > 0 ? (double)port->fields[CHL_FIELD_SAMPLES].columns / rate_hz : 0;
}

/* SigMF's dates are in UTC: 2025-02-27T20:34:31.106Z. */
static bool parse_date(const char *text, chl_difi_signal *signal) {
    struct tm parts = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!rest)
        return false;
    signal->start_s = timegm(&parts);
    int64_t unit_ps = CHL_DIFI_PICOSECONDS;
    for (rest += *rest == '.'; isdigit((unsigned char)*rest); rest++)
        signal->start_ps += (*rest - '0') * (unit_ps /= 10);
    return signal->start_s >= 0 && signal->start_s <= UINT32_MAX;
}

chl_difi_signal chl_send_signal(const chl_port *port, double row_s) {
    const chl_radar *radar = port->radar;
    const double rate_hz =
        radar ? radar->sample_rate_hz : (double)port->fields[CHL_FIELD_SAMPLES].columns / row_s;
    chl_difi_signal signal = {.sample_rate_hz = llround(fmin(fmax(rate_hz, 1), 1e12)),
                              .frequency_hz =
                                  radar ? radar->carrier_hz : described(port, "frequency_hz")};
    if (!parse_date(json_string_value(json_object_get(port->description, "datetime")), &signal)) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        signal.start_s = now.tv_sec;
        signal.start_ps = now.tv_nsec / 1000 * 1000000;
    }
    return signal;
}

double chl_send_full_scale_dbm(const chl_port *port, double scale, int bits) {
    const double peak_uv = (ldexp(1, bits - 1) - 1) * described(port, "uv_per_count") / scale;
    return peak_uv > 0 && isfinite(peak_uv) ? 20 * log10(peak_uv) - 10 * log10(SQUARED_UV_PER_MW)
                                            : 0;
}
