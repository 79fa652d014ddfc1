/* Short transforms in one thread's registers: the stages that longer ones are built from.
 *
 * A forward stage of radix R splits a transform of length M. The thread at `offset` in [0, M/R)
 * takes the elements offset + r M/R, transforms them, turns result k by -offset k / M, and puts it
 * where element k was. Part k, of length M/R, is then a transform of its own for the bins that
 * equal k modulo R. An inverse stage undoes this, so a spectrum never needs to be put in order. */
#ifndef CHL_DSP_BUTTERFLY_CUH
#define CHL_DSP_BUTTERFLY_CUH

#include "core/numeric.h"

#define CHL_DEVICE static __device__ __forceinline__

/* The sign of the exponent. */
enum { CHL_FORWARD = -1, CHL_INVERSE = 1 };

CHL_DEVICE float2 operator+(float2 a, float2 b) {
    return {a.x + b.x, a.y + b.y};
}

CHL_DEVICE float2 operator-(float2 a, float2 b) {
    return {a.x - b.x, a.y - b.y};
}

CHL_DEVICE float2 operator*(float a, float2 b) {
    return {a * b.x, a * b.y};
}

CHL_DEVICE float2 operator*(float2 a, float2 b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

/* Times j, or times -j. */
template <int SIGN> CHL_DEVICE float2 chl_quarter_turn(float2 a) {
    return SIGN > 0 ? float2{-a.y, a.x} : float2{a.y, -a.x};
}

/* exp(j 2 pi turns) from the special function unit, within 1e-6 for up to half a turn. */
CHL_DEVICE float2 chl_phasor(float turns) {
    const float angle = turns * (float)(2 * CHL_PI);
    return {__cosf(angle), __sinf(angle)};
}

/* exp(j 2 pi k / N), summed from its series by the compiler. */
template <int N> struct chl_roots {
    float re[N] = {}, im[N] = {};

    constexpr __device__ chl_roots() {
        for (int k = 0; k < N; k++) {
            double sums[4] = {}, term = 1;
            for (int power = 0; power < 40; power++) {
                sums[power % 4] += term;
                term *= 2 * CHL_PI * k / N / (power + 1);
            }
            re[k] = (float)(sums[0] - sums[2]);
            im[k] = (float)(sums[1] - sums[3]);
        }
    }
};

/* Unnormalised, and in natural order. Even lengths are halved, and odd ones summed directly. */
template <int SIGN, int N> CHL_DEVICE void chl_dft(float2 (&v)[N]) {
    constexpr chl_roots<N> roots;
    constexpr int HALF = N / 2;
    if constexpr (N % 2 == 0) {
        float2 even[HALF], odd[HALF];
#pragma unroll
        for (int k = 0; k < HALF; k++)
            even[k] = v[2 * k], odd[k] = v[2 * k + 1];
        chl_dft<SIGN>(even);
        chl_dft<SIGN>(odd);
#pragma unroll
        for (int k = 0; k < HALF; k++) {
            const float2 turned = chl_quarter_turn<SIGN>(odd[k]);
            if (k == 0 || 4 * k == N) {
                v[k] = even[k] + (k ? turned : odd[k]);
                v[k + HALF] = even[k] - (k ? turned : odd[k]);
            } else { /* six fused multiply-adds, where a product, sum and difference take eight */
                v[k] = even[k] + roots.re[k] * odd[k] + roots.im[k] * turned;
                v[k + HALF] = {fmaf(2, even[k].x, -v[k].x), fmaf(2, even[k].y, -v[k].y)};
            }
        }
    } else if constexpr (N > 1) {
        const float2 first = v[0];
        float2 sums[HALF], differences[HALF];
#pragma unroll
        for (int n = 1; n <= HALF; n++) {
            sums[n - 1] = v[n] + v[N - n];
            differences[n - 1] = chl_quarter_turn<SIGN>(v[n] - v[N - n]);
            v[0] = v[0] + sums[n - 1];
        }
#pragma unroll
        for (int k = 1; k <= HALF; k++) {
            float2 cosines = first + roots.re[k] * sums[0], sines = roots.im[k] * differences[0];
#pragma unroll
            for (int n = 2; n <= HALF; n++) {
                cosines = cosines + roots.re[n * k % N] * sums[n - 1];
                sines = sines + roots.im[n * k % N] * differences[n - 1];
            }
            v[k] = cosines + sines;
            v[N - k] = cosines - sines;
        }
    }
}

/* Turns v[k] by k times `turns`. Each factor is made from the one four before it, which takes few
 * registers and keeps the chains of rounding errors short. */
template <int N> CHL_DEVICE void chl_twiddle(float2 (&v)[N], float turns) {
    const float2 first = chl_phasor(turns), second = first * first, fourth = chl_phasor(4 * turns);
    float2 factors[4] = {fourth, first, second, first * second};
#pragma unroll
    for (int k = 1; k < N; k++) {
        if (k > 4)
            factors[k % 4] = factors[k % 4] * fourth;
        v[k] = v[k] * factors[k % 4];
    }
}

/* One thread's share of a stage. `turns` is offset / M. */
template <int SIGN, int N> CHL_DEVICE void chl_butterfly(float2 (&v)[N], float turns) {
    if (SIGN == CHL_INVERSE)
        chl_twiddle(v, turns);
    chl_dft<SIGN>(v);
    if (SIGN == CHL_FORWARD)
        chl_twiddle(v, -turns);
}

#endif
