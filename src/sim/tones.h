/* The sum of many tones, as the echoes of an FMCW ramp are. For files that are compiled for each
 * instruction set.
 *
 * A block of samples is pairs of vectors that lie evenly about its middle. A tone in such a pair is
 * its vector at the middle times cos x + j sin x, and times cos x - j sin x. So the sums of the
 * products with the cosines and with the sines serve both, at four multiply-adds for each pair. */
#ifndef CHL_SIM_TONES_H
#define CHL_SIM_TONES_H

#include "dsp/lanes.h"
#include "sim/echo.h"
#include "sim/simulate_cpu.h"

enum { TONES = 64, TONE_PAIRS = CHL_LINE_BLOCK / (2 * LANES), PAIRS_AT_ONCE = 2 };

/* Sample k of each is (re + j im) exp(j 2 pi step k). */
typedef struct tones {
    int32_t count;
    double step[TONES];
    float re[TONES], im[TONES];
} tones;

/* What takes each tone from a block's middle to the later vector of each pair. */
typedef struct tone_turns {
    float cosine[TONE_PAIRS][TONES], sine[TONE_PAIRS][TONES];
} tone_turns;

CHL_INLINE void find_turns(const tones *restrict of, tone_turns *restrict turns) {
    for (int32_t i = 0; i < of->count; i++) {
        const chl_cf32 stride = chl_turned(of->step[i] * LANES);
        chl_cf32 turn = chl_turned(of->step[i] * (0.5 * LANES));
        CHL_UNROLLED for (int pair = 0; pair < TONE_PAIRS; pair++) {
            turns->cosine[pair][i] = turn.re;
            turns->sine[pair][i] = turn.im;
            turn = chl_cf32_product(turn, stride);
        }
    }
}

/* Each tone at the LANES samples from `first`. */
CHL_INLINE void find_middles(const tones *restrict of, int32_t first, cvec *restrict middles) {
    float starts[TONES], steps[TONES];
    for (int32_t i = 0; i < of->count; i++) {
        starts[i] = chl_reduce_turns(of->step[i] * first);
        steps[i] = chl_reduce_turns(of->step[i]);
    }
    vec lanes = {0};
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (float)lane;
    for (int32_t i = 0; i < of->count; i++) {
        const vec turns = starts[i] + steps[i] * lanes;
        middles[i] = mul_by(phasor(turns - ((turns + 0x1.8p23F) - 0x1.8p23F)),
                            chl_cf32_of(of->re[i], of->im[i]));
    }
}

CHL_INLINE void add_vector(float *re, float *im, int32_t first, cvec value) {
    value = add(value, (cvec){load(re + first), load(im + first)});
    memcpy(re + first, &value.re, sizeof value.re);
    memcpy(im + first, &value.im, sizeof value.im);
}

/* Adds them to the whole blocks that cover `samples`, and empties the list. */
static void add_tones(tones *of, int32_t samples, float *restrict re, float *restrict im) {
    tone_turns turns;
    cvec middles[TONES];
    find_turns(of, &turns);
    for (int32_t block = 0; block < samples; block += CHL_LINE_BLOCK) {
        const int32_t middle = block + (CHL_LINE_BLOCK - LANES) / 2;
        find_middles(of, middle, middles);
        for (int first = 0; first < TONE_PAIRS; first += PAIRS_AT_ONCE) {
            cvec even[PAIRS_AT_ONCE] = {0}, odd[PAIRS_AT_ONCE] = {0};
            for (int32_t i = 0; i < of->count; i++)
                CHL_UNROLLED for (int p = 0; p < PAIRS_AT_ONCE; p++) {
                    even[p] = add(even[p], scale(middles[i], turns.cosine[first + p][i]));
                    odd[p] = add(odd[p], scale(middles[i], turns.sine[first + p][i]));
                }
            CHL_UNROLLED for (int p = 0; p < PAIRS_AT_ONCE; p++) {
                const int32_t away = (first + p) * LANES + LANES / 2;
                add_vector(re, im, middle + away, sub(even[p], times_minus_j(odd[p])));
                add_vector(re, im, middle - away, add(even[p], times_minus_j(odd[p])));
            }
        }
    }
    of->count = 0;
}

#endif
