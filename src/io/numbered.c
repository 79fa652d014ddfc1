#include "io/numbered.h"

#include "core/memory.h"
#include "core/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Where a name has its number. `from` and `to` are equal if that has to be inserted. */
typedef struct place {
    const char *from, *to;
    int width;
} place;

static place find_place(const char *name) {
    for (const char *at = name; (at = strchr(at, '%')); at++) {
        const size_t digits = strspn(at + 1, DIGITS);
        if (digits <= 2 && at[1 + digits] == 'd')
            return (place){at, at + 2 + digits, (int)strtol(at + 1, NULL, 10)};
    }
    const char *dot = strrchr(name, '.'), *end = dot ? dot : name + strlen(name);
    return (place){end, end, 6};
}

chl_path chl_numbered_name(const char *pattern, int64_t number) {
    const place at = find_place(last_part(pattern));
    chl_path made = {""};
    chl_text_append(made.text, sizeof made.text, "%.*s%s%0*" PRId64 "%s", (int)(at.from - pattern),
                    pattern, at.from == at.to ? "-" : "", at.width, number, at.to);
    return made;
}

/* Whether `name` is `pattern` with some digits in its place. */
static bool has_number(const char *pattern, const char *name) {
    const place at = find_place(pattern);
    const size_t lead = (size_t)(at.from - pattern), dash = at.from == at.to;
    if (strncmp(name, pattern, lead) != 0 || (dash && name[lead] != '-'))
        return false;
    const char *number = name + lead + dash;
    const size_t rest = strlen(number), tail = strlen(at.to);
    return rest > tail && strspn(number, DIGITS) >= rest - tail &&
           !strcmp(number + rest - tail, at.to);
}

static bool is_wanted(const char *name, const char *pattern, const char *const *endings) {
    if (*name == '.')
        return false;
    if (*pattern) {
        const place at = find_place(pattern);
        return at.from == at.to ? !fnmatch(pattern, name, 0) : has_number(pattern, name);
    }
    while (*endings && !chl_text_ends_with(name, *endings))
        endings++;
    return *endings;
}

/* strverscmp would take 010 for a fraction, and put it before 9. */
static int compare_naturally(const void *first, const void *second) {
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    while (*a && *b) {
        if (!strchr(DIGITS, *a) || !strchr(DIGITS, *b)) {
            if (*a != *b)
                break;
            a++, b++;
            continue;
        }
        a += strspn(a, "0");
        b += strspn(b, "0");
        const size_t length = strspn(a, DIGITS), other = strspn(b, DIGITS);
        const int order = length != other ? (length < other ? -1 : 1) : memcmp(a, b, length);
        if (order)
            return order;
        a += length;
        b += length;
    }
    return *a != *b ? (unsigned char)*a - (unsigned char)*b
                    : strcmp(*(char *const *)first, *(char *const *)second);
}

/* The room doubles whenever the count reaches a power of two. */
static chl_status add_name(chl_numbered *list, const char *name, chl_error *error) {
    const size_t count = (size_t)list->count;
    if (count == CHL_MAX_NUMBERED)
        return chl_fail(error, CHL_INVALID, "expected at most %d files", CHL_MAX_NUMBERED);
    if (!(count & (count - 1))) {
        char **names = chl_alloc(2 * count + 1, sizeof *names, error);
        if (!names)
            return CHL_FAILED;
        for (size_t i = 0; i < count; i++)
            names[i] = list->names[i];
        chl_free((void *)list->names);
        list->names = names;
    }
    return (list->names[list->count++] = chl_copy_text(name, error)) ? CHL_OK : CHL_FAILED;
}

static chl_status search(chl_numbered *list, const char *pattern, const char *const *endings,
                         chl_error *error) {
    DIR *folder = opendir(*list->folder ? list->folder : ".");
    if (!folder)
        return chl_fail(error, CHL_INVALID, "%s", strerror(errno));
    chl_status status = CHL_OK;
    for (const struct dirent *entry; status == CHL_OK && (entry = readdir(folder));)
        if (entry->d_type != DT_DIR && is_wanted(entry->d_name, pattern, endings))
            status = add_name(list, entry->d_name, error);
    closedir(folder);
    if (status == CHL_OK && list->count)
        qsort((void *)list->names, (size_t)list->count, sizeof *list->names, compare_naturally);
    return status;
}

chl_status chl_numbered_find(const char *path, const char *const *endings, chl_numbered *list,
                             chl_error *error) {
    *list = (chl_numbered){0};
    struct stat facts;
    const bool exists = !stat(path, &facts), whole = exists && S_ISDIR(facts.st_mode);
    const char *name = whole ? path + strlen(path) : last_part(path);
    if (!exists && (errno != ENOENT || !strpbrk(name, "*?[%")))
        return chl_fail(error, CHL_INVALID, "%s", strerror(errno));
    chl_text_append(list->folder, sizeof list->folder, "%.*s%s", (int)(name - path), path,
                    whole && *last_part(path) ? "/" : "");
    return exists && !whole ? add_name(list, name, error) : search(list, name, endings, error);
}

chl_path chl_numbered_at(const chl_numbered *list, int64_t index) {
    chl_path made;
    snprintf(made.text, sizeof made.text, "%s%.255s", list->folder, list->names[index]);
    return made;
}

/* Names do not tell whether two files are one, since either may be a link. */
typedef struct identity {
    uint64_t device, inode;
} identity;

/* All zeros if there is no such file. */
static identity identify(int folder, const char *name) {
    struct stat facts;
    return fstatat(folder, name, &facts, 0) ? (identity){0}
                                            : (identity){facts.st_dev, facts.st_ino};
}

static int compare_identities(const void *first, const void *second) {
    return memcmp(first, second, sizeof(identity));
}

bool chl_numbered_has(const chl_numbered *list, const char *output) {
    const char *pattern = last_part(output);
    chl_path path = {""};
    chl_text_append(path.text, sizeof path.text, "%.*s.", (int)(pattern - output), output);
    DIR *folder = list->count ? opendir(path.text) : NULL;
    if (!folder)
        return false;
    const size_t count = (size_t)list->count;
    identity *inputs = chl_alloc(count, sizeof *inputs, NULL);
    bool found = !inputs;
    for (int64_t i = 0; inputs && i < list->count; i++)
        inputs[i] = identify(AT_FDCWD, chl_numbered_at(list, i).text);
    if (inputs)
        qsort(inputs, count, sizeof *inputs, compare_identities);
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        if (strcmp(pattern, entry->d_name) != 0 && !has_number(pattern, entry->d_name))
            continue;
        const identity other = identify(dirfd(folder), entry->d_name);
        found = bsearch(&other, inputs, count, sizeof *inputs, compare_identities);
    }
    chl_free(inputs);
    closedir(folder);
    return found;
}

void chl_numbered_close(chl_numbered *list) {
    for (int64_t i = 0; i < list->count; i++)
        chl_free(list->names[i]);
    chl_free((void *)list->names);
    *list = (chl_numbered){0};
}
