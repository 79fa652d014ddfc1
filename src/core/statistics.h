/* Summaries of a few numbers. */
#ifndef CHL_CORE_STATISTICS_H
#define CHL_CORE_STATISTICS_H

#include <stddef.h>

void chl_sort(double *values, size_t count);

/* The least of the sorted values that at least `fraction` of them do not exceed. */
double chl_sorted_quantile(const double *values, size_t count, double fraction);

/* Sorts `values`, of which there is at least one. */
double chl_median(double *values, size_t count);

#endif
