#include "core/noise.h"

#include <string.h>

/* SplitMix64 (Steele, Lea and Flood, 2014), as a function of its counter. */
static uint64_t mix(uint64_t counter) {
    uint64_t bits = counter * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static void fill_row(char *row, size_t bytes, chl_type type, uint64_t counter) {
    if (type == CHL_CF32 || type == CHL_F32) {
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)row)[i] = (float)(mix(counter + i) >> 40) * 0x1p-23F - 1;
    } else if (type == CHL_F64) {
        for (size_t i = 0; i < bytes / sizeof(double); i++)
            ((double *)row)[i] = (double)(mix(counter + i) >> 11) * 0x1p-52 - 1;
    } else {
        for (size_t done = 0; done < bytes; done += sizeof(uint64_t)) {
            const uint64_t bits = mix(counter++);
            if (bytes - done >= sizeof bits)
                memcpy(row + done, &bits, sizeof bits);
            else
                memcpy(row + done, &bits, bytes - done);
        }
    }
}

void chl_fill_noise(const chl_array *rows, uint64_t seed, int64_t first_row) {
    const size_t bytes = chl_array_used_row_bytes(rows);
    const uint64_t start = mix(seed);
    for (int64_t row = 0; row < rows->rows; row++)
        fill_row(chl_array_row(rows, row), bytes, rows->type,
                 start + (uint64_t)(first_row + row) * bytes);
}
