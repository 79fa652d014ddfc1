#include "detect/resolution.h"

#include "core/angle.h"
#include "core/memory.h"
#include "core/table.h"
#include "detect/spectrum.h"
#include "radar/design.h"
#include "radar/physics.h"

#include <stddef.h>

#define KEY "point_resolution"
#define FIELD_OF_VIEW 2.0 /* radians, over which an array's false alarms spread */
#define UNKNOWN_SNR_DB 12.0

/* The Cramer-Rao bound for a tone is 0.39 cells over the root of the SNR; windows cost the rest. */
#define CELLS_AT_UNIT_SNR 0.7

/* What no SNR removes, in cells: interpolation, calibration, and scatterers that share a cell. */
static const double least_error[CHL_AXES] = {0.2, 0.04, 0.04, 0.25};

static chl_vector variance_of(const chl_vector *places_m, int64_t count) {
    chl_vector mean = {0, 0, 0}, variance = {0, 0, 0};
    for (int64_t i = 0; i < count; i++)
        mean = chl_vector_step(mean, 1.0 / (double)count, places_m[i]);
    for (int64_t i = 0; i < count; i++) {
        const chl_vector off = chl_vector_minus(places_m[i], mean);
        variance = chl_vector_step(variance, 1.0 / (double)count,
                                   (chl_vector){off.x * off.x, off.y * off.y, off.z * off.z});
    }
    return variance;
}

/* A filled aperture of length L has the variance L^2 / 12, and resolves wavelength / L. A virtual
 * array's variance is the sum of the transmitters' and the receivers'. */
static chl_status find_beam(const chl_radar *radar, chl_resolution *self, chl_error *error) {
    const int64_t transmitters = radar->transmitters, receivers = radar->receivers;
    chl_vector *places_m = chl_alloc((size_t)(transmitters + receivers), sizeof *places_m, error);
    if (!places_m)
        return CHL_FAILED;
    chl_radar_place_elements(radar, places_m, places_m + transmitters);
    const chl_vector variance = chl_vector_step(variance_of(places_m, transmitters), 1,
                                                variance_of(places_m + transmitters, receivers));
    chl_free(places_m);
    self->cell[CHL_AZIMUTH] = fmin(chl_wavelength_m(radar) / sqrt(12 * variance.y), CHL_PI);
    self->cell[CHL_ELEVATION] = fmin(chl_wavelength_m(radar) / sqrt(12 * variance.z), CHL_PI);
    return CHL_OK;
}

static chl_status from_radar(const chl_port *port, chl_resolution *self, chl_error *error) {
    const chl_radar *radar = port->radar;
    const chl_spectrum *spectrum = port->spectrum;
    const double step_m = port->grid.range_step_m;
    const double bandwidth_hz = chl_radar_band_hz(radar);
    const double span = fabs(spectrum->velocity_step_m_per_s) * (double)spectrum->bins;
    *self = (chl_resolution){
        .error = {NAN, NAN, NAN, NAN},
        .first = {port->grid.first_range_m, -FIELD_OF_VIEW / 2, -FIELD_OF_VIEW / 2, -span / 2},
        .extent = {step_m * (double)spectrum->ranges, FIELD_OF_VIEW, FIELD_OF_VIEW, span},
        .velocity_span_m_per_s = span,
        .channels = (double)spectrum->summed};
    self->cell[CHL_RANGE] =
        bandwidth_hz > 0 ? fmax(step_m, CHL_LIGHT_M_PER_S / (2 * bandwidth_hz)) : step_m;
    /* Two Doppler bins do not even give a velocity's sign. */
    self->cell[CHL_VELOCITY] = spectrum->kept > 2 ? span / (double)spectrum->kept : INFINITY;
    return find_beam(radar, self, error);
}

/* A description holds the struct as an array of its numbers. It never leaves the process. */
enum { NUMBERS = sizeof(chl_resolution) / sizeof(double) };
typedef union numbers {
    chl_resolution resolution;
    double values[NUMBERS];
} numbers;

chl_status chl_resolution_describe(const chl_resolution *resolution, json_t **description,
                                   chl_error *error) {
    const numbers all = {*resolution};
    json_t *list = json_array();
    int failed = 0;
    for (int i = 0; i < NUMBERS; i++)
        failed |= json_array_append_new(list, chl_json_real(all.values[i]));
    *description = json_pack("{s:o}", KEY, list);
    return failed || !*description ? chl_fail(error, CHL_FAILED, "out of memory") : CHL_OK;
}

chl_status chl_resolution_of(const chl_port *port, chl_resolution *resolution, chl_error *error) {
    if (port->content != CHL_CONTENT_POINTS)
        return chl_fail(error, CHL_INVALID,
                        "expected a list of points, as cfar, angles and points give");
    if (port->radar && port->spectrum)
        return from_radar(port, resolution, error);
    const json_t *list = json_object_get(port->description, KEY);
    if (json_array_size(list) != NUMBERS)
        return chl_fail(error, CHL_INVALID,
                        "expected points whose port has their radar and its spectrum");
    numbers all;
    for (int i = 0; i < NUMBERS; i++) {
        const json_t *value = json_array_get(list, (size_t)i);
        all.values[i] = json_is_number(value) ? json_number_value(value) : NAN;
    }
    *resolution = all.resolution;
    return CHL_OK;
}

chl_measurement chl_measurement_of(const chl_resolution *resolution, const chl_point *point) {
    chl_measurement found = {.value = {point->range_m, chl_radians(point->azimuth_deg),
                                       chl_radians(point->elevation_deg), point->velocity_m_per_s}};
    if (isnan(point->azimuth_deg))
        found.value[CHL_ELEVATION] = NAN;
    const double snr_db = isnan(point->snr_db) ? UNKNOWN_SNR_DB : chl_larger(point->snr_db, 0);
    const double noise =
        CELLS_AT_UNIT_SNR * CELLS_AT_UNIT_SNR * exp(-M_LN10 / 10 * snr_db) / resolution->channels;
    const double across_m = sqrt(resolution->position_error_m * resolution->position_error_m +
                                 resolution->glint_m * resolution->glint_m);
    for (int axis = 0; axis < CHL_AXES; axis++) {
        const bool angle = axis == CHL_AZIMUTH || axis == CHL_ELEVATION;
        double cell = resolution->cell[axis], *variance = &found.variance[axis];
        if (!isfinite(found.value[axis]) || !isfinite(cell)) {
            found.value[axis] = NAN;
            continue;
        }
        *variance = resolution->error[axis] * resolution->error[axis];
        if (isnan(*variance)) {
            /* An array looks shorter from the side. */
            cell /= angle ? chl_larger(fabs(cos(found.value[axis])), 0.2) : 1;
            *variance = cell * cell * (least_error[axis] * least_error[axis] + noise);
        }
        const double more_m = angle               ? across_m
                              : axis == CHL_RANGE ? resolution->position_error_m
                                                  : 0;
        const double more =
            angle && more_m > 0 ? more_m / chl_larger(point->range_m, more_m) : more_m;
        *variance += more * more;
    }
    return found;
}

static double reach_m(const chl_resolution *resolution) {
    return fmax(resolution->first[CHL_RANGE] + resolution->extent[CHL_RANGE], 1);
}

double chl_usual_size_m(const chl_resolution *resolution) {
    return fmax(2.5 * resolution->cell[CHL_RANGE], fmax(0.4, fmin(reach_m(resolution) / 60, 2)));
}

double chl_usual_top_speed_m_per_s(const chl_resolution *resolution) {
    return fmin(4 * sqrt(reach_m(resolution)), 600);
}
