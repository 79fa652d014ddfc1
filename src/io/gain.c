#include "io/gain.h"

#include "core/memory.h"
#include "core/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define MAX_FILE_BYTES (256 * CHL_MIB)
#define MAX_GAIN_DB 200.0
#define MAX_RAMP 16 /* no receiver steps its gain by 1 dB a pulse for longer */
#define SEPARATORS " \t,;|\"'[]"

typedef struct parser {
    const char *path;
    int line;
    int64_t pulses;
    float *factors;
    int64_t count;   /* values so far, which may exceed `pulses` */
    int64_t rows;    /* lines with numbers so far */
    int64_t columns; /* numbers on the first of them */
    int first_line;
    const char *title; /* the last line before them that was passed over */
    int title_line;
    int64_t ramp; /* how many values were the one before plus 1 */
    double last_db;
    double index; /* the last one, if there is an index column */
} parser;

/* Passes the next number, and any "dB" after it. Without one, `*at` is where it should be. */
static bool take_number(const char **at, double *value) {
    *at += strspn(*at, SEPARATORS);
    const char *end = chl_text_scan_real(*at, value);
    if (!end)
        return false;
    const char *unit = end + strspn(end, " ");
    if (!strncasecmp(unit, "db", 2))
        end = unit + 2;
    if (!strchr(SEPARATORS, *end)) /* which finds the terminator too */
        return false;
    *at = end;
    return true;
}

/* Returns where the numbers stop: at the end of the line, if it has nothing else. */
static const char *count_numbers(const char *line, int64_t *count) {
    double value;
    for (*count = 0; take_number(&line, &value);)
        ++*count;
    return line;
}

static void clean(char *line) {
    line[strcspn(line, "#%")] = '\0';
    char *slashes = strstr(line, "//");
    if (slashes)
        *slashes = '\0';
    /* Where semicolons part the fields, a comma between digits is a decimal comma. */
    if (strchr(line, ';'))
        for (char *comma = line; (comma = strchr(comma, ',')); comma++)
            if (comma > line && strspn(comma - 1, "0123456789") && strspn(comma + 1, "0123456789"))
                *comma = '.';
}

static chl_status add_gain(parser *self, double gain_db, chl_error *error) {
    if (fabs(gain_db) > MAX_GAIN_DB)
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: expected a gain within +-%g dB, found %g; is it in another unit?",
                        self->path, self->line, MAX_GAIN_DB, gain_db);
    if (self->count < self->pulses)
        self->factors[self->count] = (float)pow(10, gain_db / 20);
    self->ramp += self->count > 0 && gain_db == self->last_db + 1;
    self->last_db = gain_db;
    if (++self->count == self->ramp + 1 && self->ramp > MAX_RAMP)
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: expected gains in dB, found only what look like pulse numbers",
                        self->path, self->line);
    return CHL_OK;
}

static chl_status check_index(parser *self, const char *line, double index, chl_error *error) {
    if (index != floor(index) || (self->rows > 1 && index != self->index + 1))
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: expected one gain, or a pulse number that rises by 1 and a gain; "
                        "found \"%.40s\"%s",
                        self->path, self->line, line,
                        strchr(line, ',') ? "; if that is a decimal comma, use a point" : "");
    self->index = index;
    return CHL_OK;
}

static chl_status take_line(parser *self, const char *line, chl_error *error) {
    int64_t columns;
    const char *rest = count_numbers(line, &columns);
    if (*rest && self->rows)
        return chl_fail(error, CHL_INVALID, "%s:%d: expected a number in dB, found \"%.40s\"",
                        self->path, self->line, rest);
    if (*rest) { /* were it a spoilt value instead, the count would show that */
        self->title = line;
        self->title_line = self->line;
    }
    if (*rest || !columns)
        return CHL_OK;
    if (!self->rows++) {
        self->columns = columns;
        self->first_line = self->line;
    } else if (columns != self->columns || columns > 2) {
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: expected one gain on each line, perhaps after a pulse number, or "
                        "all on one line; found %" PRId64 " numbers here and %" PRId64
                        " on line %d%s",
                        self->path, self->line, columns, self->columns, self->first_line,
                        columns + self->columns == 3 ? "; use a decimal point, not a comma" : "");
    }
    const char *at = line;
    double value;
    if (columns == 2 && take_number(&at, &value))
        CHL_TRY(check_index(self, line, value, error));
    while (take_number(&at, &value))
        CHL_TRY(add_gain(self, value, error));
    return CHL_OK;
}

static chl_status parse(parser *self, char *text, chl_error *error) {
    for (char *line; (line = strsep(&text, "\n"));) {
        self->line++;
        clean(line);
        CHL_TRY(take_line(self, line, error));
    }
    if (self->count == self->pulses)
        return CHL_OK;
    char hint[120] = "";
    if (self->title)
        chl_text_append(hint, sizeof hint,
                        "; line %d, \"%.40s\", is not all numbers and was skipped",
                        self->title_line, self->title);
    return chl_fail(error, CHL_INVALID,
                    "%s: expected %" PRId64 " gains, one for each pulse, found %" PRId64 "%s",
                    self->path, self->pulses, self->count, hint);
}

chl_status chl_gain_read(const char *path, int64_t pulses, float **factors, chl_error *error) {
    char *text;
    *factors = NULL;
    CHL_TRY(chl_text_read(path, MAX_FILE_BYTES, &text, error));
    parser self = {.path = path, .pulses = pulses};
    self.factors = chl_alloc((size_t)pulses, sizeof *self.factors, error);
    const chl_status status = self.factors ? parse(&self, text, error) : CHL_FAILED;
    chl_free(text);
    if (status == CHL_OK)
        *factors = self.factors;
    else
        chl_free(self.factors);
    return status;
}
