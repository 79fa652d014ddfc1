#include "jobs/profile_crowd.h"

#include "core/angle.h"
#include "core/noise.h"
#include "detect/resolution.h"
#include "detect/spectrum.h"

#include <string.h>

#define PEAK_POWER 1e6F /* over a floor of 1 */
#define SNR_DB 25.0

enum { KNIGHT_PERIOD = 5 };
enum { OLD_HITS = 1000 }; /* so that no stage passes over a track as too new */

/* Where a list's points can lie. */
typedef struct view {
    chl_resolution resolution;
    int64_t ranges, bins; /* cells */
    int64_t maps;
} view;

/* From 0 to 1. Irrational steps spread any run of indices evenly over all the axes at once. */
static double scatter(int64_t index, int axis) {
    static const double steps[] = {0.7548776662466927, 0.5698402909980532, 0.4142135623730951,
                                   0.3166247903554};
    const double turns = (double)(index + 1) * steps[axis];
    return turns - floor(turns);
}

static int64_t cells_along(const chl_resolution *resolution, int axis) {
    const double cells = resolution->extent[axis] / resolution->cell[axis];
    return cells > 1 ? (int64_t)fmin(cells, 1e6) : 1;
}

/* A port that does not say is taken for a car's radar. */
static view view_of(const chl_port *port) {
    view made = {.maps = port->spectrum ? port->spectrum->maps : 1};
    chl_resolution *resolution = &made.resolution;
    if (chl_resolution_of(port, resolution, NULL) != CHL_OK)
        *resolution = (chl_resolution){
            .cell = {0.2, 0.25, 0.25, 0.25}, .first = {0, -1, -1, -16}, .extent = {100, 2, 2, 32}};
    for (int axis = 0; axis < CHL_AXES; axis++)
        if (!isfinite(resolution->first[axis] + resolution->extent[axis]))
            resolution->first[axis] = resolution->extent[axis] = 0;
    made.ranges = port->spectrum ? port->spectrum->ranges : cells_along(resolution, CHL_RANGE);
    made.bins = port->spectrum ? port->spectrum->loops : cells_along(resolution, CHL_VELOCITY);
    return made;
}

/* Point `index` of `count`, as a share of each axis. A wall and a huddle have one to a cell. */
static void place(const view *in, chl_crowd_kind kind, int64_t index, int64_t count, int64_t frame,
                  double shares[CHL_AXES]) {
    for (int axis = 0; axis < CHL_AXES; axis++)
        shares[axis] = scatter(kind == CHL_CROWD_WALL ? index + frame * count : index, axis);
    if (kind == CHL_CROWD_SPREAD)
        return;
    const int64_t side = (int64_t)ceil(sqrt((double)count));
    const int64_t wide = kind == CHL_CROWD_WALL ? in->bins : chl_min(side, in->bins);
    const int64_t range = (in->ranges / 3 + index / wide) % in->ranges;
    const int64_t bin = (in->bins - wide) / 2 + index % wide;
    shares[CHL_RANGE] = (double)range / (double)in->ranges;
    shares[CHL_VELOCITY] = (double)bin / (double)in->bins;
    for (int axis = CHL_AZIMUTH; axis <= CHL_ELEVATION && kind == CHL_CROWD_HUDDLE; axis++)
        shares[axis] = 0.5 + (shares[axis] - 0.5) / 16;
}

/* Objects move as their velocities say, and come in again at the other end of the view. */
static chl_point make_point(const view *in, const double shares[CHL_AXES], double time_s) {
    const chl_resolution *resolution = &in->resolution;
    double at[CHL_AXES];
    for (int axis = 0; axis < CHL_AXES; axis++)
        at[axis] = resolution->first[axis] + shares[axis] * resolution->extent[axis];
    const double extent_m = fmax(resolution->extent[CHL_RANGE], 1e-3);
    double along = shares[CHL_RANGE] + at[CHL_VELOCITY] * time_s / extent_m;
    along -= floor(along);
    const bool level = !(resolution->cell[CHL_ELEVATION] < CHL_PI);
    const double range_m = resolution->first[CHL_RANGE] + along * extent_m;
    const double azimuth = at[CHL_AZIMUTH], elevation = level ? 0 : at[CHL_ELEVATION] / 2;
    const int64_t zero = in->bins / 2;
    return (chl_point){
        .range_m = range_m,
        .velocity_m_per_s = at[CHL_VELOCITY],
        .azimuth_deg = chl_degrees(azimuth),
        .elevation_deg = level ? NAN : chl_degrees(elevation),
        .x_m = range_m * cos(elevation) * cos(azimuth),
        .y_m = range_m * cos(elevation) * sin(azimuth),
        .z_m = level ? NAN : range_m * sin(elevation),
        .snr_db = SNR_DB + 10 * shares[CHL_AZIMUTH],
        .range_bin = fmin(floor(along * (double)in->ranges), (double)(in->ranges - 1)),
        .doppler_bin = floor(shares[CHL_VELOCITY] * (double)in->bins) - (double)zero};
}

static chl_track track_of(const chl_point *point, int64_t index, int64_t frame) {
    const double azimuth = chl_radians(point->azimuth_deg);
    return (chl_track){(double)(index + 1),
                       point->x_m,
                       point->y_m,
                       point->z_m,
                       point->velocity_m_per_s * cos(azimuth),
                       point->velocity_m_per_s * sin(azimuth),
                       point->z_m * 0,
                       point->range_m,
                       point->velocity_m_per_s,
                       point->azimuth_deg,
                       .position_error_m = point->range_m / 97,
                       .snr_db = point->snr_db,
                       .hits = (double)(frame + OLD_HITS)};
}

static void fill_list(const chl_crowd *crowd, const chl_port *port, const chl_frame *frame,
                      int64_t row) {
    const view in = view_of(port);
    const int64_t count = port->fields->channels, number = frame->first_row + row;
    const size_t bytes = (size_t)port->fields->columns * chl_type_bytes(port->fields->type);
    const double time_s =
        crowd->kind == CHL_CROWD_WALL ? 0 : (double)number * port->grid.time_step_s;
    const bool points = port->content == CHL_CONTENT_POINTS && bytes >= sizeof(chl_point);
    const bool tracks = port->content == CHL_CONTENT_TRACKS && bytes >= sizeof(chl_track);
    char *item = memset(chl_list_items(frame, row), 0, (size_t)count * bytes);
    for (int64_t i = 0; i < count; i++, item += bytes) {
        double shares[CHL_AXES];
        place(&in, crowd->kind, i, count, number, shares);
        chl_point point = make_point(&in, shares, time_s);
        point.channel = (double)(i % in.maps);
        point.cluster = (double)i; /* which leaves a tracker the most to do */
        if (points)
            *(chl_point *)(void *)item = point;
        else if (tracks)
            *(chl_track *)(void *)item = track_of(&point, i, number);
        else if (crowd->items.channels)
            memcpy(item, (char *)crowd->items.data + (size_t)(i % crowd->items.channels) * bytes,
                   bytes);
    }
    *chl_list_found(frame, row) = (int32_t)count;
}

/* Peaks on a lattice: as wide as the map allows, so that each passes any detector; a knight's move
 * apart, which fills a fifth of the cells, and is about the most that an ordered statistic lets
 * through; or between the two. */
static void add_peaks(const chl_crowd *crowd, float *map, int64_t bins, int64_t ranges,
                      int64_t peaks) {
    const bool knights = crowd->kind == CHL_CROWD_WALL;
    int64_t apart = KNIGHT_PERIOD;
    if (crowd->kind == CHL_CROWD_SPREAD)
        for (apart = 3; chl_max(bins / (apart + 1), 1) * (ranges / (apart + 1)) >= peaks;)
            apart++;
    for (int64_t range = 1; range < ranges && peaks; range += knights ? 1 : apart)
        for (int64_t bin = knights ? 2 * range % apart : bins > 1; bin < bins && peaks;
             bin += apart)
            map[bin * ranges + range] = PEAK_POWER * (float)(1 + scatter(peaks--, 0));
}

/* An eighth more peaks than are wanted, since some fall in a notch or beyond a limit. */
static void fill_maps(const chl_crowd *crowd, const chl_port *port, float *power) {
    const int64_t ranges = port->fields->columns, maps = port->spectrum ? port->spectrum->maps : 1;
    const int64_t bins = port->fields->channels / maps;
    for (int64_t cell = 0; cell < maps * bins * ranges; cell++)
        power[cell] = 1 + power[cell] / 2;
    for (int64_t map = 0; map < maps && crowd->peaks; map++)
        add_peaks(crowd, power + map * bins * ranges, bins, ranges,
                  chl_ceil_div(crowd->peaks + crowd->peaks / 8 + 1, maps));
}

/* The radar stands still at the origin, and its pulses have no gain. */
static void fill_other_fields(const chl_frame *frame, int64_t row) {
    for (int field = CHL_FIELD_SAMPLES + 1; field < CHL_FIELDS; field++) {
        const chl_array *rows = &frame->fields[field];
        if (!rows->type)
            continue;
        void *values = memset(chl_array_row(rows, row), 0, chl_array_used_row_bytes(rows));
        if (field == CHL_FIELD_GAIN && rows->type == CHL_F32)
            *(float *)values = 1;
        if (field == CHL_FIELD_EGO && chl_array_used_row_bytes(rows) >= sizeof(chl_ego))
            *(chl_ego *)values = (chl_ego){.forward = {1}, .left = {0, 1}, .up = {0, 0, 1}};
    }
}

void chl_crowd_fill(const chl_crowd *crowd, const chl_port *port, const chl_frame *frame) {
    const bool list = port->fields[CHL_FIELD_COUNT].type == CHL_I32;
    if (!list)
        chl_fill_noise(frame->fields, 1, frame->first_row);
    for (int64_t row = 0; row < chl_rows_of(frame); row++) {
        fill_other_fields(frame, row);
        if (list)
            fill_list(crowd, port, frame, row);
        else if (port->content == CHL_CONTENT_MAP && port->fields->type == CHL_F32)
            fill_maps(crowd, port, chl_array_row(frame->fields, row));
    }
}
