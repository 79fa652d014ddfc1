/* A layer's kernels, the libraries' too, as a captured graph shows them. The runtime knows only
 * this module's kernels, so the driver is asked. */
#include "nn/cudnn/step.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NODES = 4 * CHL_NN_MAX_LAUNCHES };

typedef struct driver {
    CUresult (*parameters_of)(CUgraphNode, CUDA_KERNEL_NODE_PARAMS_v2 *);
    CUresult (*function_of)(CUfunction *, CUkernel);
    CUresult (*name_of)(const char **, CUfunction);
    CUresult (*blocks_per_sm)(int *, CUfunction, int, size_t);
} driver;

/* Moves past a length and that many letters, which it gives. */
static const char *read_word(const char **text, int *length) {
    char *word;
    const long count = strtol(*text, &word, 10);
    *length = (int)strnlen(word, (size_t)count);
    *text = word + *length;
    return word;
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/* C++ mangles a::name<argument> as _ZN1a4nameI8argument... All of CUTLASS's kernels are called
 * Kernel, and told apart by that argument. */
static void write_name(const char *symbol, chl_nn_launch *launch) {
    const char *name = symbol;
    int length = (int)strlen(symbol);
    if (!strncmp(symbol, "_Z", 2)) {
        const bool nested = symbol[2] == 'N';
        const char *next = symbol + 2 + strspn(symbol + 2, "NL");
        for (bool first = true; is_digit(*next) && (first || nested); first = false)
            name = read_word(&next, &length);
        if (!strncmp(name, "Kernel", 6) && *next++ == 'I' && is_digit(*next))
            name = read_word(&next, &length);
    }
    snprintf(launch->name, sizeof launch->name, "%.*s", length, name);
}

static bool read_kernel(const driver *calls, cudaGraphNode_t node, int sms, chl_nn_launch *launch) {
    CUDA_KERNEL_NODE_PARAMS_v2 kernel = {0};
    const char *symbol;
    int per_sm;
    if (calls->parameters_of(node, &kernel) ||
        (!kernel.func && calls->function_of(&kernel.func, kernel.kern)) ||
        calls->name_of(&symbol, kernel.func) ||
        calls->blocks_per_sm(&per_sm, kernel.func,
                             (int)(kernel.blockDimX * kernel.blockDimY * kernel.blockDimZ),
                             kernel.sharedMemBytes))
        return false;
    write_name(symbol, launch);
    launch->blocks = (int64_t)kernel.gridDimX * kernel.gridDimY * kernel.gridDimZ;
    launch->at_once = chl_max(per_sm, 1) * sms;
    return true;
}

static chl_status read_graph(cudaGraph_t graph, int sms, chl_nn_launch *launches, int *count,
                             chl_error *error) {
    driver calls;
    if (!chl_cuda_driver_function("cuGraphKernelNodeGetParams", &calls.parameters_of) ||
        !chl_cuda_driver_function("cuKernelGetFunction", &calls.function_of) ||
        !chl_cuda_driver_function("cuFuncGetName", &calls.name_of) ||
        !chl_cuda_driver_function("cuOccupancyMaxActiveBlocksPerMultiprocessor",
                                  &calls.blocks_per_sm))
        return chl_fail(error, CHL_FAILED, "a profile needs a driver for CUDA 12.5 or later");
    cudaGraphNode_t nodes[MOST_NODES];
    size_t node_count = MOST_NODES;
    CHL_CUDA_TRY(cudaGraphGetNodes(graph, nodes, &node_count), "list a graph's nodes", error);
    for (size_t i = 0; i < node_count && *count < CHL_NN_MAX_LAUNCHES; i++) {
        enum cudaGraphNodeType type;
        CHL_CUDA_TRY(cudaGraphNodeGetType(nodes[i], &type), "list a graph's nodes", error);
        if (type == cudaGraphNodeTypeKernel &&
            !read_kernel(&calls, nodes[i], sms, &launches[(*count)++]))
            return chl_fail(error, CHL_FAILED, "the GPU cannot describe a kernel");
    }
    return CHL_OK;
}

chl_status chl_nn_step_describe(const chl_nn_step *step, const chl_nn_operands *operands,
                                chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                                chl_error *error) {
    cudaGraph_t graph;
    *count = 0;
    CHL_TRY(chl_nn_step_capture(step, operands, 1, &graph, error));
    const chl_status status = read_graph(graph, step->bench->sms, launches, count, error);
    cudaGraphDestroy(graph);
    return status;
}
