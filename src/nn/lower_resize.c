/* Resize and Upsample, one axis at a time: a gather for the nearest element, or two and a blend. */
#include "nn/lower.h"

enum { HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS, PYTORCH, SYMMETRIC, TENSORFLOW };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };

typedef struct resizing {
    int linear, coordinates, rounding;
    bool legacy; /* Upsample, and Resize before opset 11 */
} resizing;

typedef struct stretch {
    int axis;
    int64_t from, to;
    float scale;
    float exact; /* `to`, before it was rounded down */
} stretch;

/* Where an output lies in the input. It is in float, since that decides the ties elsewhere too. */
static float locate(int coordinates, const stretch *s, float at) {
    const float centred = (at + 0.5F) / s->scale - 0.5F;
    switch (coordinates) {
    case ASYMMETRIC:
        return at / s->scale;
    case ALIGN_CORNERS:
        return s->to == 1 ? 0 : at * (s->from - 1) / (s->to - 1);
    case PYTORCH:
        return s->to == 1 ? 0 : centred;
    case SYMMETRIC:
        return centred + 0.5F * s->from * (1 - s->to / s->exact);
    case TENSORFLOW:
        return (at + 0.5F) / s->scale;
    default:
        return centred;
    }
}

static float round_to_index(int rounding, float place) {
    return rounding == PREFER_FLOOR  ? ceilf(place - 0.5F)
           : rounding == PREFER_CEIL ? floorf(place + 0.5F)
           : rounding == FLOOR       ? floorf(place)
                                     : ceilf(place);
}

static float place_of(const resizing *how, const stretch *s, int64_t index) {
    return fminf(fmaxf(locate(how->coordinates, s, index), 0), s->from - 1);
}

static chl_status pick_rounded(chl_nn_compiler *c, const resizing *how, const stretch *s,
                               int rounding, chl_nn_term *out) {
    void *picks = NULL;
    CHL_TRY(chl_nn_reserve(c, s->to, sizeof(int32_t), &picks));
    for (int64_t i = 0; i < s->to; i++) {
        const float index = round_to_index(rounding, place_of(how, s, i));
        ((int32_t *)picks)[i] = (int32_t)chl_clamp((int64_t)index, 0, s->from - 1);
    }
    return chl_nn_pick(c, c->out, s->axis, picks, s->to, out);
}

static chl_status resize_axis(chl_nn_compiler *c, const resizing *how, const stretch *s) {
    chl_nn_term *x = c->out, upper, near, far;
    if (!how->linear)
        return pick_rounded(c, how, s,
                            !how->legacy   ? how->rounding
                            : s->scale < 1 ? CEIL
                                           : FLOOR,
                            x);
    const chl_nn_shape line = {x->shape.rank - s->axis, {s->to, 1, 1, 1, 1, 1, 1, 1}};
    CHL_TRY(chl_nn_create(c, line, CHL_ONNX_FLOAT, true, &near));
    CHL_TRY(chl_nn_create(c, line, CHL_ONNX_FLOAT, true, &far));
    for (int64_t i = 0; i < s->to; i++) {
        const float place = place_of(how, s, i);
        ((float *)far.reals)[i] = place - floorf(place);
        ((float *)near.reals)[i] = 1 - far.reals[i];
    }
    CHL_TRY(pick_rounded(c, how, s, CEIL, &upper));
    CHL_TRY(chl_nn_pair(c, CHL_NN_MULTIPLY, &upper, &far, &upper));
    CHL_TRY(pick_rounded(c, how, s, FLOOR, x));
    return chl_nn_scale_shift(c, x, &near, &upper, x);
}

static chl_status read_modes(chl_nn_compiler *c, resizing *how) {
    int policy = 0;
    how->legacy = c->op->variant || c->model->opset < 11;
    CHL_TRY(chl_nn_choice(c, "mode", "nearest|linear", &how->linear));
    CHL_TRY(chl_nn_choice(c, "coordinate_transformation_mode",
                          "half_pixel|asymmetric|align_corners|pytorch_half_pixel|"
                          "half_pixel_symmetric|tf_half_pixel_for_nn",
                          &how->coordinates));
    CHL_TRY(chl_nn_choice(c, "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil",
                          &how->rounding));
    CHL_TRY(chl_nn_choice(c, "keep_aspect_ratio_policy", "stretch", &policy));
    if (how->legacy)
        how->coordinates = ASYMMETRIC;
    if (how->linear && c->in[0]->type != CHL_ONNX_FLOAT)
        return chl_nn_refuse(c, "expected floats, found integers");
    return chl_nn_only(c, "antialias", 0);
}

/* Gives NULL if the node has none. */
static chl_status read_scales(chl_nn_compiler *c, bool legacy, int count, const float **scales) {
    const chl_attribute *attribute = chl_nn_attribute(c, "scales");
    const chl_nn_term *input = c->in[legacy ? 1 : 2];
    chl_nn_term given;
    *scales = NULL;
    if (attribute)
        CHL_TRY(chl_nn_adopt(c, &attribute->value, &given));
    else if (input && chl_nn_count(input))
        given = *input;
    else
        return CHL_OK;
    CHL_TRY(chl_nn_need_constant(c, "scales", &given));
    CHL_TRY(chl_nn_need_shape(c, "scales", &given, &(chl_nn_shape){1, {count}}));
    *scales = given.reals;
    return *scales ? CHL_OK : chl_nn_refuse(c, "scales: expected floats, found integers");
}

chl_status chl_nn_lower_resize(chl_nn_compiler *c) {
    resizing how = {0};
    chl_nn_axes axes;
    chl_nn_list sizes = {0};
    const float *scales = NULL;
    *c->out = *c->in[0];
    CHL_TRY(read_modes(c, &how));
    CHL_TRY(chl_nn_get_axes(c, CHL_NN_NONE, c->out->shape.rank, &axes));
    CHL_TRY(read_scales(c, how.legacy, axes.count, &scales));
    if (c->in[3] && chl_nn_count(c->in[3]))
        CHL_TRY(chl_nn_need_list(c, "sizes", 3, axes.count, &sizes));
    if (sizes.given == (scales != NULL))
        return chl_nn_refuse(c, "expected either scales or sizes");
    for (int i = axes.count - 1; i >= 0; i--) {
        stretch s = {.axis = axes.items[i], .from = c->out->shape.sizes[axes.items[i]]};
        s.exact = scales ? scales[i] * s.from : sizes.items[i];
        if (!(s.exact >= 1 && s.exact <= CHL_NN_MAX_ELEMENTS) || !s.from)
            return chl_nn_refuse(c, "cannot resize axis %d from %" PRId64 " to %g", s.axis, s.from,
                                 s.exact);
        s.to = scales ? (int64_t)s.exact : sizes.items[i];
        s.scale = scales ? scales[i] : s.exact / s.from;
        /* ONNX's tests once aligned the corners of the exact size, and runtimes those of `to`. */
        if (how.coordinates == ALIGN_CORNERS && s.exact != s.to && c->model->opset < 19)
            return chl_nn_refuse(c,
                                 "align_corners to a size of %g is ambiguous before opset 19: give "
                                 "sizes, not scales",
                                 s.exact);
        if (s.scale != 1 || s.to != s.from)
            CHL_TRY(resize_axis(c, &how, &s));
    }
    return CHL_OK;
}
