#include "io/history.h"

#include "core/numeric.h"

#include <string.h>

uint64_t chl_history_digest(const chl_piece *piece) {
    const size_t bytes = chl_piece_bytes(piece), width = bytes < 8 ? bytes : 8;
    uint64_t digest = bytes;
    for (size_t i = 0; i < 4; i++) {
        uint64_t word = 0;
        memcpy(&word, piece->data + (bytes - width) * i / 3, width);
        digest = (digest ^ word) * 0x9e3779b97f4a7c15;
    }
    return digest;
}

void chl_history_add(chl_history *self, const chl_piece *piece, int64_t position) {
    const chl_memory memory = {position, piece->length, chl_history_digest(piece), piece->lane};
    if (self->count < CHL_HISTORY_START)
        self->first[self->count] = memory;
    self->latest[self->count++ % CHL_HISTORY] = memory;
}

chl_finding chl_history_recall(const chl_history *self, const chl_piece *piece, int64_t position) {
    const int64_t latest = chl_min(self->count, CHL_HISTORY);
    const int64_t first = chl_min(self->count - latest, CHL_HISTORY_START);
    bool within = !first;
    for (int64_t i = 0; i < latest + first; i++) {
        const chl_memory *past = i < latest ? &self->latest[(self->count - 1 - i) % CHL_HISTORY]
                                            : &self->first[i - latest];
        if (past->lane != piece->lane || past->position >= position + piece->length)
            continue;
        if (past->position + past->length > position)
            return past->position == position && past->digest == chl_history_digest(piece)
                       ? CHL_ECHO
                       : CHL_CONFLICT;
        within |= i < latest;
    }
    return within ? CHL_LATE : CHL_CONFLICT;
}
