#include "stream/histogram.h"

#include "core/numeric.h"

#include <string.h>

/* A double's exponent and the first five bits of its mantissa, counted from 1.0, are its bucket. */
enum { SHIFT = 52 - 5, ONE = 1023 << 5 };

void chl_histogram_add(chl_histogram *histogram, double seconds) {
    seconds = chl_larger(seconds, 0);
    const double nanoseconds = 1e9 * seconds;
    int64_t bits;
    memcpy(&bits, &nanoseconds, sizeof bits);
    histogram->buckets[chl_clamp((bits >> SHIFT) - ONE, 0, CHL_HISTOGRAM_BUCKETS - 1)]++;
    histogram->count++;
    histogram->sum_s += seconds;
    histogram->max_s = chl_larger(histogram->max_s, seconds);
}

double chl_histogram_quantile_s(const chl_histogram *histogram, double fraction) {
    const int64_t wanted = (int64_t)ceil(fraction * (double)histogram->count);
    int64_t bucket = 0;
    for (int64_t seen = 0; bucket < CHL_HISTOGRAM_BUCKETS && seen < wanted; bucket++)
        seen += histogram->buckets[bucket];
    if (bucket == CHL_HISTOGRAM_BUCKETS)
        return histogram->max_s;
    const int64_t bits = (bucket + ONE) << SHIFT;
    double nanoseconds;
    memcpy(&nanoseconds, &bits, sizeof nanoseconds);
    return fmin(1e-9 * nanoseconds, histogram->max_s);
}

void chl_histogram_merge(chl_histogram *histogram, const chl_histogram *more) {
    histogram->count += more->count;
    histogram->sum_s += more->sum_s;
    histogram->max_s = chl_larger(histogram->max_s, more->max_s);
    for (int i = 0; i < CHL_HISTOGRAM_BUCKETS; i++)
        histogram->buckets[i] += more->buckets[i];
}
