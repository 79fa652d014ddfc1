/* Stages. Each is an operator: one step of radar work, declared once, for any of its back ends.
 *
 *   plan     checks the options and sizes everything, as plain data. It changes nothing outside.
 *   create   allocates, and opens what it needs, for one device
 *   prepare  per frame, on the host: a block of parameters, and the outputs' headers
 *   execute  per frame: allocates nothing and takes no global lock. On a GPU it only enqueues
 *            work, the same way for each full frame, so that a CUDA graph can replay it. Whatever
 *            changes from frame to frame reaches its kernels through the parameter block.
 *
 * `in` and `out` are arrays, with an entry for each port. A stage never runs on two threads at
 * once.
 */
#ifndef CHIRPLINE_STAGE_H
#define CHIRPLINE_STAGE_H

#include "chirpline/frame.h"
#include "chirpline/table.h"

#define CHL_OPERATOR_ABI 1
#define CHL_MAX_PORTS 4 /* inputs, and outputs */

typedef struct chl_context chl_context;
typedef struct chl_results chl_results;

/* The rows of its one input that an operator needs for each region of its output. Frame b makes the
 * output rows from b * hop, and gets the input rows [b * hop - before, (b + 1) * hop + after) that
 * exist. The runtime supplies the overlap. With a hop of 0, frames come as they were made. */
typedef struct chl_region {
    int64_t hop, before, after;
    int64_t extra; /* how many more rows the whole output has than the whole input */
} chl_region;

/* What makes a stage an integrity monitor. The timing analysis gives its time to detection from
 * these, and `timing plan` chooses its rate. */
typedef struct chl_monitoring {
    int64_t checks;    /* frames with a fault that it must take to find it; 0 if it is no monitor */
    int64_t max_every; /* it still works on one frame in this many; 0 if it needs them all */
    double lag_s;      /* from a sensor's fault to the first frame of its input that shows it */
    double max_age_s;  /* past which it cannot use an input that takes the latest; 0 for no limit */
} chl_monitoring;

typedef struct chl_layout {
    chl_port out[CHL_MAX_PORTS];
    chl_region region;
    /* An operator that works in its first output's memory asks for this much room there. */
    int64_t work_rows, work_columns;
    bool packed; /* its outputs' rows must have no padding */
    size_t parameter_bytes;
    /* Not 0 if each output row depends only on the same input row, and on its own record of this
     * size in the parameters. The runtime may then execute a frame in slices of rows. */
    size_t row_parameter_bytes;
    size_t state_bytes;   /* about what `create` allocates on the CPU */
    size_t scratch_bytes; /* for each CPU worker of chl_parallel_for */
    double moved_bytes;   /* the cost of a full frame: traffic to memory, */
    double operations;    /* and floating-point operations */
    /* For a source that reads: */
    bool live;            /* the world outside sets its pace, so the runtime does not */
    int64_t max_marks;    /* in one frame */
    int32_t lent_buffers; /* how many of its own it hands out, in place of filling the runtime's */
    /* With a region: its frames have fewer rows than the hop, and `prepare` numbers them. */
    bool decimates;
    chl_monitoring monitor;
} chl_layout;

/* Only `create`, and `execute` or `read`, are needed. */
typedef struct chl_backend {
    /* `plan` outlives the instance. If this fails, `destroy` still gets whatever *state holds. */
    chl_status (*create)(const void *plan, chl_context *context, void **state, chl_error *error);
    /* The frames' data and `parameters` are in the memory of the context's device. */
    chl_status (*execute)(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error);
    /* In place of `execute`, for a source that waits on I/O. It fills the rows of `out`, whose
     * header is ready; it may add marks, and set the times if its port has no rate. To end the
     * stream it sets `end`, and lowers the samples' rows to those that it has, which may be none.
     * It must do that soon after chl_context_stopping, if it waits for long. A live source may
     * also give some rows short of a frame, and go on. */
    chl_status (*read)(void *state, chl_context *context, chl_frame *out, chl_error *error);
    /* For a source with lent_buffers, whose `read` sets `buffer` to the one that is full. `lend` is
     * asked once where each is. `take_back` says that all stages have finished with one; it must be
     * brief, and may come from any thread, even during `read`. */
    void *(*lend)(void *state, int buffer);
    void (*take_back)(void *state, int buffer);
    /* Called after the last frame, if the whole pipeline has succeeded. */
    chl_status (*flush)(void *state, chl_error *error);
    /* Called after that, for what the summary gives under `results`. */
    void (*report)(void *state, chl_results *results);
    /* Forgets all frames so far, just before a stream starts. */
    void (*reset)(void *state);
    /* Not called with NULL. */
    void (*destroy)(void *state);
} chl_backend;

typedef struct chl_operator {
    size_t size; /* sizeof(chl_operator) */
    int abi;     /* CHL_OPERATOR_ABI */
    const char *name;
    const char *summary;          /* one line */
    const char *inputs, *outputs; /* the ports' names, as in "a|b"; NULL for none */
    bool blocking;                /* it waits on I/O, so it gets a thread of its own */
    /* It has inputs, but makes frames by its own clock, as a source does. Only latest and feedback
     * links lead into it. With feedback, it begins each frame only when that is due. */
    bool clocked;
    bool in_step; /* its inputs must be of the same frame, so no latest or feedback link may lead in
                   */
    /* A frame's outputs depend on its own inputs alone, so that replicas on several ranks can each
     * take some of the frames. Counts that only `report` gives are no such state. */
    bool stateless;
    /* So many of its last inputs may be left unwired, from the end. `plan` gets those as zeros. */
    uint8_t optional_inputs;
    const chl_option *options; /* the table that fills its config struct, or NULL */
    size_t config_bytes, plan_bytes;
    /* `plan` and `layout` start zeroed, and `config` outlives them. In a pipeline with feedback it
     * is called twice, and the first time an input that is fed back is all zero. */
    chl_status (*plan)(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                       chl_error *error);
    /* Optional. The outputs come with rows in proportion to the first input's; this may change
     * their first_row, and the rows of their samples. */
    void (*prepare)(const void *plan, const chl_frame *in, chl_frame *out, void *parameters);
    const chl_backend *cpu;
    /* Finds the CUDA back end, which may mean loading a module. NULL if there is none. */
    chl_status (*cuda)(const chl_backend **backend, chl_error *error);
} chl_operator;

/* Starts an operator's initialiser. */
#define CHL_OPERATOR(called) .size = sizeof(chl_operator), .abi = CHL_OPERATOR_ABI, .name = (called)

/* A shared library that a pipeline file names defines this list, which ends with NULL. */
CHL_API const chl_operator *const *chirpline_stages(void);

/* Lets this program's pipelines use `op`, which must stay as it is, by its name. */
CHL_API chl_status chl_stage_register(const chl_operator *op, chl_error *error);

/* One item of a loop. `scratch` is aligned, and belongs to the worker for the call. */
typedef void chl_task(const void *job, int64_t item, void *scratch);

/* Runs the items [0, count) on the context's workers, in any order, and waits for them all. A
 * loop within a task runs on that task's worker, with the same scratch. */
CHL_API void chl_parallel_for(const chl_context *context, int64_t count, chl_task *task,
                              const void *job);

/* A cudaStream_t; NULL on the CPU. */
CHL_API void *chl_context_stream(const chl_context *context);

/* The time on the clock of the frame in hand, so that `chl_context_now_s(context) - in->due_s` is
 * its latency so far, as the summary measures it. For a source it is the seconds since the run
 * began, less pauses. In an unpaced run the clock is virtual: it stands at the frame's due_s. */
CHL_API double chl_context_now_s(const chl_context *context);

/* Whether frames come in real time. This and the next are known from `create` on. */
CHL_API bool chl_context_paced(const chl_context *context);

/* The deadline of the frames that are fed back to this stage, and of several the shortest. Without
 * feedback it is the pipeline's. 0 for none. */
CHL_API double chl_context_deadline_s(const chl_context *context);

/* Whether the run is ending early. Sources then end, and the other stages finish what they have. */
CHL_API bool chl_context_stopping(const chl_context *context);

/* Ends the run in that way. It is no failure. */
CHL_API void chl_context_stop(const chl_context *context);

/* Adds a warning to the summary. It is slow, so it is for the first time that something happens. */
CHL_API void chl_context_warn(const chl_context *context, const char *text);

/* For a back end's `report`. A number that is not finite is left out. */
CHL_API void chl_results_number(chl_results *results, const char *key, double value);
CHL_API void chl_results_text(chl_results *results, const char *key, const char *text);

/* The same for a count, and for one count over another. Those of a stage's replicas are added up.
 */
CHL_API void chl_results_count(chl_results *results, const char *key, double count);
CHL_API void chl_results_ratio(chl_results *results, const char *key, double part, double whole);

#endif
