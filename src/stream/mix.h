/* The scale and add stages: a weighted sum of one or two inputs, as floats. */
#ifndef CHL_STREAM_MIX_H
#define CHL_STREAM_MIX_H

#include "core/numeric.h"
#include "core/operator.h"

/* Their plan. */
typedef struct chl_mix {
    int inputs;
    float weights[2];
} chl_mix;

/* Rows as plain numbers: I and Q count as two. */
typedef struct chl_mix_pass {
    chl_mix mix;
    chl_array in[2], out;
    const float *gains[2]; /* of each row; may be NULL */
    int64_t values;        /* in a row */
} chl_mix_pass;

static inline chl_mix_pass chl_mix_pass_of(const chl_mix *mix, const chl_frame *in,
                                           const chl_frame *out) {
    chl_mix_pass pass = {
        *mix, {in->fields[CHL_FIELD_SAMPLES]}, out->fields[CHL_FIELD_SAMPLES], {NULL, NULL}, 0};
    for (int i = 0; i < mix->inputs; i++) {
        pass.in[i] = in[i].fields[CHL_FIELD_SAMPLES];
        pass.gains[i] = (const float *)in[i].fields[CHL_FIELD_GAIN].data;
    }
    pass.values = pass.out.channels * pass.out.columns * (pass.out.type == CHL_CF32 ? 2 : 1);
    return pass;
}

/* An input that has fewer rows counts as zero there. */
CHL_INLINE float chl_mix_term(const chl_mix_pass *pass, int input, int64_t row, int64_t index) {
    const chl_array *in = &pass->in[input];
    if (row >= in->rows)
        return 0;
    const char *values = (const char *)in->data + row * in->row_bytes;
    const float value = in->type == CHL_CI8    ? (float)((const int8_t *)values)[index]
                        : in->type == CHL_CI16 ? (float)((const int16_t *)values)[index]
                                               : ((const float *)values)[index];
    return value * pass->mix.weights[input] * (pass->gains[input] ? pass->gains[input][row] : 1);
}

#endif
