/* The streaming benchmark, and its parts that time the runtime itself. */
#include "jobs/bench_stream.h"

#include "core/memory.h"
#include "core/text.h"
#include "io/file.h"
#include "jobs/bench_bus.h"
#include "jobs/registry.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

chl_status chl_memory_file_create(chl_memory_file *file, const char *text, chl_error *error) {
    if ((file->descriptor = memfd_create("chirpline", MFD_CLOEXEC)) < 0)
        return chl_fail(error, CHL_FAILED, "cannot make a file in memory: %s", strerror(errno));
    snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
    return chl_file_put(file->descriptor, text, strlen(text), error);
}

static chl_status fill_options(const chl_bench_config *config, const char *path,
                               const char *overrides, chl_options **options, chl_error *error) {
    CHL_TRY(chl_options_create(options, error));
    CHL_TRY(chl_options_set(*options, "pipeline", path, error));
    CHL_TRY(chl_options_set(*options, "device", config->device.label, error));
    return *overrides ? chl_options_set(*options, "set", overrides, error) : CHL_OK;
}

chl_status chl_bench_pipeline(const chl_bench_config *config, const char *text,
                              const char *overrides, const chl_observer *observer, json_t **summary,
                              chl_error *error) {
    chl_memory_file file;
    chl_options *options = NULL;
    *summary = NULL;
    chl_status status = chl_memory_file_create(&file, text, error);
    if (status == CHL_OK)
        status = fill_options(config, file.path, overrides, &options, error);
    if (status == CHL_OK)
        status = chl_job_execute(&chl_run_job, options, observer, summary, error);
    chl_options_destroy(options);
    chl_file_close(&file.descriptor);
    return status;
}

double chl_number_at(const json_t *object, const char *path) {
    for (size_t length; object && *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        object = json_is_array(object) ? json_array_get(object, strtoul(path, NULL, 10))
                                       : json_object_getn(object, path, length);
    }
    return json_is_number(object) ? json_number_value(object) : NAN;
}

int chl_bench_stopping(void *report) {
    return chl_stopping(report);
}

static chl_status bench_bus(const chl_bench_config *config, chl_report *report, json_t *part,
                            chl_error *error) {
    static const char text[] = "unpaced: true\n"
                               "stages:\n"
                               "  generate: {rows: 256, columns: 8192, buffers: 6}\n"
                               "  scale: {factor: 2}\n"
                               "  discard:\n";
    char overrides[64];
    double bus_bytes_per_s;
    CHL_TRY(chl_bench_bus_both_ways(config, 16 * CHL_MIB, &bus_bytes_per_s, error));
    snprintf(overrides, sizeof overrides, "frames=%.0f",
             ceil(config->duration_s / 5 * bus_bytes_per_s / (16.0 * CHL_MIB)));
    json_t *summary;
    CHL_TRY(chl_bench_pipeline(config, text, overrides,
                               &(chl_observer){.user = report, .stopping = chl_bench_stopping},
                               &summary, error));
    const double rate = chl_number_at(summary, "bytes_per_s");
    json_object_update_new(part, json_pack("{s:f, s:f, s:f, s:o}", "bytes_per_s", rate,
                                           "bus_bytes_per_s", bus_bytes_per_s, "fraction",
                                           rate / bus_bytes_per_s, "run", summary));
    return CHL_OK;
}

bool chl_bench_find_cores(int count, int spare, int *cores) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < count + spare)
        return false;
    for (int core = CPU_SETSIZE - 1, found = 0; found < count; core--)
        if (CPU_ISSET(core, &allowed))
            cores[found++] = core;
    return true;
}

/* A hand-off runs from the end of one stage's work to the start of the next's. */
static chl_status bench_hand_off(const chl_bench_config *config, chl_report *report, json_t *part,
                                 chl_error *error) {
    static const char text[] = "groups: {a: {}, b: {}}\n"
                               "stages:\n"
                               "  generate: {rows: 1, period_s: 1e-4}\n"
                               "  from_source: {type: delay, group: a}\n"
                               "  same_core: {type: delay, group: a}\n"
                               "  other_core: {type: delay, group: b}\n"
                               "  discard: {group: b}\n";
    char overrides[256] = "";
    int cores[2];
    const bool own_cores = chl_bench_find_cores(2, 1, cores);
    chl_text_append(overrides, sizeof overrides, "frames=%.0f", ceil(config->duration_s / 3 * 1e4));
    for (int i = 0; i < 2 && own_cores; i++)
        chl_text_append(overrides, sizeof overrides, "\ngroups.%c.cores=%d\ngroups.%c.spin=true",
                        'a' + i, cores[i], 'a' + i);
    json_t *summary;
    CHL_TRY(chl_bench_pipeline(config, text, overrides,
                               &(chl_observer){.user = report, .stopping = chl_bench_stopping},
                               &summary, error));
    static const char *const kinds[] = {"from_source", "same_core", "other_core"};
    for (size_t i = 0; i < CHL_COUNT(kinds); i++)
        json_object_set(
            part, kinds[i],
            json_object_get(json_object_get(json_object_get(summary, "stages"), kinds[i]),
                            "wait_s"));
    json_object_update_new(part, json_pack("{s:b, s:o}", "own_cores", own_cores, "run", summary));
    return CHL_OK;
}

typedef struct watch {
    chl_report *report;
    double early_bytes, late_bytes;
} watch;

static double resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    const char *resident = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    if (file)
        fclose(file);
    return resident ? (double)strtoll(resident, NULL, 10) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

static void sample_memory(void *user, double fraction) {
    watch *self = user;
    self->late_bytes = resident_bytes();
    if (fraction <= 0.105)
        self->early_bytes = self->late_bytes;
}

static int watch_stopping(void *user) {
    return chl_stopping(((watch *)user)->report);
}

static chl_status bench_memory(const chl_bench_config *config, chl_report *report, json_t *part,
                               chl_error *error) {
    static const char text[] = "unpaced: true\n"
                               "threads: 2\n"
                               "stages:\n"
                               "  generate: {rows: 1}\n"
                               "  scale:\n"
                               "  add: {device: cpu}\n"
                               "  delay:\n"
                               "  discard:\n"
                               "  digest:\n"
                               "links:\n"
                               "  - generate -> scale -> add -> digest\n"
                               "  - {from: add, to: add.b, policy: feedback}\n"
                               "  - {from: generate, to: delay, policy: drop}\n"
                               "  - delay -> discard\n";
    char overrides[96];
    snprintf(overrides, sizeof overrides, "frames=%.0f\ntrace=/dev/null",
             ceil(config->duration_s / 15 * 1e6));
    watch self = {report, NAN, NAN};
    json_t *summary;
    CHL_TRY(chl_bench_pipeline(
        config, text, overrides,
        &(chl_observer){.progress = sample_memory, .user = &self, .stopping = watch_stopping},
        &summary, error));
    json_object_update_new(part, json_pack("{s:O, s:o, s:o, s:o}", "frames",
                                           json_object_get(summary, "frames"), "early_bytes",
                                           chl_json_real(self.early_bytes), "late_bytes",
                                           chl_json_real(self.late_bytes), "run", summary));
    return CHL_OK;
}

chl_status chl_bench_stream(const chl_bench_config *config, chl_report *report, json_t *result,
                            chl_error *error) {
    /* In the order of CHL_STREAM_PARTS, after "all". */
    static const struct {
        const char *name;
        chl_status (*run)(const chl_bench_config *, chl_report *, json_t *, chl_error *);
    } parts[] = {{"ingest", chl_bench_ingest},
                 {"disk", chl_bench_disk},
                 {"bus", bench_bus},
                 {"hand_off", bench_hand_off},
                 {"memory", bench_memory}};
    for (size_t i = 0; i < CHL_COUNT(parts) && !chl_stopping(report); i++) {
        const bool possible = parts[i].run != bench_bus || config->device.gpu;
        if (config->part == (int)i + 1 && !possible)
            return chl_fail(error, CHL_INVALID, "--part bus needs a GPU");
        if ((config->part && config->part != (int)i + 1) || !possible)
            continue;
        json_t *part = json_object();
        json_object_set_new(result, parts[i].name, part);
        const chl_status status = parts[i].run(config, report, part, error);
        if (status != CHL_OK)
            chl_error_prefix(error, "%s", parts[i].name);
        CHL_TRY(status);
    }
    return CHL_OK;
}
