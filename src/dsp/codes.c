#include "dsp/codes.h"

#include "core/numeric.h"

#include <inttypes.h>
#include <string.h>

chl_cf32 chl_code_chip(double turns) {
    static const chl_cf32 quarters[] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    const double fraction = turns - floor(turns);
    if (4 * fraction == floor(4 * fraction))
        return quarters[(int)(4 * fraction) % 4];
    return (chl_cf32){(float)cos(2 * CHL_PI * fraction), (float)sin(2 * CHL_PI * fraction)};
}

chl_status chl_code_barker(int64_t length, chl_cf32 *chips, chl_error *error) {
    static const char *const codes[] = {"+-",      "++-",         "++-+",         "+++-+",
                                        "+++--+-", "+++---+--+-", "+++++--++-+-+"};
    for (size_t i = 0; i < CHL_COUNT(codes); i++) {
        if ((int64_t)strlen(codes[i]) != length)
            continue;
        for (int64_t n = 0; n < length; n++)
            chips[n] = (chl_cf32){codes[i][n] == '+' ? 1 : -1, 0};
        return CHL_OK;
    }
    return chl_fail(error, CHL_INVALID,
                    "a Barker code has 2, 3, 4, 5, 7, 11 or 13 chips, not %" PRId64, length);
}

chl_status chl_code_frank(int64_t length, chl_cf32 *chips, chl_error *error) {
    const int64_t side = (int64_t)sqrt((double)length);
    if (side * side != length)
        return chl_fail(error, CHL_INVALID,
                        "a Frank code has a square number of chips, such as %" PRId64 " or %" PRId64
                        ", not %" PRId64,
                        side * side, (side + 1) * (side + 1), length);
    for (int64_t m = 0; m < side; m++)
        for (int64_t n = 0; n < side; n++)
            *chips++ = chl_code_chip((double)(m * n % side) / (double)side);
    return CHL_OK;
}

chl_status chl_code_p4(int64_t length, chl_cf32 *chips, chl_error *error) {
    (void)error;
    for (int64_t n = 0; n < length; n++)
        chips[n] = chl_code_chip((double)(n * (n - length) % (2 * length)) / (double)(2 * length));
    return CHL_OK;
}

chl_status chl_code_mls(int64_t length, chl_cf32 *chips, chl_error *error) {
    /* A primitive polynomial of each degree from 2, as the taps of a Galois shift register. */
    static const uint32_t taps[] = {0x3,   0x6,   0xc,   0x14,   0x30,   0x60,   0xb8,  0x110,
                                    0x240, 0x500, 0xe08, 0x1c80, 0x3802, 0x6000, 0xd008};
    for (size_t i = 0; i < CHL_COUNT(taps); i++) {
        if (length != ((int64_t)4 << i) - 1)
            continue;
        uint32_t state = 1;
        for (int64_t n = 0; n < length; n++) {
            chips[n] = (chl_cf32){state & 1 ? -1 : 1, 0};
            state = state >> 1 ^ (state & 1 ? taps[i] : 0);
        }
        return CHL_OK;
    }
    return chl_fail(error, CHL_INVALID,
                    "a maximal-length sequence has 3, 7, 15, 31 ... 65535 chips, not %" PRId64,
                    length);
}
