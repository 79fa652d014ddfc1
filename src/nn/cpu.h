/* The CPU's engine. */
#ifndef CHL_NN_CPU_H
#define CHL_NN_CPU_H

#include "nn/engine.h"

extern const chl_nn_engine chl_nn_cpu_engine;

#endif
