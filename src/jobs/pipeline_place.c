#include "jobs/pipeline_place.h"

#include "cluster/ranks.h"
#include "core/numeric.h"
#include "core/text.h"
#include "jobs/pipeline_ranks.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* An imagined machine has one GPU, whichever number it is asked for by. No `gpu` stands behind it.
 */
static chl_status imagine_gpu(chl_pipeline *self, const char *name, bool *found, chl_error *error) {
    const bool automatic = !strcasecmp(name, "auto");
    const size_t digits = strncasecmp(name, "cuda:", 5) ? 0 : strspn(name + 5, "0123456789");
    if (!automatic && strcasecmp(name, "cuda") != 0 && !(digits && !name[5 + digits]))
        return chl_fail(error, CHL_INVALID, "--device %.80s: expected auto, cpu, cuda or cuda:N",
                        name);
    if (!(*found = self->machine.sms > 0))
        return automatic ? CHL_OK
                         : chl_fail(error, CHL_INVALID,
                                    "--device %s: the machine that was profiled has no GPU", name);
    snprintf(self->device.label, sizeof self->device.label, "cuda:%.4s", digits ? name + 5 : "0");
    snprintf(self->device.description, sizeof self->device.description, "a GPU of %d SMs",
             self->machine.sms);
    return CHL_OK;
}

/* Opens the device `name` with the `threads` of `options`, which may be NULL. */
static chl_status open_named(const chl_options *options, const char *name, chl_device *device,
                             chl_error *error) {
    chl_options *own;
    CHL_TRY(chl_options_create(&own, error));
    chl_status status = chl_options_merge(own, options, error);
    if (status == CHL_OK)
        status = chl_options_set(own, "device", name, error);
    if (status == CHL_OK)
        status = chl_device_open(own, device, error);
    chl_options_destroy(own);
    return status;
}

static chl_status imagine_device(chl_pipeline *self, const char *name, chl_error *error) {
    const chl_setting *threads = chl_options_find(self->options, "threads");
    double count = 0;
    if (!threads || !chl_text_to_real(threads->value, &count) || !count)
        self->device.threads = (int)chl_max(self->machine.cores, 1);
    snprintf(self->device.description, sizeof self->device.description, "%d threads",
             self->device.threads);
    bool found;
    return strcasecmp(name, "cpu") != 0 && strcasecmp(name, "auto") != 0
               ? imagine_gpu(self, name, &found, error)
               : CHL_OK;
}

chl_status chl_pipeline_open_device(chl_pipeline *self, chl_error *error) {
    CHL_TRY(chl_options_set_default(self->options, "device", "auto", error));
    const char *name = chl_options_find(self->options, "device")->value;
    /* Loading CUDA takes a while, so auto waits for a stage that can use it. So does a rank, which
     * may have no GPU and need none. */
    const bool waits = !strcasecmp(name, "auto") ||
                       (chl_pipeline_is_spread(self) && !strncasecmp(name, "cuda", 4));
    if (!self->imagined && !waits)
        return chl_device_open(self->options, &self->device, error);
    CHL_TRY(open_named(self->options, "cpu", &self->device, error));
    return self->imagined ? imagine_device(self, name, error) : CHL_OK;
}

static chl_status open_gpu(chl_pipeline *self, const char *name, chl_device *device,
                           chl_error *error) {
    CHL_TRY(open_named(NULL, name, device, error));
    device->threads = self->device.threads;
    if (device->gpu && self->device.gpu && device->index != self->device.index)
        return chl_fail(error, CHL_INVALID, "a pipeline uses one GPU, and this one has %s already",
                        self->device.label);
    if (device->gpu)
        self->device = *device;
    return CHL_OK;
}

/* The pipeline's device is for the stages that can use it; a stage's own is a demand. */
static chl_status place_here(chl_pipeline *self, const char *own, chl_stage *stage,
                             chl_error *error) {
    const char *name = own ? own : chl_options_find(self->options, "device")->value;
    const bool automatic = !strcasecmp(name, "auto");
    if (!strcasecmp(name, "cpu") || (!stage->op->cuda && (automatic || !own)))
        return CHL_OK;
    if (!stage->op->cuda && !strncasecmp(name, "cuda", 4))
        return chl_fail(error, CHL_INVALID, "a %s stage cannot run on a GPU", stage->op->name);
    if (self->imagined)
        return imagine_gpu(self, name, &stage->on_gpu, error);
    chl_device device = self->device;
    const bool any = automatic || !strcasecmp(name, "cuda");
    if (!(any && device.gpu) && !(automatic && self->sought_gpu))
        CHL_TRY(open_gpu(self, name, &device, error));
    self->sought_gpu = true;
    stage->on_gpu = device.gpu;
    /* A back end may need a module of its own, which can be missing. */
    const chl_backend *backend;
    chl_error reason;
    if (stage->on_gpu && automatic && stage->op->cuda(&backend, &reason) != CHL_OK) {
        chl_warn(self->report, "%s runs on the CPU: %s", stage->name, reason.message);
        stage->on_gpu = false;
    }
    return CHL_OK;
}

/* Only a stage's own rank can tell whether it has a GPU. */
chl_status chl_pipeline_place(chl_pipeline *self, const char *own, chl_stage *stage,
                              chl_error *error) {
    const bool here = chl_pipeline_runs_here(self, stage);
    const int first = chl_nth_rank(stage->ranks, 0);
    if (here)
        CHL_TRY(place_here(self, own, stage, error));
    bool theirs = stage->on_gpu;
    if (chl_pipeline_is_spread(self) && first < chl_ranks_now().count)
        CHL_TRY(chl_ranks_broadcast(first, &theirs, sizeof theirs, error));
    stage->on_gpu = here ? stage->on_gpu : theirs;
    return CHL_OK;
}

chl_status chl_pipeline_size_main_group(chl_pipeline *self, chl_error *error) {
    int owned = CPU_COUNT(&self->graph.others_cores);
    for (int i = 0; i < self->graph.group_count; i++)
        owned += CPU_COUNT(&self->groups[i].cores);
    if (self->imagined && owned > self->machine.cores)
        return chl_fail(error, CHL_INVALID,
                        "the groups own %d cores, and the machine that was profiled has %d", owned,
                        self->machine.cores);
    if (chl_options_find(self->options, "threads"))
        owned = 0;
    self->sized_main |= !self->groups->workers;
    if (!self->groups->workers)
        self->groups->workers = (int)chl_max(self->device.threads - owned, 1);
    return CHL_OK;
}
