#include "console/raster.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/table.h"
#include "detect/spectrum.h"

#include <float.h>

/* Byte b > 0 stands for top_db - (255 - b) * STEP_DB, which spans 127 dB; 0 is no power. */
#define STEP_DB 0.5f

chl_axis chl_range_axis(const chl_port *port) {
    if (port->grid.range_step_m > 0)
        return (chl_axis){"Range", "m", port->grid.first_range_m, port->grid.range_step_m};
    return (chl_axis){"Range", "bins", 0, 1};
}

chl_axis chl_velocity_axis(const chl_port *port, int64_t bins) {
    const int64_t zero = bins / 2;
    const double step = port->spectrum ? port->spectrum->velocity_step_m_per_s : NAN;
    if (step > 0)
        return (chl_axis){"Radial velocity", "m/s", -(double)zero * step, step};
    return (chl_axis){"Doppler", "bins", -(double)zero, 1};
}

chl_axis chl_axis_pooled(chl_axis axis, int64_t factor) {
    axis.first += axis.step * (double)(factor - 1) / 2;
    axis.step *= (double)factor;
    return axis;
}

static inline float power_at(const void *samples, chl_type type, int64_t index) {
    if (type == CHL_F32)
        return ((const float *)samples)[index];
    const chl_cf32 sample = ((const chl_cf32 *)samples)[index];
    return sample.re * sample.re + sample.im * sample.im;
}

void chl_pool_row(const void *samples, chl_type type, int64_t count, int64_t factor, float *cells) {
    for (int64_t first = 0; first < count; first += factor, cells++) {
        float most = *cells;
        for (int64_t i = first; i < chl_min(first + factor, count); i++) {
            const float power = power_at(samples, type, i);
            most = power > most ? power : most; /* which a NaN never is */
        }
        *cells = most < FLT_MAX ? most : FLT_MAX;
    }
}

static json_t *axis_json(chl_axis axis) {
    return json_pack("{s:s, s:s, s:o, s:o}", "label", axis.label, "unit", axis.unit, "first",
                     chl_json_real(axis.first), "step", chl_json_real(axis.step));
}

json_t *chl_base64_json(const uint8_t *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const size_t length = (count + 2) / 3 * 4;
    char *text = chl_alloc(length + 1, 1, NULL);
    if (!text)
        return NULL;
    for (size_t i = 0, at = 0; i < count; i += 3) {
        const uint32_t bits = (uint32_t)bytes[i] << 16 | (uint32_t)bytes[i + 1] << 8 | bytes[i + 2];
        for (size_t digit = 0; digit < 4; digit++)
            text[at++] = (char)(i + digit <= count ? digits[bits >> (18 - 6 * digit) & 63] : '=');
    }
    json_t *string = json_stringn_nocheck(text, length);
    chl_free(text);
    return string;
}

static const float *row_of(const chl_raster *raster, int64_t row) {
    return raster->power + row % raster->rows * raster->columns;
}

static float top_db_of(const chl_raster *raster, int64_t first, int64_t count) {
    float most = 0;
    for (int64_t row = first; row < first + count; row++)
        chl_pool_row(row_of(raster, row), CHL_F32, raster->columns, raster->columns, &most);
    return most > 0 ? ceilf(10 * log10f(most)) : 0;
}

json_t *chl_raster_json(const chl_raster *raster, int64_t first, int64_t count) {
    const size_t cells = (size_t)(count * raster->columns);
    uint8_t *levels = chl_alloc(cells + 2, 1, NULL), *level = levels;
    if (!levels)
        return NULL;
    const float top_db = top_db_of(raster, first, count);
    for (int64_t row = first; row < first + count; row++) {
        const float *power = row_of(raster, row);
        for (int64_t column = 0; column < raster->columns; column++, level++)
            if (power[column] > 0)
                *level = (uint8_t)chl_clamp(
                    255 + lrintf((10 * log10f(power[column]) - top_db) / STEP_DB), 1, 255);
    }
    json_t *document = json_pack(
        "{s:o, s:o, s:I, s:I, s:I, s:f, s:f, s:o}", "row_axis", axis_json(raster->row_axis),
        "column_axis", axis_json(raster->column_axis), "first_row", (json_int_t)first, "rows",
        (json_int_t)count, "columns", (json_int_t)raster->columns, "top_db", (double)top_db,
        "step_db", (double)STEP_DB, "levels", chl_base64_json(levels, cells));
    chl_free(levels);
    return document;
}
