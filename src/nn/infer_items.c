#include "nn/infer_items.h"

#include "core/memory.h"

#include <string.h>

/* What one run's values may take, where the batch is ours to choose. */
#define PART_BYTES (64 * CHL_MIB)

/* How the array's shape relates to the model's. */
typedef struct match {
    chl_nn_shape input; /* of one run */
    int64_t runs;
    bool leading; /* the runs have an axis of their own */
} match;

static chl_nn_shape without_first(const chl_nn_shape *shape) {
    chl_nn_shape rest = {.rank = shape->rank - 1};
    memcpy(rest.sizes, shape->sizes + 1, (size_t)rest.rank * sizeof *rest.sizes);
    return rest;
}

bool chl_nn_shape_fit(const chl_nn_shape *given, const chl_nn_shape *declared,
                      chl_nn_shape *fitted) {
    /* Each bit is an axis that is lacking, so the first axes are tried first. */
    for (unsigned lacking = 0; lacking < 1U << declared->rank; lacking++) {
        bool fits = __builtin_popcount(lacking) == declared->rank - given->rank;
        *fitted = *declared;
        for (int axis = 0, next = 0; axis < declared->rank && fits; axis++) {
            const bool lacks = lacking >> axis & 1;
            const int64_t wanted = declared->sizes[axis];
            fitted->sizes[axis] = lacks ? 1 : given->sizes[next++];
            fits = wanted == fitted->sizes[axis] || (wanted < 0 && (!lacks || axis == 0));
        }
        if (fits)
            return true;
    }
    return false;
}

/* The array's first axis is the model's, which it may hold several times. */
static bool match_first_axes(const chl_nn_shape *given, const chl_nn_shape *declared,
                             match *found) {
    if (given->rank < 1 || declared->rank < 1)
        return false;
    const int64_t fixed = declared->sizes[0];
    if (fixed == 0 || (fixed > 0 && given->sizes[0] % fixed))
        return false;
    chl_nn_shape one = *given, wanted = *declared;
    one.sizes[0] = wanted.sizes[0] = 2; /* any size that cannot be lacking */
    if (!chl_nn_shape_fit(&one, &wanted, &found->input))
        return false;
    found->input.sizes[0] = fixed < 0 ? given->sizes[0] : fixed;
    found->runs = fixed < 0 ? 1 : given->sizes[0] / fixed;
    return true;
}

static bool match_shapes(const chl_nn_shape *given, const chl_nn_shape *declared, match *found) {
    *found = (match){.input = *given, .runs = 1};
    if (declared->rank < 0 || match_first_axes(given, declared, found) ||
        chl_nn_shape_fit(given, declared, &found->input))
        return true;
    if (given->rank < 1)
        return false;
    const chl_nn_shape item = without_first(given);
    found->runs = given->sizes[0];
    found->leading = true;
    return chl_nn_shape_fit(&item, declared, &found->input);
}

static bool fits_if_moved(const chl_nn_shape *given, int from, int to,
                          const chl_nn_shape *declared) {
    chl_nn_shape moved = *given;
    for (int axis = 0, next = 0; axis < given->rank; axis++) {
        next += next == from;
        moved.sizes[axis] = given->sizes[axis == to ? from : next++];
    }
    return match_shapes(&moved, declared, &(match){0});
}

/* PyTorch puts channels before the one to three other sizes of an item, and TensorFlow after. */
static const char *channel_advice(const chl_nn_shape *given, const chl_nn_shape *declared) {
    const int last = given->rank - 1;
    for (int axis = last - 1; declared->rank > 2 && axis >= 0 && axis >= last - 3; axis--) {
        if (fits_if_moved(given, last, axis, declared))
            return "; its channels seem to be last, so move them before the other sizes of an item "
                   "with numpy.moveaxis";
        if (fits_if_moved(given, axis, last, declared))
            return "; its channels seem to be first, so move them last with numpy.moveaxis";
    }
    return "";
}

static chl_status compile_for(const chl_nn_model *model, chl_network_request request, int64_t items,
                              chl_network *network, chl_error *error) {
    request.input.sizes[0] = items;
    chl_network_release(network);
    if (!chl_nn_shape_is_within_limit(&request.input))
        return chl_fail(error, CHL_INVALID, "expected an input of 2^30 elements at most, found %s",
                        chl_nn_shape_spell(&request.input).text);
    return chl_network_compile(model, &request, network, error);
}

static size_t bytes_of_run(const chl_network *network) {
    const int64_t ends = chl_nn_shape_count(&network->input) + chl_nn_shape_count(&network->output);
    return network->work_bytes + (size_t)ends * sizeof(float);
}

static void describe_output(chl_nn_parts *parts, const chl_nn_shape *shape, bool leading) {
    parts->axes = shape->rank + leading;
    parts->lengths[0] = parts->runs;
    memcpy(parts->lengths + leading, shape->sizes, (size_t)shape->rank * sizeof *shape->sizes);
}

/* Says how many of the request's items one run should take, or 0 unless they are independent.
 * `output` is then the shape for all of them. */
static chl_status choose_batch(const chl_nn_model *model, const chl_network_request *request,
                               int64_t *batch, chl_nn_shape *output, chl_error *error) {
    enum { FEW = 2 }; /* with one item, axes vanish and every layer looks independent */
    const int64_t items = request->input.sizes[0];
    chl_network_request plain = *request;
    plain.unpacked = true;
    chl_network few = {0}, many = {0};
    chl_error reason;
    *batch = 0;
    chl_status status = compile_for(model, plain, FEW, &few, &reason);
    const int64_t item_bytes = status == CHL_OK ? (int64_t)bytes_of_run(&few) / FEW + 1 : 1;
    const int64_t most = CHL_NN_MAX_ELEMENTS * (int64_t)sizeof(float) / item_bytes;
    if (status == CHL_OK)
        status = compile_for(model, plain, chl_max(chl_min(items, most), FEW + 1), &many, &reason);
    if (status == CHL_OK && chl_nn_items_are_independent(&few, &many))
        *batch =
            chl_ceil_div(items, chl_ceil_div(items, chl_max((int64_t)PART_BYTES / item_bytes, 1)));
    *output = few.output;
    output->sizes[0] = output->sizes[0] / FEW * items;
    chl_network_release(&few);
    chl_network_release(&many);
    return status == CHL_FAILED ? chl_fail(error, status, "%s", reason.message) : CHL_OK;
}

chl_status chl_nn_compile_batch(const chl_nn_model *model, const chl_network_request *request,
                                int64_t items, chl_network *network, chl_error *error) {
    const chl_nn_shape *declared = &model->inputs[0].shape;
    chl_network_request all = *request;
    all.input.sizes[0] = items;
    int64_t batch = 0;
    if (items > 1 && declared->rank > 0 && declared->sizes[0] < 0 && request->input.sizes[0] == 1)
        CHL_TRY(choose_batch(model, &all, &batch, &(chl_nn_shape){0}, error));
    *network = (chl_network){0};
    return compile_for(model, *request, batch ? batch : request->input.sizes[0], network, error);
}

static chl_status plan_free_batch(const chl_nn_model *model, const chl_network_request *request,
                                  int64_t wanted, chl_nn_parts *parts, chl_error *error) {
    const int64_t items = request->input.sizes[0];
    chl_network *network = &parts->network;
    const chl_status whole = compile_for(model, *request, items, network, error);
    if (whole == CHL_FAILED)
        return whole;
    int64_t batch = 0;
    chl_nn_shape output;
    if (wanted ? wanted < items : whole != CHL_OK || bytes_of_run(network) > PART_BYTES) {
        CHL_TRY(choose_batch(model, request, &batch, &output, error));
        parts->inseparable = !batch;
    }
    batch = batch && wanted ? wanted : batch;
    CHL_TRY(batch ? compile_for(model, *request, batch, network, error) : whole);
    parts->runs = batch ? chl_ceil_div(items, batch) : 1;
    describe_output(parts, batch ? &output : &network->output, false);
    return CHL_OK;
}

chl_status chl_nn_parts_plan(const chl_nn_model *model, const chl_network_request *request,
                             int64_t batch, chl_nn_parts *parts, chl_error *error) {
    *parts = (chl_nn_parts){0};
    const chl_nn_shape *declared = model->input_count ? &model->inputs[0].shape : &request->input;
    match found;
    if (!match_shapes(&request->input, declared, &found))
        return chl_fail(error, CHL_INVALID,
                        "the input \"%.80s\" takes %s, or many of those, but the array is %s%s",
                        model->inputs[0].name, chl_nn_shape_spell(declared).text,
                        chl_nn_shape_spell(&request->input).text,
                        channel_advice(&request->input, declared));
    chl_network_request one = *request;
    one.input = found.input;
    const int64_t first = one.input.rank ? one.input.sizes[0] : 0;
    if (!found.leading && first > 1 && (declared->rank < 0 || declared->sizes[0] < 0))
        return plan_free_batch(model, &one, batch, parts, error);
    CHL_TRY(compile_for(model, one, first, &parts->network, error));
    const chl_nn_shape *output = &parts->network.output;
    const bool joined = !found.leading && output->rank > 0 && output->sizes[0] == first;
    parts->runs = found.runs;
    describe_output(parts, output, found.leading || (found.runs != 1 && !joined));
    if (joined)
        parts->lengths[0] *= found.runs;
    return CHL_OK;
}
