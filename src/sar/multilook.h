/* The multilook operator: trades resolution for less speckle, by averaging intensity. */
#ifndef CHL_SAR_MULTILOOK_H
#define CHL_SAR_MULTILOOK_H

#include "core/operator.h"
#include "core/table.h"

typedef struct chl_multilook_config {
    const char *looks;
    json_t *description; /* for the output port, which planning fills; may be NULL */
} chl_multilook_config;

extern const chl_option chl_multilook_options[];

/* The pixels averaged into one. */
typedef struct chl_looks {
    int64_t rows, columns;
} chl_looks;

/* "4" is four rows; "4x2" is four rows by two columns. */
chl_status chl_looks_parse(const char *text, chl_looks *looks, chl_error *error);

/* Its pixels are real: the root of the mean intensity. Incomplete cells at the far edges are left
 * out, and one that has lost rows to a dropped frame is the mean of the others. */
extern const chl_operator chl_multilook_operator;

#endif
