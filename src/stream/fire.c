/* The work of one firing, which is done without the executor's lock. */
#include "stream/port.h"
#include "stream/runtime.h"

static chl_status prepare(chl_actor *actor, const chl_frame *in, const chl_firing *firing,
                          chl_error *error) {
    const chl_step *step = actor->step;
    if (step->kind != CHL_STEP_SOURCE) {
        for (int port = 0; port < step->output_count; port++)
            actor->outputs[port] = chl_ring_frame(
                &actor->rings[port], actor->next ? actor->rings[port].slots : firing->out[port]);
        actor->virtual_s = in->due_s;
        actor->arrived_s = in->arrived_s;
    }
    CHL_TRY(chl_instance_prepare(&actor->instance, step->input_count ? in : NULL,
                                 step->output_count ? actor->outputs : NULL, firing->set, error));
    if (actor->gpu_sets)
        actor->gpu_sets[firing->set].rows = chl_rows_of(step->output_count ? actor->outputs : in);
    for (int port = 0; port < step->output_count && !actor->next; port++)
        firing->out[port]->frame = actor->outputs[port];
    return CHL_OK;
}

chl_status chl_fire_steps(chl_actor *actor, chl_firing *firing, chl_error *error) {
    const chl_step *step = actor->step;
    CHL_TRY(prepare(actor, firing->inputs, firing, error));
    for (chl_actor *at = actor; at->next; at = at->next)
        CHL_TRY(prepare(at->next, at->outputs, firing, error));
    if (step->stage.on_gpu)
        return chl_gpu_run_enqueue(actor, firing, error);
    return chl_instance_execute(&actor->instance, step->input_count ? firing->inputs : NULL,
                                step->output_count ? actor->outputs : NULL, firing->set, NULL,
                                error);
}

/* A frame made from several is as late, and as damaged, as the worst of them. */
static void merge_headers(const chl_actor *actor, chl_firing *firing) {
    for (int port = 1; port < actor->step->input_count; port++) {
        const chl_frame *other = &firing->inputs[port];
        if (!chl_policy_drives(actor->in[port]->link->edge.policy))
            continue;
        firing->inputs->arrived_s = chl_larger(firing->inputs->arrived_s, other->arrived_s);
        firing->inputs->due_s = chl_larger(firing->inputs->due_s, other->due_s);
        firing->inputs->gap |= other->gap;
    }
}

static void show_progress(chl_actor *actor, const chl_frame *in) {
    chl_executor *executor = actor->executor;
    const chl_edge *edge = &actor->in[0]->link->edge;
    const int64_t frames = executor->schedule->steps[edge->from].frames;
    if (frames == CHL_ENDLESS || actor != &executor->actors[executor->schedule->step_count - 1])
        return;
    const double fraction = fmin((double)(in->sequence + 1) / (double)frames, 1);
    if ((int)(100 * fraction) == actor->percent)
        return;
    actor->percent = (int)(100 * fraction);
    pthread_mutex_lock(&executor->report_lock);
    chl_progress(executor->report, fraction);
    pthread_mutex_unlock(&executor->report_lock);
}

static chl_status fire_reframer(chl_actor *actor, chl_firing *firing, chl_error *error) {
    CHL_TRY(chl_reframe(&actor->reframer, &actor->instance, firing->in[0] ? firing->inputs : NULL,
                        &firing->out[0]->frame, &firing->used, &firing->made, error));
    return actor->gpu_sets ? chl_gpu_run_end(actor, firing, error) : CHL_OK;
}

void chl_warn_of_dropping(const chl_actor *actor, const chl_queue *queue) {
    chl_executor_warn(actor->executor, "%s is too slow for %s, and frames are being dropped",
                      queue->to->step->name, actor->last->step->name);
}

static chl_status fire(chl_actor *actor, chl_firing *firing, chl_error *error) {
    const chl_step *step = actor->step;
    if (firing->dropping)
        chl_warn_of_dropping(actor, firing->dropping);
    chl_status status = step->stage.on_gpu ? chl_gpu_run_begin(actor, firing, error) : CHL_OK;
    if (status == CHL_OK && step->kind == CHL_STEP_SOURCE)
        return chl_source_fire(actor, firing, error);
    merge_headers(actor, firing);
    if (status == CHL_OK)
        status = step->kind == CHL_STEP_REFRAME ? fire_reframer(actor, firing, error)
                                                : chl_fire_steps(actor, firing, error);
    firing->made_s = chl_now_s();
    if (status != CHL_OK)
        chl_gpu_run_claim(actor, -1);
    if (status == CHL_OK && step->kind == CHL_STEP_SINK)
        show_progress(actor, firing->inputs);
    return status;
}

chl_status chl_fire(chl_actor *actor, chl_firing *firing, chl_error *error) {
    if (!actor->executor->settings.probe)
        return fire(actor, firing, error);
    const chl_probe_mark mark = chl_probe_begin(actor);
    CHL_TRY(fire(actor, firing, error));
    chl_probe_end(actor, firing, mark);
    return CHL_OK;
}
