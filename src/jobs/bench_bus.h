/* The constants of a latency-plus-bandwidth model of a GPU's transfers, by measurement. */
#ifndef CHL_JOBS_BENCH_BUS_H
#define CHL_JOBS_BENCH_BUS_H

#include "jobs/bench.h"

typedef struct chl_bus {
    double download_bytes_per_s; /* into pinned memory */
    double memory_bytes_per_s;   /* within the GPU, reads and writes together */
    double latency_s;            /* that each further small transfer adds */
} chl_bus;

/* With transfers of `bytes`. */
chl_status chl_bench_bus(const chl_bench_config *config, size_t bytes, chl_bus *bus,
                         chl_error *error);

/* The rate each way, with such transfers going up and down at once. */
chl_status chl_bench_bus_both_ways(const chl_bench_config *config, size_t bytes,
                                   double *bytes_per_s, chl_error *error);

#endif
