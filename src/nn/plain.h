/* Each float layer in plain C, as its definition. The compiler folds constants with it, and the
 * engines are tested against it. It needs no module. */
#ifndef CHL_NN_PLAIN_H
#define CHL_NN_PLAIN_H

#include "nn/layer.h"

/* `in` has the operands' data, with NULL for none. Long sums are in double. */
void chl_nn_plain(const chl_nn_layer *layer, const void *const in[CHL_NN_OPERANDS], float *out);

#endif
