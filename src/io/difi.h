/* DIFI (IEEE-ISTO 4900), a profile of VITA 49.2. Everything is in big-endian 32-bit words.
 *
 * The prologue of every packet:
 *   word 0     type (4 bits), class present (1), indicators (3), TSI (2), TSF (2), count (4),
 *              and the packet's size in words (16)
 *   word 1     stream ID
 *   word 2     pad bits at the payload's end (5), reserved (3), OUI (24)
 *   word 3     information class (16), packet class (16)
 *   word 4     seconds
 *   words 5-6  picoseconds
 *
 * A data packet goes on with signed I and Q of 4 to 16 bits, packed from the top bit down. Its time
 * is that of its first sample. Each stream counts its data packets and its context packets apart.
 */
#ifndef CHL_IO_DIFI_H
#define CHL_IO_DIFI_H

#include "io/protocol.h"

#define CHL_DIFI_PORT 4991
#define CHL_DIFI_PROLOGUE_BYTES 28
#define CHL_DIFI_OUI 0x6a621eu
#define CHL_DIFI_MIN_BITS 4
#define CHL_DIFI_MAX_BITS 16
#define CHL_DIFI_PICOSECONDS INT64_C(1000000000000) /* in a second */

/* Word 0 without the count and the size: a class, POSIX seconds and picoseconds. */
#define CHL_DIFI_DATA_HEADER 0x18e00000u
#define CHL_DIFI_CONTEXT_HEADER 0x49e00000u

/* Word 3. */
#define CHL_DIFI_DATA_CLASS 0u
#define CHL_DIFI_CONTEXT_CLASS 1u

/* Where a standard context packet's fields start, in words. Frequencies take two words: signed
 * hertz, with 20 bits after the point. */
enum {
    CHL_DIFI_WORD_INDICATORS = 7,
    CHL_DIFI_WORD_REFERENCE_POINT = 8, /* 100 for the IF input */
    CHL_DIFI_WORD_BANDWIDTH = 9,
    CHL_DIFI_WORD_IF_FREQUENCY = 11,
    CHL_DIFI_WORD_RF_FREQUENCY = 13,
    CHL_DIFI_WORD_IF_OFFSET = 15,
    CHL_DIFI_WORD_REFERENCE_LEVEL = 17,
    CHL_DIFI_WORD_GAIN = 18,
    CHL_DIFI_WORD_SAMPLE_RATE = 19,
    CHL_DIFI_WORD_TIME_ADJUSTMENT = 21,
    CHL_DIFI_WORD_CALIBRATION_TIME = 23,
    CHL_DIFI_WORD_STATE = 24,
    CHL_DIFI_WORD_FORMAT = 25,
    CHL_DIFI_CONTEXT_WORDS = 27,
};

#define CHL_DIFI_INDICATORS 0x7bb98000u /* the fields above */
#define CHL_DIFI_CHANGED 0x80000000u    /* among the indicators: some value is new */
#define CHL_DIFI_HERTZ 0x1p20

/* The first word of the format: packed, complex and signed. The second is 0. */
static inline uint32_t chl_difi_format(int bits) {
    return 0xa0000000u | (uint32_t)(bits - 1) << 6 | (uint32_t)(bits - 1);
}

#endif
