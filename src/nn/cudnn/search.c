/* Chooses a layer's method by trying them all. A trial replays a graph, since the gaps between
 * plain launches are as long as the kernels of a small network. */
#include "nn/cudnn/step.h"

#include "core/memory.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GRAPH_S 150e-6    /* a trial's graph repeats the layer for about so long */
#define LAUNCH_S 60e-6    /* what a plain launch may add to a layer's time */
#define MARGIN 0.03       /* by which a later variant must win, so that noise seldom decides */
#define UNBEATEN_S 2.5e-6 /* no library's kernel is faster */

enum { MOST_REPEATS = 8, REPLAYS = 3 };

/* All that a choice depends on. It is compared as bytes, so its padding must be zero. */
typedef struct situation {
    chl_nn_convolution convolution;
    int64_t product[8];
    int device, sms;
    chl_nn_precision precision;
    chl_nn_activation activation;
    chl_nn_layouts last;
    bool biased, adds;
    char only[16]; /* the name of the methods that may be chosen, if not all */
} situation;

typedef struct choice {
    situation where;
    const chl_nn_method *method;
    int variant;
    struct choice *next;
} choice;

/* It is held during a search too, or two searches would disturb each other's times. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static choice *choices;

typedef struct search {
    chl_nn_step *step;
    const chl_nn_operands *operands;
    cudaEvent_t events[REPLAYS + 1];
    choice *best;
    double best_s;
} search;

static chl_status read_only(char only[static 16], chl_error *error) {
    const char *name = getenv("CHIRPLINE_GPU_METHOD");
    if (!name || !*name)
        return CHL_OK;
    for (const chl_nn_method *method = chl_nn_methods; method->name; method++)
        if (!strcmp(name, method->name)) {
            snprintf(only, 16, "%s", name);
            return CHL_OK;
        }
    return chl_fail(error, CHL_INVALID,
                    "CHIRPLINE_GPU_METHOD: expected direct, tiled, fused or unfused, found '%s'",
                    name);
}

static chl_status situate(const chl_nn_step *step, situation *where, chl_error *error) {
    const chl_nn_layer *layer = step->layer;
    memset(where, 0, sizeof *where);
    if (layer->kind == CHL_LAYER_CONVOLUTION) {
        where->convolution = layer->convolution;
    } else {
        const chl_nn_product *of = &layer->product;
        const int64_t sizes[] = {of->batch,     of->rows,          of->inner,
                                 of->columns,   of->transposed[0], of->transposed[1],
                                 of->shared[0], of->shared[1]};
        memcpy(where->product, sizes, sizeof sizes);
    }
    where->device = step->bench->handles->device;
    where->sms = step->bench->sms;
    where->precision = step->bench->precision;
    where->activation = layer->activation;
    where->last = step->last;
    where->biased = layer->in[CHL_NN_BIAS] != CHL_NN_NONE;
    where->adds = layer->in[CHL_NN_ADDEND] != CHL_NN_NONE;
    return read_only(where->only, error);
}

/* The shortest of some runs: of the graph, or without one of the step itself. One more comes first,
 * which loads the kernels, and keeps the GPU busy while the others are enqueued. */
static chl_status time_runs(const search *self, cudaGraphExec_t graph, int runs, double *time_s,
                            chl_error *error) {
    cudaStream_t stream = self->step->bench->stream;
    for (int run = 0; run <= runs; run++) {
        CHL_TRY(graph ? chl_cuda_status(cudaGraphLaunch(graph, stream), "launch a graph", error)
                      : chl_nn_step_enqueue(self->step, self->operands, error));
        CHL_CUDA_TRY(cudaEventRecord(self->events[run], stream), "record an event", error);
    }
    CHL_CUDA_TRY(cudaStreamSynchronize(stream), "try a layer", error);
    *time_s = INFINITY;
    for (int run = 0; run < runs; run++) {
        float milliseconds;
        CHL_CUDA_TRY(cudaEventElapsedTime(&milliseconds, self->events[run], self->events[run + 1]),
                     "time a layer", error);
        *time_s = fmin(*time_s, 1e-3 * milliseconds);
    }
    return CHL_OK;
}

static chl_status time_variant(const search *self, double *time_s, chl_error *error) {
    chl_nn_step *step = self->step;
    if (step->scratch_bytes > step->bench->scratch_bytes)
        CHL_TRY(chl_nn_bench_resize(step->bench, chl_round_up(step->scratch_bytes, 16 * CHL_MIB),
                                    error));
    CHL_TRY(time_runs(self, NULL, 1, time_s, error));
    if (*time_s > 1.5 * self->best_s + LAUNCH_S)
        return CHL_OK;
    const double least_s = fmax(*time_s - LAUNCH_S, GRAPH_S / MOST_REPEATS);
    const int repeats = (int)fmin(ceil(GRAPH_S / least_s), MOST_REPEATS);
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHL_TRY(chl_nn_step_capture(step, self->operands, repeats, &graph, error));
    const cudaError_t result = cudaGraphInstantiate(&ready, graph, 0);
    cudaGraphDestroy(graph);
    CHL_CUDA_TRY(result, "prepare a graph", error);
    const chl_status status = time_runs(self, ready, REPLAYS, time_s, error);
    cudaGraphExecDestroy(ready);
    *time_s /= repeats;
    return status;
}

static chl_status try_method(search *self, const chl_nn_method *method, chl_error *error) {
    int variants;
    CHL_TRY(chl_nn_step_open(self->step, method, self->operands, &variants, error));
    for (int variant = 0; variant < variants; variant++) {
        double time_s;
        if (!chl_nn_step_select(self->step, variant))
            continue;
        if (time_variant(self, &time_s, NULL) != CHL_OK) {
            /* A variant may refuse this stream or a capture. Only a broken device is an error. */
            CHL_CUDA_TRY(cudaStreamSynchronize(self->step->bench->stream), "try a layer", error);
            continue;
        }
        if (time_s < (1 - MARGIN) * self->best_s) {
            self->best_s = time_s;
            self->best->method = method;
            self->best->variant = variant;
        }
    }
    return CHL_OK;
}

static chl_status try_methods(search *self, chl_error *error) {
    const char *only = self->best->where.only;
    for (size_t i = 0; i < CHL_COUNT(self->events); i++)
        CHL_CUDA_TRY(cudaEventCreate(&self->events[i]), "create an event", error);
    for (const chl_nn_method *method = chl_nn_methods; method->name; method++) {
        if (method->kind != self->step->layer->kind || self->best_s < UNBEATEN_S)
            continue;
        if (!self->best->method)
            self->best->method = method;
        if (!*only || !strcmp(only, method->name))
            CHL_TRY(try_method(self, method, error));
    }
    return CHL_OK;
}

static chl_status choose(chl_nn_step *step, const chl_nn_operands *operands, choice *best,
                         chl_error *error) {
    for (const choice *known = choices; known; known = known->next)
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is zero
        if (!memcmp(&known->where, &best->where, sizeof best->where)) {
            *best = *known;
            return CHL_OK;
        }
    search self = {.step = step, .operands = operands, .best = best, .best_s = INFINITY};
    const chl_status status = try_methods(&self, error);
    for (size_t i = 0; i < CHL_COUNT(self.events) && self.events[i]; i++)
        cudaEventDestroy(self.events[i]);
    CHL_TRY(status);
    choice *kept = chl_alloc(1, sizeof *kept, error);
    if (!kept)
        return CHL_FAILED;
    best->next = choices;
    choices = memcpy(kept, best, sizeof *best);
    return CHL_OK;
}

chl_status chl_nn_step_search(chl_nn_step *step, const chl_nn_operands *operands,
                              chl_error *error) {
    choice best = {.method = NULL};
    CHL_TRY(situate(step, &best.where, error));
    pthread_mutex_lock(&lock);
    const chl_status status = choose(step, operands, &best, error);
    pthread_mutex_unlock(&lock);
    CHL_TRY(status);
    int variants;
    CHL_TRY(chl_nn_step_open(step, best.method, operands, &variants, error));
    /* The method that takes any layer has a variant 0 even where it offers none for a trial. */
    if ((best.variant >= variants && best.method->calls->select) ||
        !chl_nn_step_select(step, best.variant))
        return chl_fail(error, CHL_FAILED, "the GPU cannot plan the layer %s", step->layer->name);
    return CHL_OK;
}
