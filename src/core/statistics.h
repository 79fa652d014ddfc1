/* Summaries of a few numbers. */
#ifndef CHL_CORE_STATISTICS_H
#define CHL_CORE_STATISTICS_H

#include <stddef.h>

/* Sorts `values`, of which there is at least one. */
double chl_median(double *values, size_t count);

#endif
