/* The keys of a profile's file, for profile_file.c alone. One table for each struct gives its keys,
 * and the values that they may have. */
#ifndef CHL_JOBS_PROFILE_LAYOUT_H
#define CHL_JOBS_PROFILE_LAYOUT_H

#include "jobs/profile_state.h"

#define MAX_S 1e15

enum { MAX_COUNT = 1 << 24, MAX_RANK = 1 << 22, MAX_CAVEATS = 4096 };

enum { WITH_RANKS = 2, WITH_ENERGY = 3, WITH_MONITORS = 4 }; /* versions */

typedef enum kind { WHOLE, REAL, FLAG, TEXT, CHOICE } kind;

/* A table ends with {0}. */
typedef struct field {
    const char *name;
    kind kind;
    size_t offset;
    double min, max; /* a text's `max` is its size */
    const char *choices;
    int since;     /* the first version that has it, or 0 for all */
    bool optional; /* a file may leave it out, for 0 */
} field;

/* Those of OWNER, which is defined for each table. */
#define AT(name, path, kind, ...)                                                                  \
    { #name, kind, offsetof(OWNER, path), __VA_ARGS__ }
#define WHOLE_IN(name, low, high) AT(name, name, WHOLE, .min = (low), .max = (high))
#define SECONDS_AT(name, path) AT(name, path, REAL, .max = MAX_S)
#define SECONDS(name) SECONDS_AT(name, name)
#define BOOLEAN(name) AT(name, name, FLAG, .max = 1)
#define STRING(name) AT(name, name, TEXT, .max = sizeof((OWNER *)0)->name)

#define OF_RANKS(name, kind, high) AT(name, name, kind, .max = (high), .since = WITH_RANKS)
#define OF_MONITORS(name, kind, high) AT(name, name, kind, .max = (high), .since = WITH_MONITORS)
#define OF_ENERGY(name, path) AT(name, path, REAL, .max = MAX_S, .since = WITH_ENERGY)

#define OWNER chl_machine
static const field machine_fields[] = {
    WHOLE_IN(cores, 1, MAX_COUNT),
    WHOLE_IN(sms, 0, MAX_COUNT),
    WHOLE_IN(sm_step, 0, MAX_COUNT),
    BOOLEAN(realtime),
    SECONDS(handoff_s),
    SECONDS(spin_s),
    SECONDS(wake_s),
    SECONDS(timer_s),
    SECONDS(dispatch_s),
    SECONDS(notice_s),
    SECONDS(poll_s),
    SECONDS(slice_s),
    SECONDS(stall_s),
    OF_RANKS(link_latency_s, REAL, MAX_S),
    OF_RANKS(link_bytes_per_s, REAL, MAX_S),
    OF_RANKS(link_measured, FLAG, 1),
    OF_RANKS(ranks_bound, FLAG, 1),
    {0},
};
#undef OWNER

#define OWNER chl_profile
static const field profile_fields[] = {
    STRING(cpu),
    STRING(gpu),
    WHOLE_IN(frames, 0, INT32_MAX),
    WHOLE_IN(rounds, 0, MAX_COUNT),
    AT(outline, outline.digest, TEXT, .max = CHL_DIGEST_TEXT),
    STRING(observed),
    OF_ENERGY(core_w, core_w),
    {0},
};
#undef OWNER

#define OWNER chl_system_pipeline
static const field pipeline_fields[] = {STRING(name), {0}};
#undef OWNER

#define OWNER chl_system_group
static const field group_fields[] = {
    STRING(name),
    WHOLE_IN(pipeline, 0, CHL_SYSTEM_MAX_PIPELINES - 1),
    WHOLE_IN(workers, 1, MAX_COUNT),
    BOOLEAN(pinned),
    BOOLEAN(spin),
    BOOLEAN(realtime),
    WHOLE_IN(sms, 0, MAX_COUNT),
    WHOLE_IN(gpu_priority, -MAX_RANK, MAX_RANK),
    OF_RANKS(process, WHOLE, CHL_MAX_RANKS - 1),
    OF_RANKS(repeats, FLAG, 1),
    OF_RANKS(courier, FLAG, 1),
    {0},
};
#undef OWNER

#define OWNER chl_system_step
static const field step_fields[] = {
    STRING(name),
    WHOLE_IN(group, 0, CHL_SYSTEM_MAX_GROUPS - 1),
    AT(role, role, CHOICE, .choices = CHL_ROLES),
    BOOLEAN(on_gpu),
    BOOLEAN(own_thread),
    BOOLEAN(live),
    BOOLEAN(follows),
    BOOLEAN(timed),
    WHOLE_IN(rank, -MAX_RANK, MAX_RANK),
    WHOLE_IN(in_flight, 0, CHL_MAX_IN_FLIGHT),
    WHOLE_IN(batch, 0, CHL_MAX_BATCH),
    WHOLE_IN(criticality, 0, CHL_MAX_CRITICALITY),
    SECONDS(period_s),
    SECONDS(jitter_s),
    SECONDS(deadline_s),
    SECONDS(budget_s),
    SECONDS(stated_s),
    OF_RANKS(replicas, WHOLE, CHL_MAX_RANKS),
    OF_RANKS(bytes, REAL, MAX_S),
    OF_MONITORS(every, WHOLE, CHL_MAX_EVERY),
    OF_MONITORS(checks, WHOLE, MAX_COUNT),
    OF_MONITORS(lag_s, REAL, MAX_S),
    AT(max_age_s, max_age_s, REAL, .max = MAX_S, .since = WITH_MONITORS, .optional = true),
    {0},
};
#undef OWNER

#define OWNER chl_system_link
static const field link_fields[] = {
    WHOLE_IN(from, 0, CHL_SYSTEM_MAX_STEPS - 1),
    WHOLE_IN(to, 0, CHL_SYSTEM_MAX_STEPS - 1),
    AT(coupling, coupling, CHOICE, .choices = CHL_COUPLINGS),
    WHOLE_IN(depth, 1, MAX_COUNT),
    {0},
};
#undef OWNER

#define OWNER chl_step_key
static const field key_fields[] = {
    STRING(pipeline),
    STRING(step),
    STRING(digest),
    STRING(run),
    BOOLEAN(on_gpu),
    WHOLE_IN(batch, 1, CHL_MAX_BATCH),
    WHOLE_IN(workers, 0, MAX_COUNT),
    WHOLE_IN(sms, 0, MAX_COUNT),
    WHOLE_IN(sms_taken, 0, MAX_COUNT),
    {0},
};
#undef OWNER

#define OWNER chl_measured
static const field measured_fields[] = {
    SECONDS_AT(host_s, cost.host_s),
    SECONDS_AT(serial_s, cost.serial_s),
    SECONDS_AT(gpu_s, cost.gpu_s),
    SECONDS_AT(piece_s, cost.piece_s),
    AT(pieces, cost.pieces, WHOLE, .max = MAX_COUNT),
    SECONDS(usual_s),
    SECONDS(usual_cpu_s),
    SECONDS(usual_gpu_s),
    AT(slowdown, slowdown, REAL, .max = CHL_MAX_SLOWDOWN),
    OF_ENERGY(mean_s, mean.host_s),
    OF_ENERGY(mean_cpu_s, mean.cpu_s),
    OF_ENERGY(mean_gpu_s, mean.gpu_s),
    {0},
};
#undef OWNER

/* One of the outline's arrays. */
typedef struct list {
    const char *name;
    const field *fields;
    size_t offset, item_bytes, count_offset;
    int most;
} list;

#define LIST(name, path, count, fields, most)                                                      \
    {                                                                                              \
#name, fields, offsetof(chl_outline, path), sizeof *((chl_outline *)0)->path,              \
            offsetof(chl_outline, system.count), most                                              \
    }

static const list lists[] = {
    LIST(pipelines, system.pipelines, pipeline_count, pipeline_fields, CHL_SYSTEM_MAX_PIPELINES),
    LIST(groups, system.groups, group_count, group_fields, CHL_SYSTEM_MAX_GROUPS),
    LIST(steps, system.steps, step_count, step_fields, CHL_SYSTEM_MAX_STEPS),
    LIST(keys, keys, step_count, key_fields, CHL_SYSTEM_MAX_STEPS),
    LIST(links, system.links, link_count, link_fields, CHL_SYSTEM_MAX_LINKS),
};

#endif
