#include "core/text.h"

#include "core/memory.h"

#include <errno.h>
#include <iconv.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Pipes have no size, so they get a buffer of the limit, whose pages stay untouched. */
static chl_status read_bytes(FILE *file, size_t max_bytes, char **bytes, size_t *size,
                             chl_error *error) {
    struct stat facts;
    const bool sized = fstat(fileno(file), &facts) == 0 && S_ISREG(facts.st_mode);
    const size_t room = sized ? (size_t)facts.st_size : max_bytes;
    *size = room;
    if (room <= max_bytes) {
        if (!(*bytes = chl_alloc(room + 2, 1, error)))
            return CHL_FAILED;
        *size = fread(*bytes, 1, room + 1, file);
    }
    if (ferror(file))
        return chl_fail(error, CHL_INVALID, "%s", strerror(errno));
    if (*size > max_bytes)
        return chl_fail(error, CHL_INVALID, "larger than the limit of %zu bytes", max_bytes);
    return CHL_OK;
}

static chl_status decode_utf16(char **bytes, size_t *size, chl_error *error) {
    size_t in_left = *size, out_left = 2 * *size;
    char *decoded = chl_alloc(out_left + 1, 1, error);
    if (!decoded)
        return CHL_FAILED;
    char *in = *bytes, *out = decoded;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    const bool opened = (ptrdiff_t)converter != -1;
    const bool done = opened && iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    if (opened)
        iconv_close(converter);
    chl_free(*bytes);
    *bytes = decoded;
    *size = (size_t)(out - decoded);
    return done ? CHL_OK : chl_fail(error, CHL_INVALID, "not valid UTF-16 text");
}

static chl_status normalise(char **text, size_t size, chl_error *error) {
    if (!strncmp(*text, "\xff\xfe", 2) || !strncmp(*text, "\xfe\xff", 2))
        CHL_TRY(decode_utf16(text, &size, error));
    if (strlen(*text) != size)
        return chl_fail(error, CHL_INVALID, "expected text, found binary data");
    char *out = *text;
    for (const char *in = *text + (strncmp(*text, "\xef\xbb\xbf", 3) ? 0 : 3); *in; in++) {
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    }
    *out = '\0';
    return CHL_OK;
}

chl_status chl_text_read(const char *path, size_t max_bytes, char **text, chl_error *error) {
    *text = NULL;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return chl_fail(error, CHL_INVALID, "%s: %s", path, strerror(errno));
    size_t size = 0;
    chl_status status = read_bytes(file, max_bytes, text, &size, error);
    fclose(file);
    if (status == CHL_OK)
        status = normalise(text, size, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%s", path);
        chl_free(*text);
        *text = NULL;
    }
    return status;
}

const char *chl_text_scan_real(const char *text, double *value) {
    char *end;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a constant: no allocation */
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && isfinite(*value) ? end : NULL;
}

bool chl_text_to_real(const char *text, double *value) {
    const char *rest = chl_text_scan_real(text, value);
    return rest && rest[strspn(rest, " \t")] == '\0';
}

static int fold(char letter) {
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '-' ? '_' : letter;
}

bool chl_text_same_name(const char *a, const char *b) {
    while (*a && fold(*a) == fold(*b))
        a++, b++;
    return !*a && !*b;
}

bool chl_text_ends_with(const char *text, const char *suffix) {
    const size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && !strcasecmp(text + length - tail, suffix);
}

/* The length of the printable UTF-8 character at `at`, or 0 (RFC 3629, section 4). */
static int printable_length(const unsigned char *at) {
    if (*at < 0x80)
        return *at >= ' ' && *at != 0x7f;
    if (*at < 0xc2 || *at > 0xf4)
        return 0;
    const int length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    const int low = *at == 0xc2 || *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    const int high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < low || at[1] > high)
        return 0;
    for (int i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void chl_text_make_printable(char *text) {
    while (*text) {
        const int length = printable_length((const unsigned char *)text);
        if (length)
            text += length;
        else
            *text++ = '?';
    }
}

void chl_text_append(char *buffer, size_t size, const char *format, ...) {
    const size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}

enum { LONGEST_NAME = 64 };

/* Levenshtein's distance, one row of the table at a time. */
static size_t edit_distance(const char *a, const char *b) {
    const size_t a_length = strnlen(a, LONGEST_NAME), b_length = strnlen(b, LONGEST_NAME);
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= LONGEST_NAME; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            const size_t replace = diagonal + (fold(a[i - 1]) != fold(b[j - 1]));
            const size_t skip = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replace < skip ? replace : skip;
        }
    }
    return row[b_length];
}

void chl_suggestion_offer(chl_suggestion *suggestion, const char *candidate) {
    const char *typed = suggestion->typed;
    size_t distance = edit_distance(typed, candidate);
    /* A name without its unit, or with another one, counts as close: "speed", "speed_km_h". */
    size_t shared = 0;
    while (typed[shared] && fold(typed[shared]) == fold(candidate[shared]))
        shared++;
    if (distance > 3 && shared >= 3 && (!typed[shared] || fold(typed[shared - 1]) == '_'))
        distance = shared >= 10 ? 3 : 4;
    else if (distance > 1 + strlen(candidate) / 3)
        return;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
