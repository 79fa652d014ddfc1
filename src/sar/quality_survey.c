/* One pass over an image for its statistics and local maxima, and the choice of points from them.
 */
#include "sar/quality.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <stdlib.h>

#define BLOCK_SAMPLES ((int64_t)1 << 18)

/* Most maxima near the top are sidelobes, so far more are kept than points are asked for. */
#define KEPT_MAXIMA ((size_t)1 << 16)

/* A peak midway between pixels on both axes is up to (pi/2)^4 times as intense as they are. So a
 * few dimmer pixels are measured too, in case their peaks outshine the points already found. */
#define MAX_STRADDLE_LOSS 6.1
#define RIVALS_PER_POINT 4

typedef struct scan {
    chl_image_survey *survey;
    int64_t columns;
    double *lines[3]; /* the last three rows' intensities, with a zero at each end */
    double sum, sum_of_squares, sum_of_logs;
    double threshold; /* maxima up to this can no longer be among those kept */
} scan;

static int brighter_first(const void *first, const void *second) {
    const chl_pixel *a = first, *b = second;
    if (a->intensity != b->intensity)
        return a->intensity > b->intensity ? -1 : 1;
    const int axis = a->at[CHL_AZIMUTH] == b->at[CHL_AZIMUTH];
    return (a->at[axis] > b->at[axis]) - (a->at[axis] < b->at[axis]);
}

static void keep_brightest(scan *self) {
    chl_image_survey *survey = self->survey;
    qsort(survey->maxima, survey->maxima_count, sizeof *survey->maxima, brighter_first);
    if (survey->maxima_count >= KEPT_MAXIMA) {
        survey->maxima_count = KEPT_MAXIMA;
        self->threshold = survey->maxima[KEPT_MAXIMA - 1].intensity;
    }
}

/* Looks in the middle line. Of equal neighbours, only the first counts. */
static void find_maxima(scan *self, int64_t row) {
    const double *above = self->lines[0], *line = self->lines[1], *below = self->lines[2];
    for (int64_t i = 1; i <= self->columns; i++) {
        const double value = line[i];
        if (value <= self->threshold || value <= line[i - 1] || value < line[i + 1] ||
            value <= fmax(above[i], fmax(above[i - 1], above[i + 1])) ||
            value < fmax(below[i], fmax(below[i - 1], below[i + 1])))
            continue;
        self->survey->maxima[self->survey->maxima_count++] = (chl_pixel){{row, i - 1}, value};
        if (self->survey->maxima_count == 2 * KEPT_MAXIMA)
            keep_brightest(self);
    }
}

/* `samples` is NULL for the row after the last. */
static void add_row(scan *self, int64_t row, const chl_cf32 *samples) {
    double *line = self->lines[0];
    self->lines[0] = self->lines[1];
    self->lines[1] = self->lines[2];
    self->lines[2] = line;
    for (int64_t i = 0; i < self->columns; i++) {
        const double value = line[i + 1] = samples ? chl_intensity(samples[i]) : 0;
        self->sum += value;
        self->sum_of_squares += value * value;
        self->sum_of_logs += value > 0 ? value * log(value) : 0;
    }
    find_maxima(self, row - 1);
}

static chl_status add_rows(scan *self, const chl_image_source *image, const chl_array *block,
                           chl_report *report, chl_error *error) {
    const int64_t rows = image->size[CHL_AZIMUTH];
    for (int64_t row = 0; row < rows; row += block->rows) {
        const chl_array part = chl_array_rows(block, 0, chl_min(block->rows, rows - row));
        CHL_TRY(image->read(image->user, row, 0, &part, error));
        for (int64_t i = 0; i < part.rows; i++)
            add_row(self, row + i, chl_array_row(&part, i));
        chl_progress(report, (double)(row + part.rows) / (double)rows);
    }
    add_row(self, rows, NULL);
    keep_brightest(self);

    const double pixels = (double)rows * (double)self->columns, mean = self->sum / pixels;
    const double variance = fmax(self->sum_of_squares / pixels - mean * mean, 0);
    self->survey->mean_intensity = mean;
    self->survey->contrast = mean > 0 ? sqrt(variance) / mean : NAN;
    self->survey->entropy = mean > 0 ? log(self->sum) - self->sum_of_logs / self->sum : NAN;
    return CHL_OK;
}

chl_status chl_survey_image(const chl_image_source *image, chl_report *report,
                            chl_image_survey *survey, chl_error *error) {
    const int64_t columns = image->size[CHL_RANGE], stride = columns + 2;
    *survey = (chl_image_survey){.maxima = chl_alloc(2 * KEPT_MAXIMA, sizeof(chl_pixel), error)};
    double *lines = survey->maxima ? chl_alloc(3 * (size_t)stride, sizeof *lines, error) : NULL;
    if (!lines)
        return CHL_FAILED;
    scan self = {survey, columns, .lines = {lines, lines + stride, lines + 2 * stride}};
    chl_array block = {0};
    chl_status status =
        chl_array_alloc(&block, CHL_CF32, chl_ceil_div(BLOCK_SAMPLES, columns), columns, error);
    if (status == CHL_OK)
        status = add_rows(&self, image, &block, report, error);
    chl_free(block.data);
    chl_free(lines);
    return status;
}

/* Whether `pixel` is too close to `point`, or could be one of its sidelobes. */
static bool belongs_to(const chl_pixel *pixel, const chl_point_response *point,
                       int64_t separation) {
    const double offset[2] = {pixel->at[0] - point->at[0], pixel->at[1] - point->at[1]};
    if (fmax(fabs(offset[0]), fabs(offset[1])) <= separation)
        return true;
    double bound = point->intensity;
    for (int axis = 0; axis < 2; axis++) {
        const chl_point_cut *cut = &point->cuts[axis], *other = &point->cuts[1 - axis];
        const double along =
            (offset[axis] - other->skew * offset[1 - axis]) / (1 - cut->skew * other->skew);
        /* Twice the envelope of a sinc, which is 0.36 / x at x half-power widths. */
        const double envelope = fmin(1, 0.72 * cut->width_cells / fabs(along));
        bound *= envelope * envelope;
    }
    return pixel->intensity <= bound;
}

/* The points found so far, brightest first. */
typedef struct ranking {
    chl_point_response *points;
    size_t count, wanted;
    int64_t separation;
} ranking;

/* What a peak at `pixel` must outshine to be listed: the point it belongs to, or else the last. */
static double intensity_to_beat(const ranking *list, const chl_pixel *pixel) {
    for (size_t i = 0; i < list->count; i++)
        if (belongs_to(pixel, &list->points[i], list->separation))
            return list->points[i].intensity;
    return list->count == list->wanted ? list->points[list->count - 1].intensity : 0;
}

/* Lists `point`, whose brightest pixel is `pixel`, in place of the points that it belongs to. */
static void insert(ranking *list, const chl_pixel *pixel, const chl_point_response *point) {
    size_t place = 0;
    for (size_t i = 0; i < list->count && place + 1 < list->wanted; i++)
        if (!belongs_to(pixel, &list->points[i], list->separation))
            list->points[place++] = list->points[i];
    list->count = place + 1;
    for (; place > 0 && list->points[place - 1].intensity < point->intensity; place--)
        list->points[place] = list->points[place - 1];
    list->points[place] = *point;
}

chl_status chl_measure_brightest(const chl_image_source *image, const chl_image_survey *survey,
                                 size_t wanted, int64_t separation, chl_point_response *points,
                                 size_t *found, chl_error *error) {
    ranking list = {points, 0, wanted, separation};
    size_t rivals_left = RIVALS_PER_POINT * (wanted + 1);
    for (size_t i = 0; wanted && i < survey->maxima_count; i++) {
        const chl_pixel *pixel = &survey->maxima[i];
        const double to_beat = intensity_to_beat(&list, pixel);
        if (to_beat > 0 && (!rivals_left || pixel->intensity * MAX_STRADDLE_LOSS < to_beat))
            continue;
        rivals_left -= to_beat > 0;
        chl_point_response point;
        CHL_TRY(chl_measure_point(image, pixel->at, &point, error));
        if (point.intensity > to_beat)
            insert(&list, pixel, &point);
    }
    *found = list.count;
    return CHL_OK;
}

chl_status chl_measure_near(const chl_image_source *image, const int64_t near[2], int64_t radius,
                            chl_point_response *point, size_t *found, chl_error *error) {
    int64_t first[2], count[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = chl_max(near[axis] - radius, 0);
        count[axis] = chl_min(near[axis] + radius + 1, image->size[axis]) - first[axis];
    }
    chl_array box;
    CHL_TRY(chl_array_alloc(&box, CHL_CF32, count[0], count[1], error));
    const chl_status status = image->read(image->user, first[0], first[1], &box, error);
    chl_pixel best = {0};
    for (int64_t row = 0; row < box.rows; row++) {
        const chl_cf32 *samples = chl_array_row(&box, row);
        for (int64_t i = 0; i < box.columns; i++)
            if (chl_intensity(samples[i]) > best.intensity)
                best = (chl_pixel){{first[0] + row, first[1] + i}, chl_intensity(samples[i])};
    }
    chl_free(box.data);
    *found = best.intensity > 0;
    return status == CHL_OK && *found ? chl_measure_point(image, best.at, point, error) : status;
}
