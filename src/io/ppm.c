#include "io/ppm.h"

#include "core/numeric.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { END = -1, PATIENCE_MS = 50, MAX_SKIPPED = 1 << 16, MAX_SIDE = 1 << 24, MAX_WHITE = 65535 };

/* A FIFO that has yet to get a writer reads as ended, but poll waits for one. */
static bool refill(chl_ppm_reader *self) {
    while (self->at == self->held && !self->ended) {
        struct pollfd wanted = {self->file, POLLIN, 0};
        if ((self->ended = self->gives_up && self->gives_up(self->user)) ||
            poll(&wanted, 1, PATIENCE_MS) <= 0)
            continue;
        const ssize_t got = read(self->file, self->buffer, sizeof self->buffer);
        self->failure = got < 0 && errno != EINTR && errno != EAGAIN ? errno : 0;
        self->ended = !got || self->failure;
        self->at = 0;
        self->held = got > 0 ? (size_t)got : 0;
    }
    return self->at < self->held;
}

static int peek(chl_ppm_reader *self) {
    return refill(self) ? self->buffer[self->at] : END;
}

static int next(chl_ppm_reader *self) {
    return refill(self) ? self->buffer[self->at++] : END;
}

static bool is_space(int byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

bool chl_ppm_has_more(chl_ppm_reader *reader) {
    while (is_space(peek(reader)))
        reader->at++;
    return peek(reader) != END || reader->failure;
}

static chl_status refuse_end(const chl_ppm_reader *self, chl_error *error) {
    return self->failure ? chl_fail(error, CHL_FAILED, "cannot read: %s", strerror(self->failure))
                         : chl_fail(error, CHL_INVALID, "it ends in the middle of a picture");
}

/* A comment runs from # up to the end of its line. */
static void skip_comment(chl_ppm_reader *self) {
    if (peek(self) != '#')
        return;
    for (int byte; (byte = peek(self)) != END && byte != '\n' && byte != '\r'; self->at++)
        if (++self->skipped > MAX_SKIPPED)
            return;
}

static chl_status skip_gap(chl_ppm_reader *self, chl_error *error) {
    for (skip_comment(self); is_space(peek(self)) && ++self->skipped <= MAX_SKIPPED;
         skip_comment(self))
        self->lone_return |= next(self) == '\r' && peek(self) != '\n';
    return self->skipped > MAX_SKIPPED
               ? chl_fail(error, CHL_INVALID,
                          "expected at most %d bytes of comments in its PPM header", MAX_SKIPPED)
               : CHL_OK;
}

/* One byte ends the header, since the first pixel may look like white space. Writers on Windows
 * put CR LF, though, and taking that LF for a pixel would exchange all the colours. */
static chl_status end_header(chl_ppm_reader *self, chl_error *error) {
    skip_comment(self);
    const int byte = next(self);
    if (byte == END)
        return refuse_end(self, error);
    if (byte == '\r' && !self->lone_return && peek(self) == '\n')
        self->at++;
    return is_space(byte)
               ? CHL_OK
               : chl_fail(error, CHL_INVALID, "expected white space at the end of its PPM header");
}

static chl_status read_number(chl_ppm_reader *self, const char *name, int64_t most, int64_t *number,
                              chl_error *error) {
    CHL_TRY(skip_gap(self, error));
    for (*number = 0; *number <= most && peek(self) >= '0' && peek(self) <= '9';)
        *number = 10 * *number + next(self) - '0';
    if (peek(self) == END)
        return refuse_end(self, error);
    if (*number < 1 || *number > most || !(is_space(peek(self)) || peek(self) == '#'))
        return chl_fail(error, CHL_INVALID, "expected a %s of 1 to %" PRId64 " in its PPM header",
                        name, most);
    return CHL_OK;
}

chl_status chl_ppm_read_header(chl_ppm_reader *reader, chl_ppm_header *header, chl_error *error) {
    const int first = next(reader), kind = next(reader);
    if (kind == END)
        return refuse_end(reader, error);
    if (first != 'P' || (kind != '5' && kind != '6'))
        return chl_fail(error, CHL_INVALID, "expected a binary PPM, which starts with P6, found %s",
                        first == 'P' && kind >= '1' && kind <= '3' ? "one in plain text"
                        : first == 0xff && kind == 0xd8            ? "a JPEG"
                        : first == 0x89 && kind == 'P'             ? "a PNG"
                                                                   : "other data");
    int64_t white;
    reader->skipped = 0;
    reader->lone_return = false;
    CHL_TRY(read_number(reader, "width", MAX_SIDE, &header->width, error));
    CHL_TRY(read_number(reader, "height", MAX_SIDE, &header->height, error));
    CHL_TRY(read_number(reader, "largest value", MAX_WHITE, &white, error));
    header->colours = kind == '6' ? 3 : 1;
    header->white = (int)white;
    return end_header(reader, error);
}

static chl_status copy_bytes(chl_ppm_reader *self, uint8_t *rgb, size_t size, chl_error *error) {
    for (size_t done = 0, count; done < size; done += count, self->at += count) {
        if (!refill(self))
            return refuse_end(self, error);
        count = (size_t)chl_min((int64_t)(size - done), (int64_t)(self->held - self->at));
        memcpy(rgb + done, self->buffer + self->at, count);
    }
    return CHL_OK;
}

/* Samples above 255 take two bytes, the high one first. */
static chl_status scale_samples(chl_ppm_reader *self, const chl_ppm_header *header, uint8_t *rgb,
                                size_t size, chl_error *error) {
    const size_t copies = header->colours == 1 ? 3 : 1;
    for (size_t done = 0; done < size; done += copies) {
        const int high = header->white > 255 ? next(self) : 0, low = next(self);
        const int level = 256 * high + low;
        if (low == END)
            return refuse_end(self, error);
        if (level > header->white)
            return chl_fail(error, CHL_INVALID, "expected values up to its header's %d, found %d%s",
                            header->white, level, high ? "; a PPM has the high byte first" : "");
        memset(rgb + done, (255 * level + header->white / 2) / header->white, copies);
    }
    return CHL_OK;
}

chl_status chl_ppm_read_pixels(chl_ppm_reader *reader, const chl_ppm_header *header, uint8_t *rgb,
                               chl_error *error) {
    const size_t size = (size_t)(3 * header->width * header->height);
    return header->colours == 3 && header->white == 255
               ? copy_bytes(reader, rgb, size, error)
               : scale_samples(reader, header, rgb, size, error);
}
