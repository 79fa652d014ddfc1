/* Batches of row transforms on a GPU. They come from cuFFT, which is slow to load, so they are a
 * module of their own. */
#ifndef CHL_DEVICE_FFT_CUDA_H
#define CHL_DEVICE_FFT_CUDA_H

#include "core/array.h"

#include <stdbool.h>

typedef struct chl_gpu_fft {
    /* For `count` rows of `length` points without padding, on `stream`. `*plan` is NULL on failure.
     */
    chl_status (*create)(int length, int count, void *stream, void **plan, chl_error *error);
    /* Enqueues them in place, unnormalised. */
    chl_status (*execute)(void *plan, chl_cf32 *rows, bool inverse, chl_error *error);
    /* Accepts NULL. */
    void (*destroy)(void *plan);
} chl_gpu_fft;

/* The module "cufft" exports its table as `const chl_gpu_fft chl_cufft`. */

#endif
