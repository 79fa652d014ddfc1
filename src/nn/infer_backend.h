/* The infer stage's back end, which is the same code for every device: it gathers rows into the
 * network's input, runs the device's engine, and hands out the output as rows. */
#ifndef CHL_NN_INFER_BACKEND_H
#define CHL_NN_INFER_BACKEND_H

#include "nn/engine.h"

typedef struct chl_infer_plan {
    const chl_network *network;
    chl_nn_precision precision;
    int64_t window; /* rows in one input */
    int64_t hop;    /* from one input to the next; 0 if each row of a frame is one */
    int64_t batch;  /* inputs in a run of the network */
    float scale, offset;
    const json_t *labels; /* one for each number of an output, or NULL */
    const char *warning;  /* for the start of a run, or NULL */
} chl_infer_plan;

/* Its parameter block is a bool: whether the frame has a gap. */
extern const chl_backend chl_infer_backend;

/* Gives that too, if the modules that it needs on a GPU are there. */
chl_status chl_infer_find_cuda(const chl_backend **backend, chl_error *error);

#endif
