/* Cheap, seeded samples, for where their values do not matter but zeros would run too fast. */
#ifndef CHL_CORE_NOISE_H
#define CHL_CORE_NOISE_H

#include "core/array.h"

/* Uniform over the whole range of an integer type, and otherwise in [-1, 1). A row's values depend
 * only on the seed and its place in the stream. */
void chl_fill_noise(const chl_array *rows, uint64_t seed, int64_t first_row);

#endif
