/* The order in which the transforms of dsp/block_fft.cuh leave their bins, for C and CUDA. A length
 * comes from chl_fft_length. Its first stage has the radix below, and all others have 4. */
#ifndef CHL_DSP_BLOCK_FFT_H
#define CHL_DSP_BLOCK_FFT_H

#include "core/numeric.h"

/* The one of 4, 5, 6, 8, 10 and 12 that leaves a power of four. */
CHL_INLINE int chl_block_fft_radix(int length) {
    while (length > 12)
        length /= 4;
    return length;
}

/* Where the spectrum holds `bin`: its digits are reversed. */
CHL_INLINE int chl_block_fft_place(int bin, int length, int radix) {
    int place = bin % radix;
    bin /= radix;
    for (int parts = radix; parts < length; parts *= 4, bin >>= 2)
        place = place << 2 | (bin & 3);
    return place;
}

#endif
