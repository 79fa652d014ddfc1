#include "sar/quality_chip.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "device/fft.h"

/* A sinc that fills its band decays slowly: 256 cells of it interpolate to about 0.1%. */
#define MIN_CELLS 256
#define MAX_CELLS 2048

/* The outer part of a chip feels its ends. */
#define MARGIN_CELLS 32

/* The band is judged from this near the peak, so that other points have little say in it. */
#define MIN_TAPER_CELLS 24
#define TAPER_WIDTHS 8
#define MAX_TAPER_ROUNDS 5
#define SKEW_TOLERANCE 1e-3

#define LINE_LENGTH ((int64_t)1 << 16)

static chl_cf32 *sample_at(const chl_array *chip, int64_t row, int64_t column) {
    return (chl_cf32 *)chl_array_row(chip, row) + column;
}

/* Fills a new array, with `centre` in its middle and zeros beyond the image. */
static chl_status read_around(const chl_image_source *image, const int64_t centre[2],
                              const int64_t size[2], chl_array *samples, chl_error *error) {
    CHL_TRY(chl_array_alloc(samples, CHL_CF32, size[0], size[1], error));
    int64_t first[2], count[2], place[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t corner = centre[axis] - size[axis] / 2;
        first[axis] = chl_max(corner, 0);
        count[axis] = chl_min(corner + size[axis], image->size[axis]) - first[axis];
        place[axis] = first[axis] - corner;
    }
    chl_array inside = *samples;
    inside.data = sample_at(samples, place[0], place[1]);
    inside.rows = count[0];
    inside.columns = count[1];
    return image->read(image->user, first[0], first[1], &inside, error);
}

static double intensity_at(const chl_array *samples, int64_t row, int64_t column) {
    const bool inside = row >= 0 && row < samples->rows && column >= 0 && column < samples->columns;
    return inside ? chl_intensity(*sample_at(samples, row, column)) : 0;
}

/* Moves `at` uphill to a local maximum, and counts the cells over half its power on each axis. */
static void climb(const chl_array *samples, int64_t at[2], double widths[2]) {
    double peak = intensity_at(samples, at[0], at[1]);
    for (bool moved = true; moved;) {
        const int64_t row = at[0], column = at[1];
        for (int i = 0; i < 9; i++) {
            const double value = intensity_at(samples, row + i / 3 - 1, column + i % 3 - 1);
            if (value > peak) {
                peak = value;
                at[0] = row + i / 3 - 1;
                at[1] = column + i % 3 - 1;
            }
        }
        moved = at[0] != row || at[1] != column;
    }
    for (int axis = 0; axis < 2; axis++) {
        widths[axis] = 1;
        for (int64_t side = -1; side <= 1; side += 2)
            for (int64_t i = side;
                 intensity_at(samples, at[0] + i * !axis, at[1] + i * axis) > peak / 2; i += side)
                widths[axis]++;
    }
}

/* Transforms along one axis, in place, with the middle sample as the origin. */
static chl_status transform_axis(const chl_array *chip, int axis, chl_error *error) {
    const int64_t length = axis ? chip->columns : chip->rows;
    const int64_t lines = axis ? chip->rows : chip->columns, stride = axis ? 1 : chip->columns;
    chl_fft *fft;
    CHL_TRY(chl_fft_create(length, CHL_FFT_ESTIMATE, &fft, error));
    chl_cf32 *in = chl_alloc(2 * (size_t)length, sizeof *in, error);
    for (int64_t line = 0; in && line < lines; line++) {
        chl_cf32 *samples = axis ? sample_at(chip, line, 0) : sample_at(chip, 0, line);
        for (int64_t i = 0; i < length; i++)
            in[i < length / 2 ? i + length / 2 : i - length / 2] = samples[i * stride];
        chl_fft_forward(fft, in, in + length);
        for (int64_t i = 0; i < length; i++)
            samples[i * stride] = in[length + i];
    }
    const chl_status status = in ? CHL_OK : CHL_FAILED;
    chl_free(in);
    chl_fft_destroy(fft);
    return status;
}

static chl_status transform(const chl_array *chip, chl_error *error) {
    CHL_TRY(transform_axis(chip, CHL_RANGE, error));
    return transform_axis(chip, CHL_AZIMUTH, error);
}

static void normalise(chl_chip *chip, bool detected) {
    const chl_array *samples = &chip->spectrum;
    chip->scale = sqrt(intensity_at(samples, samples->rows / 2, samples->columns / 2));
    chl_cf32 *all = samples->data;
    for (int64_t i = 0; i < samples->rows * samples->columns; i++) {
        all[i] = (chl_cf32){(float)(all[i].re / chip->scale), (float)(all[i].im / chip->scale)};
        if (detected)
            all[i] = (chl_cf32){(float)chl_intensity(all[i]), 0};
    }
}

static double hann(double x) {
    return fabs(x) < 1 ? 0.5 + 0.5 * cos(CHL_PI * x) : 0;
}

/* Weights the samples by a window along each of two axes that have the given skews. */
static void taper(const chl_array *samples, const double widths[2], const double skew[2],
                  const chl_array *tapered) {
    const int64_t middle[2] = {samples->rows / 2, samples->columns / 2};
    const double half[2] = {fmax(MIN_TAPER_CELLS, TAPER_WIDTHS * widths[0]),
                            fmax(MIN_TAPER_CELLS, TAPER_WIDTHS * widths[1])};
    const double determinant = 1 - skew[0] * skew[1];
    const double overhang = fmax((half[0] + fabs(skew[1]) * half[1]) / middle[0],
                                 (half[1] + fabs(skew[0]) * half[0]) / middle[1]);
    const double scale = fmax(overhang, 1) / determinant;
    for (int64_t row = 0; row < samples->rows; row++)
        for (int64_t column = 0; column < samples->columns; column++) {
            const double down = row - middle[0], across = column - middle[1];
            double weight = hann(scale * (down - skew[1] * across) / half[0]);
            if (weight > 0)
                weight *= hann(scale * (across - skew[0] * down) / half[1]);
            const chl_cf32 sample = *sample_at(samples, row, column);
            *sample_at(tapered, row, column) =
                (chl_cf32){(float)(weight * sample.re), (float)(weight * sample.im)};
        }
}

/* For a chip that still holds samples. A taper pulls the axes that are found towards its own, so
 * it is turned to match them until they agree. */
static chl_status find_band(const chl_image_source *image, const double widths[2], chl_chip *chip,
                            chl_error *error) {
    chl_array tapered;
    CHL_TRY(
        chl_array_alloc(&tapered, CHL_CF32, chip->spectrum.rows, chip->spectrum.columns, error));
    chl_status status = CHL_OK;
    const double *found = chip->band.skew;
    for (int round = 0; round < MAX_TAPER_ROUNDS && status == CHL_OK; round++) {
        const double skew[2] = {found[0], found[1]};
        taper(&chip->spectrum, widths, skew, &tapered);
        status = transform(&tapered, error);
        if (status == CHL_OK)
            status = chl_point_band_find(image, &tapered, &chip->band, error);
        if (hypot(found[0] - skew[0], found[1] - skew[1]) < SKEW_TOLERANCE)
            break;
    }
    chl_free(tapered.data);
    return status;
}

chl_status chl_chip_load(const chl_image_source *image, const int64_t start[2],
                         const double reach[2], chl_chip *chip, chl_error *error) {
    *chip = (chl_chip){.centre = {start[0], start[1]}};
    int64_t size[2] = {MIN_CELLS, MIN_CELLS};
    double widths[2];
    /* Each further round has a brighter centre or a larger chip, so this ends. */
    for (bool settled = false; !settled;) {
        chl_free(chip->spectrum.data);
        chip->spectrum.data = NULL;
        CHL_TRY(read_around(image, chip->centre, size, &chip->spectrum, error));
        int64_t at[2] = {size[0] / 2, size[1] / 2};
        climb(&chip->spectrum, at, widths);
        settled = true;
        for (int axis = 0; axis < 2; axis++) {
            const double cells = fmax(reach[axis], (CHL_SIDELOBE_WIDTHS + 1) * widths[axis]);
            const double useful = fmin(cells, (double)image->size[axis]) + MARGIN_CELLS;
            const int64_t needed = chl_fft_length((int64_t)fmin(2 * useful, MAX_CELLS));
            settled = settled && at[axis] == size[axis] / 2 && needed <= size[axis];
            chip->centre[axis] += at[axis] - size[axis] / 2;
            size[axis] = chl_max(size[axis], needed);
        }
    }
    normalise(chip, image->detected);
    CHL_TRY(find_band(image, widths, chip, error));
    return transform(&chip->spectrum, error);
}

double chl_chip_reach(const chl_chip *chip, int axis) {
    return 0.5 * (double)(axis ? chip->spectrum.columns : chip->spectrum.rows) - MARGIN_CELLS;
}

double chl_chip_carrier(const chl_chip *chip, const double offset[2]) {
    return chip->band.centre[0] * offset[0] + chip->band.centre[1] * offset[1];
}

/* The interpolator's response at `offset` cycles from the band's centre. It falls smoothly over
 * `roll_off` cycles around 1/2, where aliases add up to 1. A sharp cut would ring from every end of
 * the data, and a ripple of 0.01% moves the peak of a wide lobe by a tenth of a cell. */
static double response(double offset, double roll_off) {
    const double x = (0.5 - fabs(offset)) / roll_off + 0.5;
    if (x <= 0 || x >= 1)
        return x >= 1;
    return x * x * x * (10 + x * (6 * x - 15));
}

/* Receives each wave that the chip is the sum of: its frequency from the band's centre, and its
 * value at the offset. */
typedef void wave_visitor(void *user, const double frequency[2], double complex value);

static inline void visit_waves(const chl_chip *chip, const double offset[2], wave_visitor *visit,
                               void *user) {
    const chl_point_band *band = &chip->band;
    const double rows = (double)chip->spectrum.rows, columns = (double)chip->spectrum.columns;
    const double roll_off[2] = {fmax(0.9 * (1 - band->filled[0]), 2 / rows),
                                fmax(0.9 * (1 - band->filled[1]), 2 / columns)};
    const double complex advance = cexp(2 * CHL_PI * I * offset[1] / columns);
    const int64_t first_row = (int64_t)ceil((band->centre[0] - (1 + roll_off[0]) / 2) * rows);
    for (int64_t row = first_row; row <= first_row + (int64_t)((1 + roll_off[0]) * rows); row++) {
        const chl_cf32 *bins = chl_array_row(&chip->spectrum, chl_modulo(row, chip->spectrum.rows));
        const double centre = chl_point_band_range_centre(band, row / rows);
        const int64_t first = (int64_t)ceil((centre - (1 + roll_off[1]) / 2) * columns);
        double frequency[2] = {row / rows - band->centre[0], first / columns - band->centre[1]};
        double complex factor =
            response(frequency[0], roll_off[0]) / (rows * columns) *
            cexp(2 * CHL_PI * I * (frequency[0] * offset[0] + frequency[1] * offset[1]));
        int64_t bin = chl_modulo(first, chip->spectrum.columns);
        for (int64_t i = first; i <= first + (int64_t)((1 + roll_off[1]) * columns); i++) {
            const double weight = response(i / columns - centre, roll_off[1]);
            frequency[1] = i / columns - band->centre[1];
            visit(user, frequency, factor * (weight * bins[bin].re + weight * bins[bin].im * I));
            factor *= advance;
            bin = bin + 1 < chip->spectrum.columns ? bin + 1 : 0;
        }
    }
}

static void add_to_value(void *user, const double frequency[2], double complex value) {
    chl_chip_value *sum = user;
    sum->value += value;
    for (int i = 0; i < 2; i++) {
        sum->slope[i] += frequency[i] * value;
        for (int j = 0; j < 2; j++)
            sum->curvature[i][j] += frequency[i] * frequency[j] * value;
    }
}

chl_chip_value chl_chip_at(const chl_chip *chip, const double offset[2]) {
    chl_chip_value sum = {0};
    visit_waves(chip, offset, add_to_value, &sum);
    for (int i = 0; i < 2; i++) {
        sum.slope[i] *= 2 * CHL_PI * I;
        for (int j = 0; j < 2; j++)
            sum.curvature[i][j] *= -4 * CHL_PI * CHL_PI;
    }
    return sum;
}

typedef struct projection {
    const double *step;
    double complex *bins;
} projection;

/* Shares a wave between the two bins around its frequency along the line. */
static void add_to_projection(void *user, const double frequency[2], double complex value) {
    const projection *line = user;
    const double place =
        LINE_LENGTH * (frequency[0] * line->step[0] + frequency[1] * line->step[1]);
    const int64_t below = (int64_t)floor(place);
    line->bins[below & (LINE_LENGTH - 1)] += (below + 1 - place) * value;
    line->bins[(below + 1) & (LINE_LENGTH - 1)] += (place - below) * value;
}

/* The values along a line are the transform of the spectrum's projection onto that line. */
chl_status chl_chip_line(const chl_chip *chip, const double offset[2], const double step[2],
                         int half, chl_cf32 *values, chl_error *error) {
    chl_fft *fft;
    CHL_TRY(chl_fft_create(LINE_LENGTH, CHL_FFT_ESTIMATE, &fft, error));
    projection line = {step, chl_alloc(LINE_LENGTH, sizeof *line.bins, error)};
    chl_cf32 *in = line.bins ? chl_alloc(2 * LINE_LENGTH, sizeof *in, error) : NULL;
    const chl_status status = in ? CHL_OK : CHL_FAILED;
    if (in) {
        visit_waves(chip, offset, add_to_projection, &line);
        for (int64_t i = 0; i < LINE_LENGTH; i++)
            in[i] = (chl_cf32){(float)creal(line.bins[i]), (float)cimag(line.bins[i])};
        chl_fft_inverse(fft, in, in + LINE_LENGTH);
        for (int i = -half; i <= half; i++)
            values[i] = in[LINE_LENGTH + chl_modulo(i, LINE_LENGTH)];
    }
    chl_free(in);
    chl_free(line.bins);
    chl_fft_destroy(fft);
    return status;
}
