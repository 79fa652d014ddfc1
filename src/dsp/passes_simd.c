/* The fused passes, compiled once for each instruction set. */
#include "dsp/lanes_fft.h"
#include "dsp/lanes_sinc.h"

/* A strip is this many transforms of vectors, one after the other in the scratch. */
enum { TILES = CHL_STRIP_COLUMNS / LANES };

/* No hardware prefetcher follows a column, so rows are requested this far ahead. */
enum { PREFETCH_ROWS = 24 };

static const double lane_index[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

CHL_INLINE void prefetch_strip_row(const char *row, size_t bytes) {
    for (size_t line = 0; line < bytes; line += 64)
        __builtin_prefetch(row + line, 0, 2);
}

/* Unlike chl_type_bytes, a constant where `type` is one. */
CHL_INLINE size_t sample_bytes_of(chl_type type) {
    return type == CHL_CF32 ? 8 : type == CHL_CI16 ? 4 : 2;
}

CHL_INLINE cvec load_converted(const void *from, chl_type type) {
    if (type == CHL_CF32)
        return load_samples(from);
    const int8_t *narrow = from;
    /* Read in place: a copy is stored in halves, and loading it whole must wait for both. */
    typedef int16_t loose_int16 __attribute__((aligned(1), may_alias));
    const loose_int16 *wide = from;
    float values[2 * LANES];
#pragma omp simd
    for (int i = 0; i < 2 * LANES; i++)
        values[i] = type == CHL_CI8 ? (float)narrow[i] : (float)wide[i];
    return split(load(values), load(values + LANES));
}

CHL_INLINE void gather_input(const chl_column_input *in, int64_t column, int64_t length,
                             cvec *tiles, chl_type type) {
    const size_t sample_bytes = sample_bytes_of(type);
    const int64_t rows = in->samples.rows, pitch = in->samples.row_bytes;
    const int64_t width = chl_min(in->samples.columns - column, CHL_STRIP_COLUMNS);
    const char *first = (const char *)in->samples.data + (size_t)column * sample_bytes;
    const chl_cf32 bias = in->bias;
    chl_cf32 padded[CHL_STRIP_COLUMNS] = {{0}};
    int64_t place = in->first_place;
    for (int64_t row = 0; row < rows; row++) {
        const char *from = first + row * pitch;
        if (row + PREFETCH_ROWS < rows)
            prefetch_strip_row(from + PREFETCH_ROWS * pitch, CHL_STRIP_COLUMNS * sample_bytes);
        if (width < CHL_STRIP_COLUMNS)
            from = memcpy(padded, from, (size_t)width * sample_bytes);
        const float gain = in->gain.data ? *(const float *)chl_array_row(&in->gain, row) : 1;
        CHL_UNROLLED for (int64_t tile = 0; tile < TILES; tile++) {
            const cvec x = load_converted(from + (size_t)tile * LANES * sample_bytes, type);
            tiles[tile * length + place] = scale((cvec){x.re - bias.re, x.im - bias.im}, gain);
        }
        place = place + 1 < length ? place + 1 : 0;
    }
    for (int64_t row = rows; row < length; row++) {
        CHL_UNROLLED for (int64_t tile = 0; tile < TILES; tile++) tiles[tile * length + place] =
            (cvec){0};
        place = place + 1 < length ? place + 1 : 0;
    }
}

/* Stores the rows [first, end) of a strip. */
static void scatter(const cvec *tiles, int64_t length, int64_t first, int64_t end,
                    const chl_array *to, int64_t column) {
    const int64_t width = chl_min(to->columns - column, CHL_STRIP_COLUMNS);
    const bool whole_lines =
        width == CHL_STRIP_COLUMNS && ((uintptr_t)to->data | (uintptr_t)to->row_bytes) % 64 == 0;
    for (int64_t row = first; row < end; row++) {
        chl_cf32 *samples = (chl_cf32 *)chl_array_row(to, row) + column;
        CHL_UNROLLED for (int64_t tile = 0; tile < TILES; tile++) {
            const cvec x = tiles[tile * length + row];
            if (whole_lines)
                stream_samples(samples + tile * LANES, x);
            else if (tile * LANES < width)
                store_some(samples + tile * LANES, x, width - tile * LANES);
        }
    }
}

static void forward_strip(const chl_radix *plan, const chl_column_input *in, int64_t column,
                          const chl_array *spectra, void *scratch) {
    const int64_t length = plan->length, piece = piece_length(plan);
    cvec *tiles = scratch;
    if (in->samples.type == CHL_CI8)
        gather_input(in, column, length, tiles, CHL_CI8);
    else if (in->samples.type == CHL_CI16)
        gather_input(in, column, length, tiles, CHL_CI16);
    else
        gather_input(in, column, length, tiles, CHL_CF32);
    for (int64_t first = 0; first < length; first += piece) {
        for (int64_t tile = 0; tile < TILES; tile++)
            forward_piece(plan, tiles + tile * length, first, piece);
        scatter(tiles, length, first, first + piece, spectra, column);
    }
    finish_streaming();
}

static void inverse_strip(const chl_radix *plan, int64_t column, const chl_array *image,
                          void *scratch) {
    const int64_t length = plan->length, piece = piece_length(plan);
    const int64_t width = chl_min(image->columns - column, CHL_STRIP_COLUMNS);
    cvec *tiles = scratch;
    chl_cf32 padded[CHL_STRIP_COLUMNS] = {{0}};
    for (int64_t first = 0; first < length; first += piece) {
        for (int64_t row = first; row < first + piece; row++) {
            const chl_cf32 *from = (const chl_cf32 *)chl_array_row(image, row) + column;
            if (row + PREFETCH_ROWS < length)
                prefetch_strip_row((const char *)from + PREFETCH_ROWS * image->row_bytes,
                                   sizeof padded);
            if (width < CHL_STRIP_COLUMNS)
                from = memcpy(padded, from, (size_t)width * sizeof *from);
            CHL_UNROLLED for (int64_t tile = 0; tile < TILES; tile++) tiles[tile * length + row] =
                load_samples(from + tile * LANES);
        }
        for (int64_t tile = 0; tile < TILES; tile++)
            inverse_piece(plan, tiles + tile * length, first, piece);
    }
    scatter(tiles, length, 0, image->rows, image, column);
    finish_streaming();
}

CHL_INLINE void transpose_block(cvec x[static LANES]) {
    vec part[LANES];
    CHL_UNROLLED for (int i = 0; i < LANES; i++) part[i] = x[i].re;
    transpose(part);
    CHL_UNROLLED for (int i = 0; i < LANES; i++) {
        x[i].re = part[i];
        part[i] = x[i].im;
    }
    transpose(part);
    CHL_UNROLLED for (int i = 0; i < LANES; i++) x[i].im = part[i];
}

/* Finishes the forward transform of one square block of the matrix, filters it, and starts its
 * inverse. After the transposition, vector k holds the bins of `down` plus k * down.length. */
CHL_INLINE void respond(const chl_row_filter *filter, const cvec response[static LANES],
                        cvec *matrix, int64_t first_row) {
    const cvec *twiddles = (const cvec *)filter->twiddles + first_row;
    cvec x[16];
    CHL_UNROLLED for (int i = 0; i < LANES; i++) x[i] = mul(matrix[first_row + i], twiddles[i]);
    transpose_block(x);
    dft(x, LANES);
    CHL_UNROLLED for (int k = 0; k < LANES; k++) x[k] = swap(mul(x[k], response[k]));
    dft(x, LANES);
    transpose_block(x);
    CHL_UNROLLED for (int i = 0; i < LANES; i++) matrix[first_row + i] =
        swap(mul(x[i], twiddles[i]));
}

static void filter_block(const chl_row_filter *filter, const chl_phase *phase, cvec *matrix,
                         int64_t first_row) {
    const vec *weights = (const vec *)filter->weights + first_row;
    cvec response[LANES];
    for (int k = 0; k < LANES; k++) {
        const int64_t offset = (k < LANES / 2 ? k : k - LANES) * filter->down.length;
        const cvec turn = phasor_at(phase, (double)offset, filter->bins + first_row);
        response[k] = (cvec){turn.re * weights[k], turn.im * weights[k]};
    }
    respond(filter, response, matrix, first_row);
}

/* Filters a matrix whose first `filled` rows are set: by `phase`, or else by the response. */
CHL_INLINE void filter_matrix(const chl_row_filter *filter, const chl_phase *phase, cvec *matrix,
                              int64_t filled) {
    const chl_radix *down = &filter->down;
    const int64_t rows = down->length, piece = piece_length(down);
    memset(matrix + filled, 0, (size_t)(chl_ceil_div(rows, LANES) * LANES - filled) * sizeof(cvec));
    /* A piece is whole blocks, unless it is the whole matrix. */
    for (int64_t first = 0; first < rows; first += piece) {
        forward_piece(down, matrix, first, piece);
        for (int64_t row = first; row < first + piece; row += LANES)
            if (phase)
                filter_block(filter, phase, matrix, row);
            else
                respond(filter, (const cvec *)filter->response + row, matrix, row);
        inverse_piece(down, matrix, first, piece);
    }
}

/* The filter that a quadratic `phase` describes, at the LANES indices from `first_index`. */
CHL_INLINE cvec quadratic_phasor(const chl_phase *phase, int64_t first_index) {
    float turns[LANES];
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
        turns[lane] = chl_quadratic_phase_at(phase, (double)first_index + lane_index[lane]);
    return phasor(load(turns));
}

static void filter_row(const chl_row_filter *filter, const chl_cf32 *in, int64_t count,
                       const chl_phase *before, const chl_phase *phase, chl_cf32 *out,
                       void *scratch) {
    const int64_t filled = chl_ceil_div(count, LANES);
    const chl_phase scaling = before ? *before : (chl_phase){{0}};
    cvec *matrix = scratch;
    for (int64_t row = 0; row < filled; row++) {
        const cvec x = load_some(in + row * LANES, count - row * LANES);
        matrix[row] = before ? mul(x, quadratic_phasor(&scaling, row * LANES)) : x;
    }
    filter_matrix(filter, phase, matrix, filled);
    for (int64_t row = 0; row < filter->down.length; row++)
        store_samples(out + row * LANES, matrix[row]);
}

/* The LANES samples from `first` on, of a row that has `count`; zeros after those. */
CHL_INLINE cvec load_within(const void *row, chl_type type, int64_t first, int64_t count) {
    const char *from = (const char *)row + (size_t)first * sample_bytes_of(type);
    if (count - first >= LANES)
        return load_converted(from, type);
    chl_cf32 padded[LANES] = {{0}};
    memcpy(padded, from, (size_t)(count - first) * sample_bytes_of(type));
    return load_converted(padded, type);
}

/* The same for a type that is not a constant. */
CHL_INLINE cvec load_any(const void *row, chl_type type, int64_t first, int64_t count) {
    if (type == CHL_CI16)
        return load_within(row, CHL_CI16, first, count);
    return type == CHL_CI8 ? load_within(row, CHL_CI8, first, count)
                           : load_within(row, CHL_CF32, first, count);
}

static void convolve_row(const chl_row_filter *filter, const void *in, chl_type type, int64_t count,
                         float gain, chl_cf32 *out, int64_t kept, void *scratch) {
    const int64_t filled = chl_ceil_div(count, LANES);
    cvec *matrix = scratch;
    for (int64_t row = 0; row < filled; row++)
        matrix[row] = load_any(in, type, row * LANES, count);
    filter_matrix(filter, NULL, matrix, filled);
    for (int64_t i = 0; i < kept; i += LANES)
        store_some(out + i, scale(matrix[i / LANES], gain), kept - i);
}

static void multiply(const void *in, chl_type type, bool conjugate, const chl_cf32 *factors,
                     int64_t count, float gain, chl_cf32 *out) {
    const float gain_of_q = conjugate ? -gain : gain;
    for (int64_t i = 0; i < count; i += LANES) {
        const cvec x = load_any(in, type, i, count);
        store_some(out + i,
                   mul((cvec){x.re * gain, x.im * gain_of_q}, load_some(factors + i, count - i)),
                   count - i);
    }
}

static void convert(const void *in, chl_type type, chl_cf32 bias, int64_t count, float gain,
                    chl_cf32 *out) {
    for (int64_t i = 0; i < count; i += LANES) {
        const cvec x = load_any(in, type, i, count);
        store_some(out + i, scale((cvec){x.re - bias.re, x.im - bias.im}, gain), count - i);
    }
}

static void rotate(const chl_cf32 *in, int64_t count, const chl_phase *phase, float gain,
                   chl_cf32 *out) {
    const chl_phase local = *phase;
    for (int64_t i = 0; i < count; i += LANES) {
        const cvec turn = scale(quadratic_phasor(&local, i), gain);
        store_some(out + i, mul(load_some(in + i, count - i), turn), count - i);
    }
}

/* LANES / 2 interleaved samples from `position` on, none beyond `last`. */
CHL_INLINE vec interpolate(const chl_sinc_pairs *table, const chl_cf32 *in, int64_t position,
                           int64_t step, int64_t last) {
    int64_t positions[LANES / 2];
    CHL_UNROLLED for (int i = 0; i < LANES / 2; i++) positions[i] =
        chl_min(position + i * step, last);
    return interpolate_at(table, in, positions);
}

static void resample(const chl_sinc_pairs *table, const chl_cf32 *in, int64_t position,
                     int64_t step, int64_t count, const chl_phase *phase, float gain,
                     chl_cf32 *out) {
    const chl_phase local = *phase;
    const int64_t last = position + (count - 1) * step;
    for (int64_t i = 0; i < count; i += LANES) {
        const cvec x = split(interpolate(table, in, position + i * step, step, last),
                             interpolate(table, in, position + (i + LANES / 2) * step, step, last));
        store_some(out + i, mul(x, scale(quadratic_phasor(&local, i), gain)), count - i);
    }
}

const chl_passes CHL_SIMD_NAME(chl_passes) = {LANES,      forward_strip, inverse_strip,
                                              filter_row, convolve_row,  multiply,
                                              convert,    rotate,        resample};
