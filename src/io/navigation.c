#include "io/navigation.h"

#include "core/angle.h"
#include "core/memory.h"
#include "core/text.h"
#include "radar/geodesy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_FILE_BYTES (256 * CHL_MIB)
#define PADDING " \t"
enum { FIELD_BYTES = 80, MAX_TITLE_LINES = 1000, MAX_FIXES = 4000000 };

enum { TIME, X, Y, Z, LATITUDE, LONGITUDE, HEIGHT, ROLL, PITCH, YAW, QUANTITIES };

/* Titles are compared by their letters and digits alone, with or without the unit: "Time (s)". */
static const struct {
    const char *name, *words[4], *unit;
    double limit;
} quantities[QUANTITIES] = {
    {"time_s", {"time", "t"}, "s", 1e12},
    {"x_m", {"x", "east"}, "m", 1e9},
    {"y_m", {"y", "north"}, "m", 1e9},
    {"z_m", {"z", "up"}, "m", 1e9},
    {"lat_deg", {"lat", "latitude"}, "deg", 90},
    {"lon_deg", {"lon", "long", "longitude"}, "deg", 360},
    {"height_m", {"height", "alt", "altitude"}, "m", 1e9},
    {"roll_deg", {"roll"}, "deg", 360},
    {"pitch_deg", {"pitch"}, "deg", 360},
    {"yaw_deg", {"yaw"}, "deg", 1e9}, /* it may be unwrapped */
};

typedef struct header {
    const char *text;
    char separator;
    int fields;
    int columns[QUANTITIES]; /* from 1; 0 if absent */
    int known;               /* how many are not 0 */
    const char *repeated;
    char unused[160];
} header;

typedef struct parser {
    const char *path;
    int line;
    header header;
    bool geodetic;
    chl_geodetic origin;
    double first_time_s;
    char decimal_mark; /* 0 until one is seen */
    int mark_line;
    chl_navigation *navigation;
} parser;

/* Copies the next field without its quotes and padding. `*at` becomes NULL after the last. */
static void take_field(const char **at, char separator, char field[static FIELD_BYTES]) {
    const char *in = *at + strspn(*at, separator == '\t' ? " " : PADDING);
    size_t length = 0;
    for (bool quoted = false; *in; in++) {
        if (!quoted && (*in == separator || (separator == ' ' && *in == '\t')))
            break;
        if (*in == '"')
            quoted = !quoted;
        else if (length + 1 < FIELD_BYTES)
            field[length++] = *in;
    }
    while (length && strchr(PADDING, field[length - 1]))
        length--;
    field[length] = '\0';
    *at = *in ? in + 1 : NULL;
}

static int quantity_of(const char *title) {
    char letters[FIELD_BYTES] = "";
    for (size_t length = 0; *title; title++)
        if (((*title | ' ') >= 'a' && (*title | ' ') <= 'z') || (*title >= '0' && *title <= '9'))
            letters[length++] = (char)(*title | ' ');
    for (int i = 0; i < QUANTITIES; i++)
        for (const char *const *word = quantities[i].words; *word; word++) {
            const size_t length = strlen(*word);
            if (!strncmp(letters, *word, length) &&
                (!letters[length] || !strcmp(letters + length, quantities[i].unit)))
                return i;
        }
    return -1;
}

static header read_titles(const char *line, char separator) {
    header found = {.text = line, .separator = separator};
    for (const char *at = line + strspn(line, "#%"); at;) {
        char title[FIELD_BYTES];
        take_field(&at, separator, title);
        found.fields++;
        const int quantity = quantity_of(title);
        if (quantity >= 0 && found.columns[quantity]) {
            found.repeated = quantities[quantity].name;
        } else if (quantity >= 0) {
            found.columns[quantity] = found.fields;
            found.known++;
        } else if (title[0]) {
            chl_text_append(found.unused, sizeof found.unused, "%s%s", found.unused[0] ? ", " : "",
                            title);
        }
    }
    return found;
}

static bool has_three(const header *titles, int first) {
    return titles->columns[first] && titles->columns[first + 1] && titles->columns[first + 2];
}

static chl_status refuse_header(const parser *self, const header *best, int line,
                                chl_error *error) {
    static const char *const expected =
        "expected a header of time_s and x_m,y_m,z_m or lat_deg,lon_deg,height_m";
    if (best->known < 2)
        return chl_fail(error, CHL_INVALID, "%s: %s; found none", self->path, expected);
    return chl_fail(error, CHL_INVALID, "%s:%d: %s; found \"%.120s\"", self->path, line, expected,
                    best->text);
}

/* Passes any titles above the header. The separator is the one that finds most columns. */
static chl_status find_header(parser *self, char **text, chl_error *error) {
    header best = {0};
    int best_line = 0;
    for (char *line; self->line < MAX_TITLE_LINES && (line = strsep(text, "\n"));) {
        self->line++;
        header found = {0};
        for (const char *separator = ",;\t| "; *separator; separator++) {
            const header tried = read_titles(line, *separator);
            if (tried.known > found.known)
                found = tried;
        }
        if (found.columns[TIME] && (has_three(&found, X) || has_three(&found, LATITUDE))) {
            self->header = found;
            return found.repeated ? chl_fail(error, CHL_INVALID, "%s:%d: two columns give %s",
                                             self->path, self->line, found.repeated)
                                  : CHL_OK;
        }
        if (found.known > best.known) {
            best = found;
            best_line = self->line;
        }
    }
    return refuse_header(self, &best, best_line, error);
}

/* A comma is a decimal mark unless it could part thousands, which a semicolon rules out. */
static bool may_part_thousands(const parser *self, const char *field, const char *comma) {
    const char *digits = field + strspn(field, "+-");
    return self->header.separator != ';' && self->decimal_mark != ',' && digits[0] != '0' &&
           comma - digits <= 3 && strspn(comma + 1, "0123456789") == 3 && !comma[4];
}

static chl_status take_number(parser *self, int quantity, const char *field, double *value,
                              chl_error *error) {
    const char *name = quantities[quantity].name;
    char plain[FIELD_BYTES];
    const bool typeset_minus = !strncmp(field, "\u2212", 3);
    snprintf(plain, sizeof plain, "%s%.78s", typeset_minus ? "-" : "",
             field + (typeset_minus ? 3 : 0));
    char *mark = strpbrk(plain, ".,");
    if (mark &&
        (strpbrk(mark + 1, ".,") || (*mark == ',' && may_part_thousands(self, plain, mark))))
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: %s: \"%s\" may have a thousands separator; write numbers with a "
                        "decimal point alone",
                        self->path, self->line, name, field);
    if (mark && !self->decimal_mark) {
        self->decimal_mark = *mark;
        self->mark_line = self->line;
    }
    if (mark && *mark != self->decimal_mark)
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: %s: found \"%s\", but line %d has '%c' as its decimal mark",
                        self->path, self->line, name, field, self->mark_line, self->decimal_mark);
    if (mark)
        *mark = '.';
    if (!chl_text_to_real(plain, value))
        return chl_fail(error, CHL_INVALID, "%s:%d: %s: expected a plain number, found \"%s\"",
                        self->path, self->line, name, field);
    if (fabs(*value) > quantities[quantity].limit)
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: %s: expected within +-%g, found %s; is it in another unit?",
                        self->path, self->line, name, quantities[quantity].limit, field);
    return CHL_OK;
}

static chl_status take_values(parser *self, const char *line, double values[static QUANTITIES],
                              chl_error *error) {
    const header *titles = &self->header;
    for (int column = 1; line || column <= titles->fields; column++) {
        char field[FIELD_BYTES] = "";
        if (line)
            take_field(&line, titles->separator, field);
        if (column > titles->fields && field[0] == '#')
            break;
        if (column > titles->fields && field[0])
            return chl_fail(error, CHL_INVALID, "%s:%d: more values than the header's %d%s",
                            self->path, self->line, titles->fields,
                            titles->separator == ',' ? "; use a decimal point, not a comma" : "");
        for (int i = 0; i < QUANTITIES; i++)
            if (titles->columns[i] == column)
                CHL_TRY(take_number(self, i, field, &values[i], error));
    }
    return CHL_OK;
}

static chl_status take_line(parser *self, const char *line, chl_error *error) {
    double values[QUANTITIES] = {0};
    CHL_TRY(take_values(self, line, values, error));
    const chl_geodetic place = {chl_radians(values[LATITUDE]), chl_radians(values[LONGITUDE]),
                                values[HEIGHT]};
    chl_navigation *navigation = self->navigation;
    if (navigation->count == MAX_FIXES)
        return chl_fail(error, CHL_INVALID, "%s:%d: more than the limit of %d fixes", self->path,
                        self->line, MAX_FIXES);
    if (!navigation->count) {
        self->first_time_s = values[TIME];
        self->origin = (chl_geodetic){place.latitude, place.longitude, 0};
    }
    chl_navigation_fix *fix = &navigation->fixes[navigation->count++];
    *fix = (chl_navigation_fix){values[TIME] - self->first_time_s,
                                self->geodetic ? chl_east_north_up(self->origin, place)
                                               : (chl_vector){values[X], values[Y], values[Z]},
                                values[ROLL],
                                values[PITCH],
                                values[YAW],
                                self->line};
    if (navigation->count > 1 && fix->time_s <= fix[-1].time_s)
        return chl_fail(error, CHL_INVALID,
                        "%s:%d: time_s: expected a time after the %.15g of line %d, found %.15g",
                        self->path, self->line, fix[-1].time_s + self->first_time_s, fix[-1].line,
                        values[TIME]);
    return CHL_OK;
}

/* Such as #N/A or #DIV/0!, which a spreadsheet puts in place of a number. */
static bool is_failed_formula(const char *cell) {
    const size_t letters = strspn(cell + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return cell[0] == '#' && letters && cell[1 + letters] && strchr("/!?", cell[1 + letters]);
}

/* A row such as "s,m,m,m". One with other units is refused, as not being numbers. */
static bool gives_units(const header *titles, const char *line) {
    int column = 0;
    while (line) {
        char field[FIELD_BYTES];
        take_field(&line, titles->separator, field);
        column++;
        char *unit = field + strspn(field, "([");
        unit[strcspn(unit, ")]")] = '\0';
        for (int i = 0; i < QUANTITIES; i++)
            if (titles->columns[i] == column && !chl_text_same_name(unit, quantities[i].unit))
                return false;
    }
    return column >= titles->columns[TIME];
}

/* Empty rows, comments, units, and the header again where files were joined. */
static bool is_filler(const parser *self, const char *line) {
    const char *start = line + strspn(line, PADDING ",;|\"");
    return !*start || (strchr("#%", *start) && !is_failed_formula(start)) ||
           !strcmp(line, self->header.text) ||
           (!self->navigation->count && gives_units(&self->header, line));
}

static chl_status parse(parser *self, char *text, chl_report *report, chl_error *error) {
    CHL_TRY(find_header(self, &text, error));
    int *columns = self->header.columns;
    self->geodetic = !has_three(&self->header, X);
    memset(columns + (self->geodetic ? X : LATITUDE), 0, 3 * sizeof *columns);
    chl_navigation *navigation = self->navigation;
    navigation->has_yaw = columns[YAW];
    navigation->has_attitude = columns[ROLL] || columns[PITCH] || columns[YAW];
    size_t lines = 1;
    for (const char *at = text; at && lines < MAX_FIXES && (at = strchr(at, '\n')); at++)
        lines++;
    if (!(navigation->fixes = chl_alloc(lines, sizeof *navigation->fixes, error)))
        return CHL_FAILED;
    for (char *line; (line = strsep(&text, "\n"));) {
        self->line++;
        if (!is_filler(self, line))
            CHL_TRY(take_line(self, line, error));
    }
    if (navigation->count < 2)
        return chl_fail(error, CHL_INVALID, "%s: expected two fixes or more, found %" PRId64,
                        self->path, navigation->count);
    if (self->header.unused[0])
        chl_warn(report, "%s: these columns are not used: %s", self->path, self->header.unused);
    return CHL_OK;
}

chl_status chl_navigation_read(const char *path, chl_report *report, chl_navigation *navigation,
                               chl_error *error) {
    *navigation = (chl_navigation){0};
    char *text;
    CHL_TRY(chl_text_read(path, MAX_FILE_BYTES, &text, error));
    parser self = {.path = path, .navigation = navigation};
    const chl_status status = parse(&self, text, report, error);
    chl_free(text);
    return status;
}
