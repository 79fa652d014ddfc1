/* Products, poolings, maps, and work along an axis. */
#include "nn/cpu_step.h"

enum {
    PRODUCT_SIDE = 192,     /* of an item, of which BLAS repacks the rows and the columns */
    MAP_COLUMNS = 1024,     /* four such rows stay in L1 */
    SHORTEST_MAP_ROW = 8,   /* that is worth its overhead */
    MOST_STAGED_TAPS = 512, /* of a pooling */
    SCALAR_COST = 64,       /* of a float in a loop that is not vectorised */
};

/* The items of a product, a map or work along an axis are blocks of [batch][rows][columns]. */
typedef struct block {
    int64_t item, row, rows, column, columns;
} block;

static int64_t count_blocks(const chl_nn_step *step, int64_t rows, int64_t columns) {
    return chl_ceil_div(rows, step->item_rows) * chl_ceil_div(columns, step->item_columns);
}

static block block_at(const chl_nn_step *step, int64_t rows, int64_t columns, int64_t index) {
    const int64_t across = chl_ceil_div(columns, step->item_columns);
    const int64_t down = chl_ceil_div(rows, step->item_rows);
    const int64_t row = index / across % down * step->item_rows;
    const int64_t column = index % across * step->item_columns;
    return (block){index / across / down, row, chl_min(step->item_rows, rows - row), column,
                   chl_min(step->item_columns, columns - column)};
}

/* Makes items of `rows` rows, each of which costs this much. */
static void cut_rows(chl_nn_step *step, int64_t rows, int64_t row_cost) {
    step->cost = (double)rows * (double)row_cost;
    step->item_rows = chl_nn_part_size(rows, CHL_NN_ITEM_COST / row_cost, 1);
    step->item_columns = 1;
    step->items = count_blocks(step, rows, 1);
}

static void multiply(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_product *whole = &job->step->product;
    const block at = block_at(job->step, whole->rows, whole->columns, item);
    const int64_t first = (at.item * whole->rows + at.row) * whole->columns + at.column;
    chl_matrix sides[2];
    for (int side = 0; side < 2; side++) {
        const int64_t lines = side ? whole->columns : whole->rows, line = side ? at.column : at.row;
        const bool inner_is_last = whole->transposed[side] == side;
        sides[side] = (chl_matrix){job->in[side] + (inner_is_last ? line * whole->inner : line) +
                                       (whole->shared[side] ? 0 : at.item * lines * whole->inner),
                                   inner_is_last ? whole->inner : lines, whole->transposed[side]};
    }
    const chl_blas_product product = {at.rows,  whole->inner,     at.columns,     sides[0],
                                      sides[1], job->out + first, whole->columns, .adds = true};
    for (int64_t row = 0; row < at.rows; row++) {
        float *out = product.out + row * whole->columns;
        const float *const terms[] = {
            chl_nn_optional(job, CHL_NN_ADDEND, first + row * whole->columns),
            chl_nn_optional(job, CHL_NN_BIAS, at.column), NULL};
        if (terms[0] && terms[1])
            job->rows->combine(CHL_NN_ADD, terms, out, at.columns);
        else
            job->rows->fill(out, 0, terms[0] ? terms[0] : terms[1], at.columns);
    }
    chl_nn_multiply(job, &product, scratch);
    job->rows->activate_rows(job->step->layer->activation, product.out, at.rows, at.columns,
                             whole->columns);
}

chl_nn_step chl_nn_plan_product(const chl_nn_layer *layer) {
    chl_nn_step step = {
        .layer = layer, .work = multiply, .uses_blas = true, .product = layer->product};
    chl_nn_product *product = &step.product;
    if (product->shared[1] && !product->shared[0] &&
        (!product->transposed[0] || product->rows == 1)) {
        product->rows *= product->batch; /* one tall matrix, which reads the weights once */
        product->batch = 1;
        product->transposed[0] = false;
    }
    step.method = product->rows == 1 || product->columns == 1 ? "sgemv" : "sgemm";
    step.item_rows = chl_nn_part_size(product->rows, PRODUCT_SIDE, 4);
    const int64_t column_cost = (step.item_rows + CHL_NN_MOVE_COST) * product->inner;
    const int64_t fewest = product->transposed[1] ? chl_clamp(product->rows, 16, 64) : 128;
    step.item_columns = chl_nn_part_size(product->columns,
                                         chl_max(chl_max(CHL_NN_ITEM_COST / column_cost, fewest),
                                                 product->columns / CHL_NN_ENOUGH_ITEMS),
                                         CHL_NN_VECTOR);
    step.items = product->batch * count_blocks(&step, product->rows, product->columns);
    step.cost = (double)step.items * (double)step.item_columns * (double)column_cost;
    return step;
}

/* The reciprocals of the means' divisors, laid out like a tile's sums. */
static void find_scales(const chl_nn_step *step, const chl_nn_tile *tile, float *scales,
                        float *across) {
    chl_nn_pooling pooling = step->layer->pooling;
    pooling.window = step->cut.tiles.window; /* whose axes may have been joined */
    const chl_nn_window *window = &pooling.window;
    int64_t starts[CHL_NN_AXES];
    for (int axis = 0; axis < CHL_NN_AXES; axis++)
        starts[axis] = tile->at[axis] * window->stride[axis] - window->before[axis];
    for (int64_t i = 0; i < tile->columns; i++)
        across[i] = (float)chl_nn_counted_taps(&pooling, 2, starts[2] + i * window->stride[2]);
    for (int64_t row = 0; row < tile->rows; row++) {
        const float down =
            (float)(chl_nn_counted_taps(&pooling, 0, starts[0]) *
                    chl_nn_counted_taps(&pooling, 1, starts[1] + row * window->stride[1]));
        for (int64_t i = 0; i < tile->columns; i++)
            scales[row * step->cut.tiles.pitch + i] =
                down * across[i] > 0 ? 1 / (down * across[i]) : 0;
    }
}

static void pool_tiles(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_step *step = job->step;
    const chl_nn_tiles *tiles = &step->cut.tiles;
    const chl_nn_piece piece = chl_nn_piece_at(job, item);
    const chl_nn_patch patch = {piece.tile.rows, piece.tile.columns, tiles->pitch,
                                .out_pitch = piece.tile.columns};
    float *scales = step->layer->pooling.mean ? scratch + tiles->span : NULL;
    float *staged = scratch + 2 * tiles->span;
    if (scales)
        find_scales(step, &piece.tile, scales, scratch);
    job->windows->stage(tiles, &piece.tile, piece.planes, piece.end, piece.groups,
                        scales ? 0 : -INFINITY, staged);
    for (int64_t i = 0; i < piece.groups; i++) {
        const chl_nn_taps taps =
            chl_nn_taps_of(step, &piece.tile, staged + i * tiles->channel_floats);
        job->windows->pool(&taps, scales, scratch);
        job->rows->emit(&patch, scratch, 0, NULL,
                        job->out + (piece.plane + i) * chl_nn_volume(tiles->window.out) +
                            piece.tile.first);
    }
}

static int64_t count_pooled(const chl_nn_window *window) {
    return window->batch * window->channels * chl_nn_volume(window->out);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type of a step's work
static void pool_plainly(const chl_nn_job *job, int64_t item, float *scratch) {
    (void)scratch;
    const chl_nn_pooling *pooling = &job->step->layer->pooling;
    const block at = block_at(job->step, count_pooled(&pooling->window), 1, item);
    for (int64_t i = at.row; i < at.row + at.rows; i++)
        job->out[i] = chl_nn_pool_one(pooling, job->in[0], i);
}

static bool is_plain_sum(const chl_nn_along *along) {
    return along->inner == 1 && (along->kind == CHL_NN_SUM || along->kind == CHL_NN_MEAN);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type of a step's work
static void work_along(const chl_nn_job *job, int64_t item, float *scratch) {
    (void)scratch;
    const chl_nn_along *along = &job->step->along;
    const block at = block_at(job->step, along->outer * along->inner, 1, item);
    const double scale = along->kind == CHL_NN_MEAN ? 1 / (double)along->length : 1;
    for (int64_t line = at.row; line < at.row + at.rows; line++)
        if (is_plain_sum(along))
            job->out[line] =
                (float)(scale * job->rows->sum(job->in[0] + line * along->length, along->length));
        else
            chl_nn_along_one(along, job->in[0], (const void *)job->in[1], job->out, line);
}

static chl_nn_step plan_lines(const chl_nn_layer *layer, chl_nn_along along) {
    chl_nn_step step = {.layer = layer, .method = "lines", .work = work_along, .along = along};
    const int64_t length = along.kind == CHL_NN_GATHER ? along.picks : along.length;
    cut_rows(&step, along.outer * along.inner,
             SCALAR_COST + length * (is_plain_sum(&along) ? CHL_NN_MOVE_COST : SCALAR_COST));
    return step;
}

chl_nn_step chl_nn_plan_along(const chl_nn_layer *layer) {
    return plan_lines(layer, layer->along);
}

static bool is_global(const chl_nn_window *window) {
    bool global = true;
    for (int axis = 0; axis < CHL_NN_AXES; axis++)
        global &= window->out[axis] == 1 && window->taps[axis] == window->in[axis] &&
                  window->dilation[axis] == 1 && !window->before[axis];
    return global;
}

chl_nn_step chl_nn_plan_pooling(const chl_nn_layer *layer) {
    const chl_nn_window *window = &layer->pooling.window;
    if (is_global(window))
        return plan_lines(layer,
                          (chl_nn_along){layer->pooling.mean ? CHL_NN_MEAN : CHL_NN_MAXIMUM,
                                         count_pooled(window), chl_nn_volume(window->in), 1, 0});
    /* With enough padding, a window can be of any size. */
    const double taps = (double)window->taps[0] * (double)window->taps[1] * (double)window->taps[2];
    chl_nn_step step = {.layer = layer, .method = "windows", .work = pool_plainly};
    if (taps > MOST_STAGED_TAPS) {
        cut_rows(&step, count_pooled(window),
                 SCALAR_COST * (int64_t)fmin(taps, (double)chl_nn_volume(window->in) + 1));
        return step;
    }
    step.method = "direct";
    step.work = pool_tiles;
    step.cost = (double)count_pooled(window) * (taps + 2) * CHL_NN_MOVE_COST;
    step.cut = (chl_nn_cut){.groups = window->channels, .channels = 1, .filters = 1};
    chl_nn_cut_direct(&step, window);
    return step;
}

/* A row of a map's input, which is copied to `spare` unless it is contiguous. */
static const float *map_input(const chl_nn_job *job, const float *from, int64_t step, int64_t count,
                              float *spare) {
    if (step == 1)
        return from;
    if (step == 0)
        job->rows->fill(spare, *from, NULL, count);
    for (int64_t i = 0; i < count && step; i++)
        spare[i] = from[i * step];
    return spare;
}

static void map_rows(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_map *map = &job->step->map;
    const int last = map->shape.rank - 1;
    const int64_t length = map->shape.sizes[last], out_step = map->out.steps[last];
    const block at = block_at(job->step, chl_nn_shape_span(&map->shape, 0, last), length, item);
    for (int64_t row = at.row; row < at.row + at.rows; row++)
        for (int64_t done = 0; done < at.columns; done += MAP_COLUMNS) {
            const int64_t count = chl_min(MAP_COLUMNS, at.columns - done);
            const chl_nn_places places = chl_nn_map_places(map, row * length + at.column + done);
            const float *in[3] = {NULL};
            for (int i = 0; i < 3 && job->in[i]; i++)
                in[i] = map_input(job, job->in[i] + places.in[i], map->in[i].steps[last], count,
                                  scratch + (i + 1) * MAP_COLUMNS);
            float *out = job->out + places.out, *made = out_step == 1 ? out : scratch;
            if (map->combination != CHL_NN_COPY)
                job->rows->combine(map->combination, in, made, count);
            job->rows->activate(job->step->layer->activation,
                                map->combination == CHL_NN_COPY ? in[0] : made, made, count);
            for (int64_t i = 0; i < count && out_step != 1; i++)
                out[i * out_step] = made[i];
        }
}

static void copy_axis(chl_nn_map *to, int place, const chl_nn_map *from, int axis) {
    to->shape.sizes[place] = from->shape.sizes[axis];
    to->out.steps[place] = from->out.steps[axis];
    for (int i = 0; i < 3; i++)
        to->in[i].steps[place] = from->in[i].steps[axis];
}

/* The same map with long rows: it joins the axes that run on from each other in every view, and
 * puts the longest last if the last is short. */
static chl_nn_map with_long_rows(const chl_nn_map *map) {
    chl_nn_map joined = *map;
    int last = 0, longest = 0;
    for (int axis = 1; axis < map->shape.rank; axis++) {
        const int64_t size = map->shape.sizes[axis], before = joined.shape.sizes[last];
        bool runs_on = joined.out.steps[last] == size * map->out.steps[axis];
        for (int i = 0; i < 3; i++)
            runs_on &= joined.in[i].steps[last] == size * map->in[i].steps[axis];
        if (size == 1)
            continue;
        const bool joins = runs_on || before == 1;
        last += !joins;
        copy_axis(&joined, last, map, axis);
        joined.shape.sizes[last] *= joins ? before : 1;
        longest = joined.shape.sizes[last] >= joined.shape.sizes[longest] ? last : longest;
    }
    joined.shape.rank = last + 1;
    chl_nn_map turned = joined;
    if (joined.shape.sizes[last] < SHORTEST_MAP_ROW) {
        copy_axis(&turned, last, &joined, longest);
        copy_axis(&turned, longest, &joined, last);
    }
    return turned;
}

chl_nn_step chl_nn_plan_map(const chl_nn_layer *layer) {
    chl_nn_step step = {.layer = layer,
                        .method = "rows",
                        .work = map_rows,
                        .scratch_floats = 4 * MAP_COLUMNS,
                        .map = with_long_rows(&layer->map)};
    const chl_nn_shape *shape = &step.map.shape;
    const int64_t length = shape->sizes[shape->rank - 1], rows = chl_nn_shape_count(shape) / length;
    const int64_t cost = 2 * CHL_NN_MOVE_COST;
    cut_rows(&step, rows, (length + SCALAR_COST) * cost);
    step.item_columns = chl_nn_part_size(length, CHL_NN_ITEM_COST / cost, CHL_NN_VECTOR);
    step.items = count_blocks(&step, rows, length);
    return step;
}
