/* An operator is one step of radar work, declared once and run on any of its back ends.
 *
 *   plan     checks the options and sizes everything; its result is plain data
 *   create   allocates, for one device
 *   prepare  per frame, on the host: the output's header and a block of parameters
 *   execute  per frame: allocates nothing and takes no global lock. On a GPU it only enqueues
 *            work, the same way each time, so that a CUDA graph can capture it. Whatever changes
 *            from frame to frame reaches its kernels through the parameter block; only a
 *            stream's last frame, if it is shorter, may be enqueued differently. */
#ifndef CHL_CORE_OPERATOR_H
#define CHL_CORE_OPERATOR_H

#include "core/frame.h"

#define CHL_OPERATOR_ABI 1

struct chl_context;
struct chl_option;

/* The input that an operator needs for each region of its output. Frame b makes the output rows
 * from b * hop, and gets the input rows [b * hop - before, (b + 1) * hop + after) that exist.
 * The runtime supplies the overlap. With a hop of 0, frames come as the producer makes them. */
typedef struct chl_region {
    int64_t hop, before, after;
} chl_region;

typedef struct chl_layout {
    chl_port out; /* all zero for a sink */
    chl_region region;
    /* An operator that works in its output's memory asks for this many rows and columns there. */
    int64_t work_rows, work_columns;
    size_t parameter_bytes;
    /* Not 0 if each output row depends only on the same input row, and on its own record of this
     * size in the parameters. The runtime may then execute a frame in slices of rows. */
    size_t row_parameter_bytes;
    size_t state_bytes;   /* about what `create` allocates on the CPU */
    size_t scratch_bytes; /* for each CPU worker, from the context */
    double moved_bytes;   /* the cost of a full frame: traffic to memory, */
    double operations;    /* and floating-point operations */
} chl_layout;

typedef struct chl_backend {
    /* `plan` outlives the instance. If this fails, `destroy` still gets whatever *state holds. */
    chl_status (*create)(const void *plan, struct chl_context *context, void **state,
                         chl_error *error);
    /* A source has no `in` and fills every row of `out`; a sink has no `out`. The frames' data
     * and `parameters` are in the memory of the context's device. */
    chl_status (*execute)(void *state, struct chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error);
    /* Optional: called after the last frame, if the whole pipeline has succeeded. */
    chl_status (*flush)(void *state, chl_error *error);
    /* Optional: forgets all frames so far, before a stream starts. */
    void (*reset)(void *state);
    /* Optional; not called with NULL. */
    void (*destroy)(void *state);
} chl_backend;

typedef struct chl_operator {
    size_t size; /* sizeof(chl_operator) */
    int abi;     /* CHL_OPERATOR_ABI */
    const char *name;
    const struct chl_option *options; /* the table that fills its config struct, or NULL */
    size_t plan_bytes;
    /* `in` is NULL for a source. `plan` and `layout` start zeroed. */
    chl_status (*plan)(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                       chl_error *error);
    /* Sets the first_row of `out` and its fields' rows. A source that computes, rather than reads,
     * finds those already set, has no `in`, and sets the time. Other sources, and sinks, have none.
     */
    void (*prepare)(const void *plan, const chl_frame *in, chl_frame *out, void *parameters);
    const chl_backend *cpu;
    /* Finds the CUDA back end, which may mean loading a module. NULL if there is none. */
    chl_status (*cuda)(const chl_backend **backend, chl_error *error);
} chl_operator;

/* Starts an operator's initialiser. */
#define CHL_OPERATOR(called) .size = sizeof(chl_operator), .abi = CHL_OPERATOR_ABI, .name = (called)

#endif
