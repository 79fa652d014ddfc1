/* Text as people save and type it. */
#ifndef CHL_CORE_TEXT_H
#define CHL_CORE_TEXT_H

#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Reads a whole file as UTF-8 with LF line ends. A byte-order mark selects UTF-8 or UTF-16 and is
 * dropped. Binary files, and files over `max_bytes`, are refused. Release `*text` with chl_free. */
chl_status chl_text_read(const char *path, size_t max_bytes, char **text, chl_error *error);

/* Parses all of `text` as one finite number, whatever the locale. */
bool chl_text_to_real(const char *text, double *value);

/* Parses a finite number at the start of `text`. Returns what follows it, or NULL. */
const char *chl_text_scan_real(const char *text, double *value);

/* Compares names, ignoring case and taking '-' as '_'. */
bool chl_text_same_name(const char *a, const char *b);

/* Ignores case. */
bool chl_text_ends_with(const char *text, const char *suffix);

/* Replaces control characters, and bytes that are not UTF-8, with '?'. */
void chl_text_make_printable(char *text);

/* Appends to the string in `buffer`, cutting at `size`. */
void chl_text_append(char *buffer, size_t size, const char *format, ...) CHL_PRINTF(3, 4);

/* Finds the name that a mistyped one most likely meant. Set `typed`, offer every candidate, and
 * read `best`, which stays NULL if none is close. */
typedef struct chl_suggestion {
    const char *typed;
    const char *best;
    size_t distance;
} chl_suggestion;

void chl_suggestion_offer(chl_suggestion *suggestion, const char *candidate);

#endif
