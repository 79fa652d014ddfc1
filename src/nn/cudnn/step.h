/* A layer on a GPU, and the methods among which a convolution or a product chooses.
 *
 *   engine.c    the instance and its memory     methods.c        the list, and the own kernels'
 * part layouts.c   which values are channels-last  method_cudnn.c   convolutions search.c timing,
 * and its cache           method_cublas.c  products step.c      what a layer enqueues describe.c
 * its kernels, for profiles
 */
#ifndef CHL_NN_CUDNN_STEP_H
#define CHL_NN_CUDNN_STEP_H

#include "nn/cudnn/kernels.h"
#include "nn/engine.h"

/* The libraries' handles, which are made on first use and serve one instance at a time. To destroy
 * one would wait for the whole device, which breaks other threads' captures, so they are kept. */
typedef struct chl_nn_handles {
    int device;
    struct cudnnContext *cudnn;
    struct cublasLtContext *cublas;
    struct chl_nn_handles *next; /* among the idle ones */
} chl_nn_handles;

/* What the steps of an instance share. */
typedef struct chl_nn_bench {
    chl_nn_handles *handles;
    chl_nn_precision precision;
    int sms;
    cudaStream_t stream;
    char *scratch;
    size_t scratch_bytes;
} chl_nn_bench;

/* Whether channels come last. */
typedef struct chl_nn_layouts {
    bool input, addend, output;
} chl_nn_layouts;

typedef struct chl_nn_step {
    const chl_nn_layer *layer;
    chl_nn_bench *bench;
    chl_nn_layouts last;
    /* Of a convolution or a product: */
    const struct chl_nn_method *method;
    void *state; /* the method's */
    int variant;
    size_t scratch_bytes;
    float *turned_weights; /* with their channels last, once a method has wanted that */
} chl_nn_step;

/* The addresses of a layer's values on the device, with NULL for none. */
typedef struct chl_nn_operands {
    const void *in[CHL_NN_OPERANDS];
    float *out;
} chl_nn_operands;

typedef struct chl_nn_method_calls {
    /* Sets `variants`, which starts as 0, if it can run the step. It may set the step's state. */
    chl_status (*open)(chl_nn_step *step, int *variants, chl_error *error);
    /* Gets the step's variant ready and gives its scratch, or false if it is of no use. */
    bool (*select)(chl_nn_step *step, size_t *scratch_bytes);
    chl_status (*enqueue)(const chl_nn_step *step, const chl_nn_call *call, chl_error *error);
    /* Not called with NULL. */
    void (*close)(void *state);
} chl_nn_method_calls;

typedef enum chl_nn_method_layout {
    CHL_NN_ANY_LAYOUT,
    CHL_NN_CHANNELS_FIRST, /* of all operands, which the step transposes if it must */
    CHL_NN_CHANNELS_LAST,
} chl_nn_method_layout;

typedef struct chl_nn_method {
    const char *name;
    chl_nn_layer_kind kind;
    chl_nn_method_layout layout;
    bool fused; /* it applies the epilogue itself */
    const chl_nn_method_calls *calls;
} chl_nn_method;

/* In the order of their trials, up to one without a name. The first of each kind takes any layer.
 */
extern const chl_nn_method chl_nn_methods[];
extern const chl_nn_method_calls chl_nn_cudnn_calls, chl_nn_cublas_calls;

static inline bool chl_nn_is_relu(chl_nn_activation how) {
    return how.function == CHL_NN_CLIP && how.a == 0 && how.b == INFINITY;
}

/* No library's kernel gets more. */
#define CHL_NN_MAX_SCRATCH_BYTES ((size_t)256 << 20)

/* Sets `last` in the steps of all the network's layers. */
chl_status chl_nn_choose_layouts(const chl_network *network, chl_nn_precision precision,
                                 chl_nn_step *steps, chl_error *error);

/* Of the step's output, with the operands' addresses unless that is NULL. */
chl_nn_epilogue chl_nn_step_epilogue(const chl_nn_step *step, const chl_nn_operands *operands);

/* Closes the step's method, and opens this one. */
chl_status chl_nn_step_open(chl_nn_step *step, const chl_nn_method *method,
                            const chl_nn_operands *operands, int *variants, chl_error *error);

/* Gets a variant of the open method ready, unless it is of no use. */
bool chl_nn_step_select(chl_nn_step *step, int variant);

/* The bench must have the step's scratch. */
chl_status chl_nn_step_enqueue(const chl_nn_step *step, const chl_nn_operands *operands,
                               chl_error *error);

/* Accepts a zeroed step. */
void chl_nn_step_release(chl_nn_step *step);

/* A graph that runs the step so many times. It is NULL if this fails. */
chl_status chl_nn_step_capture(const chl_nn_step *step, const chl_nn_operands *operands,
                               int repeats, cudaGraph_t *graph, chl_error *error);

/* Leaves a convolution or a product with its fastest method selected. Trials overwrite the output,
 * and may enlarge the bench's scratch. */
chl_status chl_nn_step_search(chl_nn_step *step, const chl_nn_operands *operands, chl_error *error);

chl_status chl_nn_step_describe(const chl_nn_step *step, const chl_nn_operands *operands,
                                chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                                chl_error *error);

/* Replaces the scratch by one of this size. */
chl_status chl_nn_bench_resize(chl_nn_bench *bench, size_t scratch_bytes, chl_error *error);

#endif
