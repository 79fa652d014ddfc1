/* What a measurement is of: all that a step's cost depends on, and nothing else. */
#include "core/memory.h"
#include "core/text.h"
#include "jobs/profile_state.h"
#include "jobs/timing_model.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Digests are 64-bit FNV-1a, of text, so that they are the same on any machine. */
#define EMPTY UINT64_C(0xcbf29ce484222325)
#define PRIME UINT64_C(0x100000001b3)

static uint64_t with_text(uint64_t digest, const char *text) {
    do
        digest = (digest ^ (uint64_t)tolower((unsigned char)*text)) * PRIME;
    while (*text++);
    return digest;
}

/* Its leading 30 bits, since the last may differ between machines. */
static uint64_t with_number(uint64_t digest, double value) {
    char text[48];
    int exponent = 0;
    const double mantissa = isfinite(value) ? frexp(value, &exponent) : 0;
    snprintf(text, sizeof text, "%lld %d", llround(ldexp(mantissa, 30)), exponent);
    return with_text(digest, text);
}

static void write_digest(uint64_t digest, char text[static CHL_DIGEST_TEXT]) {
    snprintf(text, CHL_DIGEST_TEXT, "%016" PRIx64, digest);
}

/* A file may move with its pipeline, and of an output only the format matters. */
static uint64_t digest_value(const chl_option *option, const char *value) {
    const uint64_t named = with_text(EMPTY, option->name);
    double number;
    if (option->kind != CHL_OPTION_PATH)
        return chl_text_to_real(value, &number) ? with_number(named, number)
                                                : with_text(named, value);
    const char *slash = strrchr(value, '/'), *name = slash ? slash + 1 : value;
    const char *dot = strrchr(name, '.');
    return with_text(named, dot && !strcmp(option->name, "output") ? dot : name);
}

/* These say when frames come, from where and for how long, and not what each costs. */
static bool is_idle_option(const chl_step *step, const char *name) {
    return step->kind == CHL_STEP_SOURCE &&
           (!strcmp(name, "period_s") || !strcmp(name, "frames") || !strcmp(name, "repeat") ||
            (step->layout.live && !strcmp(name, "input")));
}

/* A sum, so that their order does not matter; nor does spelling out a default. */
static uint64_t digest_options(const chl_member *member, const chl_step *step) {
    uint64_t sum = member->type.checksum ? member->type.checksum(member->config) : 0;
    for (const chl_setting *at = member->options->first; at; at = at->next) {
        const chl_option *option = chl_tables_find(member->type.tables, at->name);
        if (!option || !*at->value || is_idle_option(step, option->name))
            continue;
        const uint64_t digest = digest_value(option, at->value);
        if (!option->fallback || digest != digest_value(option, option->fallback))
            sum += digest;
    }
    return sum;
}

static uint64_t with_shape(uint64_t digest, const chl_port *port) {
    for (const chl_array *field = port->fields; field < port->fields + CHL_FIELDS; field++) {
        if (!field->type)
            continue;
        char text[128];
        snprintf(text, sizeof text, "%d %d %d %" PRId64 " %" PRId64 " %" PRId64, port->content,
                 (int)(field - port->fields), field->type, field->rows, field->channels,
                 field->columns);
        digest = with_text(digest, text);
    }
    return digest;
}

/* A plan's own estimate of its work follows what shapes do not show, such as a scene's targets. */
static uint64_t digest_work(const chl_pipeline *pipeline, const chl_step *step) {
    const chl_schedule *schedule = &pipeline->schedule;
    const chl_member *member = chl_member_of(pipeline, step);
    uint64_t digest = with_text(EMPTY, step->stage.op ? step->stage.op->name : "");
    digest = (digest ^ (member ? digest_options(member, step) : 0)) * PRIME;
    for (int port = 0; port < step->input_count; port++)
        digest = with_shape(digest, chl_link_port(schedule, &schedule->links[step->inputs[port]]));
    for (int port = 0; port < step->output_count; port++)
        digest = with_shape(digest, &step->layout.out[port]);
    return with_number(digest, step->layout.operations);
}

/* The first step of a run pays for enqueuing all of it. On a GPU that is shared out, work may go in
 * pieces. */
static uint64_t digest_run(const chl_pipeline *pipeline, const chl_step *step, bool shared_out) {
    uint64_t digest = with_number(with_number(EMPTY, step->follows), step->slices);
    for (const chl_step *at = step; !step->follows && at->next;) {
        at = &pipeline->schedule.steps[at->next];
        digest = with_text(digest, at->stage.op->name);
    }
    return with_number(with_number(digest, step->replayed), shared_out);
}

/* Replicas share a measurement, which is also that of the stage in one process. */
static void leave_out_rank(const char *name, char bare[static CHL_SYSTEM_NAME]) {
    const int before = (int)strcspn(name, "@");
    snprintf(bare, CHL_SYSTEM_NAME, "%.*s%s", before, name,
             name + before + strspn(name + before, "@0123456789"));
}

static void make_key(const chl_pipeline *pipeline, const chl_step *step, int owned_sms,
                     bool shared_out, chl_step_key *key) {
    const chl_group *group = &pipeline->schedule.groups[step->stage.group];
    leave_out_rank(step->name, key->step);
    write_digest(digest_work(pipeline, step), key->digest);
    key->on_gpu = step->stage.on_gpu;
    key->batch = (int)pipeline->schedule.batch;
    if (!key->on_gpu) {
        key->workers = group->workers;
        return;
    }
    write_digest(digest_run(pipeline, step, shared_out), key->run);
    if (step->kind == CHL_STEP_UPLOAD || step->kind == CHL_STEP_DOWNLOAD)
        return;
    key->sms = group->sms;
    key->sms_taken = group->sms ? 0 : owned_sms;
}

static uint64_t with_numbers(uint64_t digest, const double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        digest = with_number(digest, values[i]);
    return digest;
}

static uint64_t with_placement(uint64_t digest, const chl_schedule *schedule) {
    for (const chl_group *at = schedule->groups; at < schedule->groups + schedule->group_count;
         at++) {
        const double values[] = {at->workers, at->realtime_priority, at->spin, at->sms,
                                 at->gpu_priority};
        digest = with_numbers(digest, values, CHL_COUNT(values));
        for (int core = 0; core < CPU_SETSIZE; core++)
            digest = CPU_ISSET(core, &at->cores) ? with_number(digest, core) : digest;
    }
    for (int i = 0; i < schedule->link_count; i++) {
        const chl_edge *edge = &schedule->links[i].edge;
        const double values[] = {edge->from, edge->to, edge->policy, edge->depth, edge->exact};
        digest = with_numbers(digest, values, CHL_COUNT(values));
    }
    return digest;
}

static void digest_outline(const chl_ensemble *ensemble, chl_outline *outline) {
    uint64_t digest = EMPTY;
    for (int i = 0; i < ensemble->count; i++)
        digest = with_placement(digest, &ensemble->pipelines[i]->schedule);
    for (int i = 0; i < outline->system.step_count; i++) {
        const chl_system_step *step = &outline->system.steps[i];
        const double values[] = {step->group, step->on_gpu, step->rank, step->timed,
                                 step->period_s * chl_system_step_every(step)};
        digest =
            with_numbers(with_text(digest, outline->keys[i].digest), values, CHL_COUNT(values));
    }
    write_digest(digest, outline->digest);
}

chl_status chl_outline_create(const chl_ensemble *ensemble, chl_outline **outline,
                              chl_error *error) {
    chl_outline *self = *outline = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    CHL_TRY(chl_system_outline(ensemble, &self->system, error));
    int owned_sms = 0;
    bool shared_out = false;
    for (int i = 0; i < self->system.group_count; i++) {
        owned_sms += self->system.groups[i].repeats ? 0 : self->system.groups[i].sms;
        shared_out |= self->system.groups[i].sms || self->system.groups[i].gpu_priority;
    }
    chl_step_key *key = self->keys;
    for (int i = 0; i < ensemble->count; i++) {
        const chl_pipeline *pipeline = ensemble->pipelines[i];
        for (int step = 0; step < pipeline->schedule.step_count; step++, key++) {
            snprintf(key->pipeline, sizeof key->pipeline, "%s", ensemble->names[i].text);
            make_key(pipeline, &pipeline->schedule.steps[step], owned_sms, shared_out, key);
        }
    }
    digest_outline(ensemble, self);
    return CHL_OK;
}

const chl_member *chl_member_of(const chl_pipeline *pipeline, const chl_step *step) {
    for (int i = 0; step->stage.op && i < pipeline->graph.stage_count; i++)
        if (chl_step_is_named(pipeline->members[i].name.text, step->name))
            return &pipeline->members[i];
    return NULL;
}

bool chl_step_is_named(const char *name, const char *other) {
    char bare[2][CHL_SYSTEM_NAME];
    leave_out_rank(name, bare[0]);
    leave_out_rank(other, bare[1]);
    return !strcmp(bare[0], bare[1]);
}

int chl_step_named(const chl_schedule *schedule, const char *name) {
    for (int i = 0; i < schedule->step_count; i++)
        if (chl_step_is_named(schedule->steps[i].name, name))
            return i;
    return -1;
}
