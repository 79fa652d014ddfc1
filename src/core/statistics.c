#include "core/statistics.h"

#include <math.h>
#include <stdlib.h>

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void chl_sort(double *values, size_t count) {
    qsort(values, count, sizeof *values, by_value);
}

double chl_sorted_quantile(const double *values, size_t count, double fraction) {
    /* Without the allowance, a product that should be whole could round up to the next rank. */
    return values[(size_t)fmax(ceil(fraction * (double)count - 1e-6), 1) - 1];
}

double chl_median(double *values, size_t count) {
    chl_sort(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
