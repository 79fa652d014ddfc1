#include "stream/schedule.h"

#include "core/memory.h"
#include "core/numeric.h"

/* Each field starts on a boundary that suits any device. */
enum { FIELD_ALIGNMENT = 256 };

/* A transfer of this size takes tens of times its latency. */
#define SLICE_BYTES (8 * CHL_MIB)

static chl_status check_stage(const chl_stage *stage, chl_step_kind kind, chl_error *error) {
    const chl_operator *op = stage->op;
    if (op->size != sizeof *op || op->abi != CHL_OPERATOR_ABI)
        return chl_fail(error, CHL_INVALID, "an operator has interface version %d; expected %d",
                        op->abi, CHL_OPERATOR_ABI);
    if (kind != CHL_STEP_SOURCE && (kind == CHL_STEP_COMPUTE) != (op->prepare != NULL))
        return chl_fail(error, CHL_INVALID,
                        "%s is out of place: a pipeline runs from one source to one sink",
                        op->name);
    if (stage->on_gpu && (!op->cuda || !op->prepare))
        return chl_fail(error, CHL_INVALID, "%s cannot run on a GPU", op->name);
    return CHL_OK;
}

/* The consumer's region decides how many rows the frames before it must hold. */
static chl_status take_region(chl_schedule *schedule, const chl_step *consumer, chl_error *error) {
    const chl_region region = consumer->layout.region;
    for (const chl_step *step = schedule->steps; step < consumer; step++)
        if (step->op && step->op->prepare)
            return chl_fail(error, CHL_INVALID,
                            "%s overlaps its frames, so it must follow a reader", consumer->name);
    schedule->region = region;
    schedule->frames = chl_ceil_div(consumer->layout.out->length, region.hop);
    for (chl_step *step = schedule->steps; step < consumer; step++) {
        chl_port *port = step->layout.out;
        for (int field = 0; field < CHL_FIELDS; field++)
            if (port->fields[field].type)
                port->fields[field].rows =
                    chl_min(region.before + region.hop + region.after, port->length);
    }
    return CHL_OK;
}

static chl_status add_stage(chl_schedule *schedule, const chl_stage *stage, chl_step_kind kind,
                            chl_error *error) {
    CHL_TRY(check_stage(stage, kind, error));
    chl_step *step = &schedule->steps[schedule->step_count];
    if (kind != CHL_STEP_SOURCE && stage->on_gpu != step[-1].on_gpu) {
        *step = (chl_step){.kind = CHL_STEP_TRANSFER,
                           .name = stage->on_gpu ? "upload" : "download",
                           .layout = {.out = {step[-1].layout.out[0]}},
                           .on_gpu = true};
        step = &schedule->steps[++schedule->step_count];
    }
    schedule->step_count++;
    *step = (chl_step){.kind = kind,
                       .name = stage->op->name,
                       .op = stage->op,
                       .plan = chl_alloc(1, stage->op->plan_bytes, error),
                       .on_gpu = stage->on_gpu};
    if (!step->plan)
        return CHL_FAILED;
    const chl_port *in = kind == CHL_STEP_SOURCE ? NULL : step[-1].layout.out;
    CHL_TRY(stage->op->plan(stage->config, in, step->plan, &step->layout, error));
    if (kind == CHL_STEP_SOURCE) {
        schedule->region.hop = step->layout.out->fields[CHL_FIELD_SAMPLES].rows;
        schedule->frames = chl_ceil_div(step->layout.out->length, schedule->region.hop);
    }
    return step->layout.region.hop ? take_region(schedule, step, error) : CHL_OK;
}

static chl_link lay_out_link(const chl_step *producer, const chl_step *consumer, int slots) {
    const chl_layout *layout = &producer->layout;
    chl_link link = {.space = CHL_SPACE_HOST, .slots = slots};
    if (producer->on_gpu || consumer->on_gpu)
        link.space = producer->on_gpu && consumer->on_gpu ? CHL_SPACE_GPU : CHL_SPACE_PINNED;
    for (int field = 0; field < CHL_FIELDS; field++) {
        chl_array room = layout->out->fields[field];
        if (!room.type)
            continue;
        room.row_bytes = (int64_t)chl_array_used_row_bytes(&room);
        if (field == CHL_FIELD_SAMPLES) {
            room.rows = chl_max(room.rows, layout->work_rows);
            room.columns = chl_max(room.columns, layout->work_columns);
            room.row_bytes = (int64_t)chl_row_pitch(chl_array_used_row_bytes(&room));
        }
        link.fields[field] = layout->out->fields[field];
        link.fields[field].row_bytes = room.row_bytes;
        link.offsets[field] = link.slot_bytes;
        link.slot_bytes += chl_round_up((size_t)(room.rows * room.row_bytes), FIELD_ALIGNMENT);
    }
    return link;
}

chl_status chl_schedule_compile(const chl_stage *stages, int count, int slots,
                                chl_schedule *schedule, chl_error *error) {
    *schedule = (chl_schedule){0};
    if (count < 2 || count > CHL_MAX_STAGES || slots < 1 || slots > CHL_MAX_SLOTS)
        return chl_fail(error, CHL_INVALID,
                        "a pipeline has 2 to %d stages and 1 to %d slots a ring", CHL_MAX_STAGES,
                        CHL_MAX_SLOTS);
    for (int i = 0; i < count; i++) {
        const chl_step_kind inner = i + 1 < count ? CHL_STEP_COMPUTE : CHL_STEP_SINK;
        CHL_TRY(add_stage(schedule, &stages[i], i ? inner : CHL_STEP_SOURCE, error));
    }
    for (int i = 0; i < schedule->step_count; i++) {
        chl_step *step = &schedule->steps[i];
        if (step->kind != CHL_STEP_SINK)
            step->out = lay_out_link(step, step + 1, (int)chl_min(slots, schedule->frames));
        *(step->out.space == CHL_SPACE_GPU ? &schedule->gpu_bytes : &schedule->host_bytes) +=
            (size_t)step->out.slots * step->out.slot_bytes;
        *(step->on_gpu ? &schedule->gpu_bytes : &schedule->host_bytes) += step->layout.state_bytes;
        if (!step->on_gpu)
            schedule->scratch_bytes += step->layout.scratch_bytes;
    }
    chl_schedule_slice(schedule, SLICE_BYTES);
    return CHL_OK;
}

void chl_schedule_slice(chl_schedule *schedule, size_t bytes) {
    for (int i = 0; i + 1 < schedule->step_count; i++) {
        chl_step *step = &schedule->steps[i];
        if (!step->on_gpu || !step->layout.row_parameter_bytes || step[1].kind != CHL_STEP_TRANSFER)
            continue;
        const int64_t most = chl_min(CHL_MAX_SLICES, step->out.fields[CHL_FIELD_SAMPLES].rows);
        step->slices = step[1].slices =
            bytes ? (int)chl_clamp((int64_t)(step->out.slot_bytes / bytes), 1, most) : 1;
        step->out.sliced = step->slices > 1;
    }
}

const chl_step *chl_schedule_find(const chl_schedule *schedule, const chl_operator *op) {
    for (int i = 0; i < schedule->step_count; i++)
        if (schedule->steps[i].op == op)
            return &schedule->steps[i];
    return NULL;
}

void chl_schedule_destroy(chl_schedule *schedule) {
    for (int i = 0; i < schedule->step_count; i++)
        chl_free(schedule->steps[i].plan);
    schedule->step_count = 0;
}
