/* Between a frame's rows and a network's flat input and output. C and CUDA both compile this. */
#ifndef CHL_NN_INFER_ROWS_H
#define CHL_NN_INFER_ROWS_H

#include "core/array.h"
#include "core/numeric.h"

typedef struct chl_infer_gather {
    chl_array rows; /* f32 or u8 */
    float scale, offset;
    float *input;
} chl_infer_gather;

/* The entries of a tally. A count of wins follows for each label. */
enum { CHL_TALLY_INPUTS, CHL_TALLY_GAPS, CHL_TALLY_WINS };

typedef struct chl_infer_scatter {
    const float *output;
    chl_array rows;
    int64_t label_count;       /* 0, or the numbers in a row */
    const bool *gap;           /* whether the frame has one */
    unsigned long long *tally; /* in the type that CUDA adds atomically */
} chl_infer_scatter;

CHL_INLINE float chl_infer_value(const chl_infer_gather *pass, int64_t row, int64_t index) {
    const char *at = (const char *)pass->rows.data + row * pass->rows.row_bytes;
    const float value = pass->rows.type == CHL_U8 ? (float)((const uint8_t *)at)[index]
                                                  : ((const float *)at)[index];
    return value * pass->scale + pass->offset;
}

/* The first of the highest scores; or -1 if there are none, or one is NaN. */
CHL_INLINE int64_t chl_infer_winner(const float *scores, int64_t count) {
    int64_t best = count ? 0 : -1;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(scores[i]))
            return -1;
        best = scores[i] > scores[best] ? i : best;
    }
    return best;
}

/* A device's passes, for at least one row. The CUDA module exports its own as chl_infer_cuda, and
 * they only enqueue. */
typedef struct chl_infer_passes {
    chl_status (*gather)(const chl_infer_gather *pass, void *stream, chl_error *error);
    chl_status (*scatter)(const chl_infer_scatter *pass, void *stream, chl_error *error);
} chl_infer_passes;

#endif
