#include "nn/runner.h"

#include "core/memory.h"
#include "core/noise.h"
#include "core/statistics.h"

#include <string.h>

/* Until caches are filled and clocks have risen: so long, but no more runs than the timing has. */
#define WARM_UP_S 0.03

/* How a run is captured on a GPU: with no events, one at each end, or one between all layers. */
typedef enum marking { UNMARKED, AT_ENDS, AT_LAYERS, MARKINGS } marking;

struct chl_nn_runner {
    const chl_network *network;
    const chl_nn_engine *engine;
    const chl_gpu *gpu; /* NULL on the CPU */
    chl_context context;
    void *state;
    chl_array input, output; /* one row each, on the device */
    void *graphs[MARKINGS];  /* each is captured when it is first needed */
    void **events;           /* before each layer, and after the last */
};

static chl_space space_of(const chl_nn_runner *self) {
    return self->gpu ? CHL_SPACE_GPU : CHL_SPACE_HOST;
}

static chl_status allocate(chl_nn_runner *self, const chl_nn_shape *shape, chl_array *array,
                           chl_error *error) {
    *array = chl_array_view(NULL, CHL_F32, 1, chl_nn_shape_count(shape));
    return chl_device_alloc(&self->context.device, space_of(self),
                            (size_t)array->row_bytes + sizeof(float), &array->data, error);
}

static chl_status copy(chl_nn_runner *self, void *to, const void *from, const chl_array *like,
                       chl_error *error) {
    chl_array target = *like, source = *like;
    target.data = to;
    source.data = (void *)from;
    if (like->columns && self->gpu)
        return self->gpu->copy(&target, &source, self->context.stream, error);
    if (like->columns)
        memcpy(to, from, (size_t)like->row_bytes);
    return CHL_OK;
}

static chl_status finish(chl_nn_runner *self, chl_error *error) {
    return self->gpu ? self->gpu->stream_finish(self->context.stream, error) : CHL_OK;
}

static chl_status fill_input(chl_nn_runner *self, chl_error *error) {
    chl_array noise = self->input;
    noise.data = chl_alloc((size_t)noise.columns + 1, sizeof(float), error);
    if (!noise.data)
        return CHL_FAILED;
    chl_fill_noise(&noise, 1, 0);
    chl_status status = copy(self, self->input.data, noise.data, &noise, error);
    if (status == CHL_OK)
        status = finish(self, error);
    chl_free(noise.data);
    return status;
}

chl_status chl_nn_runner_create(const chl_network *network, const chl_device *device,
                                chl_nn_precision precision, chl_nn_runner **runner,
                                chl_error *error) {
    chl_nn_runner *self = *runner = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->network = network;
    self->gpu = device->gpu;
    CHL_TRY(chl_nn_engine_find(device, &self->engine, error));
    CHL_TRY(chl_context_create(&self->context, device,
                               self->gpu ? 0 : chl_nn_scratch_bytes(network), error));
    CHL_TRY(allocate(self, &network->input, &self->input, error));
    CHL_TRY(allocate(self, &network->output, &self->output, error));
    CHL_TRY(fill_input(self, error));
    return self->engine->create(network, precision, &self->context, &self->state, error);
}

void chl_nn_runner_destroy(chl_nn_runner *self) {
    if (!self)
        return;
    if (self->context.stream)
        (void)finish(self, NULL);
    for (int i = 0; self->gpu && i < MARKINGS; i++)
        self->gpu->graph_destroy(self->graphs[i]);
    for (int i = 0; self->gpu && self->events && i <= self->network->layer_count; i++)
        self->gpu->event_destroy(self->events[i]);
    if (self->state)
        self->engine->destroy(self->state);
    if (self->input.data) {
        chl_device_free(&self->context.device, space_of(self), self->input.data);
        chl_device_free(&self->context.device, space_of(self), self->output.data);
    }
    chl_context_destroy(&self->context);
    chl_free(self->events);
    chl_free(self);
}

static chl_status run_layers(chl_nn_runner *self, int first, int end, chl_error *error) {
    return self->engine->run(self->state, &self->context, self->input.data, self->output.data,
                             first, end, error);
}

static chl_status enqueue(chl_nn_runner *self, marking marks, chl_error *error) {
    const int layers = self->network->layer_count, step = marks == AT_LAYERS ? 1 : layers;
    if (marks == UNMARKED)
        return run_layers(self, 0, layers, error);
    for (int layer = 0; layer < layers; layer += step) {
        CHL_TRY(self->gpu->event_record(self->events[layer], self->context.stream, error));
        CHL_TRY(run_layers(self, layer, layer + step, error));
    }
    return self->gpu->event_record(self->events[layers], self->context.stream, error);
}

/* Runs the whole network, or on a GPU starts it. */
static chl_status launch(chl_nn_runner *self, marking marks, chl_error *error) {
    if (!self->gpu)
        return run_layers(self, 0, self->network->layer_count, error);
    void **graph = &self->graphs[marks], *stream = self->context.stream;
    if (!*graph) {
        CHL_TRY(self->gpu->capture_begin(stream, error));
        const chl_status status = enqueue(self, marks, error);
        const chl_status ended =
            self->gpu->capture_end(stream, graph, status == CHL_OK ? error : NULL);
        CHL_TRY(status == CHL_OK ? ended : status);
    }
    return self->gpu->graph_launch(*graph, stream, error);
}

chl_status chl_nn_runner_run(chl_nn_runner *self, const float *input, float *output,
                             chl_error *error) {
    CHL_TRY(copy(self, self->input.data, input, &self->input, error));
    CHL_TRY(launch(self, UNMARKED, error));
    CHL_TRY(copy(self, output, self->output.data, &self->output, error));
    return finish(self, error);
}

static chl_status run_to_end(chl_nn_runner *self, marking marks, chl_error *error) {
    CHL_TRY(launch(self, marks, error));
    return finish(self, error);
}

static chl_status warm_up(chl_nn_runner *self, marking marks, int64_t most, chl_error *error) {
    CHL_TRY(run_to_end(self, marks, error));
    const double end_s = chl_now_s() + WARM_UP_S;
    for (int64_t run = 1; run < most && chl_now_s() < end_s; run++)
        CHL_TRY(run_to_end(self, marks, error));
    return CHL_OK;
}

chl_status chl_nn_runner_time(chl_nn_runner *self, int64_t count, double *times_s,
                              chl_error *error) {
    CHL_TRY(warm_up(self, UNMARKED, count, error));
    for (int64_t run = 0; run < count; run++) {
        const double start_s = chl_now_s();
        CHL_TRY(run_to_end(self, UNMARKED, error));
        times_s[run] = chl_now_s() - start_s;
    }
    return CHL_OK;
}

static chl_status time_cpu_layers(chl_nn_runner *self, int64_t count, double *times_s,
                                  chl_error *error) {
    CHL_TRY(warm_up(self, UNMARKED, count, error));
    for (int64_t run = 0; run < count; run++)
        for (int layer = 0; layer < self->network->layer_count; layer++) {
            const double start_s = chl_now_s();
            CHL_TRY(run_layers(self, layer, layer + 1, error));
            times_s[layer * count + run] = chl_now_s() - start_s;
        }
    return CHL_OK;
}

static chl_status create_events(chl_nn_runner *self, chl_error *error) {
    const int count = self->network->layer_count + 1;
    if (!self->events && !(self->events = chl_alloc((size_t)count, sizeof(void *), error)))
        return CHL_FAILED;
    for (int i = 0; i < count; i++)
        if (!self->events[i])
            CHL_TRY(self->gpu->event_create(&self->events[i], error));
    return CHL_OK;
}

static chl_status time_ends(chl_nn_runner *self, marking marks, double *time_s, chl_error *error) {
    CHL_TRY(run_to_end(self, marks, error));
    return self->gpu->event_seconds(self->events[0], self->events[self->network->layer_count],
                                    time_s, error);
}

/* An event between two kernels delays the second by about as long as a small layer takes. What all
 * of them add to a run is measured, and taken off the layers in equal parts. */
static chl_status time_event(chl_nn_runner *self, double *cost_s, chl_error *error) {
    enum { PAIRS = 15 };
    double added_s[PAIRS];
    for (int pair = 0; pair < PAIRS; pair++) {
        double plain_s, marked_s;
        CHL_TRY(time_ends(self, AT_ENDS, &plain_s, error));
        CHL_TRY(time_ends(self, AT_LAYERS, &marked_s, error));
        added_s[pair] = marked_s - plain_s;
    }
    *cost_s = fmax(chl_median(added_s, PAIRS), 0) / fmax(self->network->layer_count - 1, 1);
    return CHL_OK;
}

static chl_status time_gpu_layers(chl_nn_runner *self, int64_t count, double *times_s,
                                  chl_error *error) {
    double cost_s;
    CHL_TRY(create_events(self, error));
    CHL_TRY(warm_up(self, AT_LAYERS, count, error));
    CHL_TRY(time_event(self, &cost_s, error));
    for (int64_t run = 0; run < count; run++) {
        CHL_TRY(run_to_end(self, AT_LAYERS, error));
        for (int layer = 0; layer < self->network->layer_count; layer++) {
            double *time_s = &times_s[layer * count + run];
            CHL_TRY(self->gpu->event_seconds(self->events[layer], self->events[layer + 1], time_s,
                                             error));
            *time_s = fmax(*time_s - cost_s, 0);
        }
    }
    return CHL_OK;
}

chl_status chl_nn_runner_time_layers(chl_nn_runner *self, int64_t count, double *times_s,
                                     chl_error *error) {
    return (self->gpu ? time_gpu_layers : time_cpu_layers)(self, count, times_s, error);
}

chl_status chl_nn_runner_describe(chl_nn_runner *self, int layer,
                                  chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                                  chl_error *error) {
    return self->engine->describe(self->state, &self->context, self->input.data, self->output.data,
                                  layer, launches, count, error);
}
