/* The two ceilings of the roofline model, as a device's own engine reaches them. */
#ifndef CHL_NN_ROOFS_H
#define CHL_NN_ROOFS_H

#include "nn/engine.h"

typedef struct chl_nn_roofs {
    double operations_per_s; /* of a large product */
    double bytes_per_s;      /* read and written by a large copy */
} chl_nn_roofs;

chl_status chl_nn_roofs_measure(const chl_device *device, chl_nn_precision precision,
                                chl_nn_roofs *roofs, chl_error *error);

#endif
