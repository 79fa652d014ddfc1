#include "jobs/infer_shelf.h"

#include "core/memory.h"
#include "io/file.h"
#include "nn/infer_items.h"
#include "split/checksum.h"

#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

typedef struct chl_shelved_network {
    chl_nn_shape input;
    char *output; /* "" for the first */
    int64_t items;
    chl_network network;
    struct chl_shelved_network *next;
} chl_shelved_network;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static chl_shelved_model *shelf;

static chl_status sum_file(const char *path, uint64_t *checksum, chl_error *error) {
    int file;
    int64_t size;
    CHL_TRY(chl_file_open(path, &file, &size, error));
    chl_status status = CHL_OK;
    char block[1 << 16];
    for (int64_t at = 0; at < size && status == CHL_OK; at += (int64_t)sizeof block) {
        const size_t bytes = (size_t)chl_min((int64_t)sizeof block, size - at);
        if ((status = chl_file_read_at(file, at, block, bytes, error)) == CHL_OK)
            *checksum = chl_checksum(block, bytes, *checksum);
    }
    chl_file_close(&file);
    return status;
}

static chl_status load(const char *path, chl_shelved_model *self, chl_error *error) {
    CHL_TRY(chl_nn_model_read(path, &self->model, error));
    for (int i = 0; i < self->model.constant_count; i++) {
        const chl_tensor *tensor = &self->model.constants[i];
        const size_t count = (size_t)chl_nn_shape_count(&tensor->shape);
        if (tensor->reals)
            self->checksum = chl_checksum(tensor->reals, count * sizeof(float), self->checksum);
    }
    const chl_status status = sum_file(path, &self->checksum, error);
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", path);
    return status;
}

static void free_network(chl_shelved_network *self) {
    chl_network_release(&self->network);
    chl_free(self->output);
    chl_free(self);
}

static void free_model(chl_shelved_model *self) {
    for (chl_shelved_network *at; (at = self->networks); free_network(at))
        self->networks = at->next;
    chl_nn_model_release(&self->model);
    chl_free(self);
}

static chl_status find_or_load(const char *path, chl_shelved_model **model, chl_error *error) {
    struct stat found;
    const bool exists = stat(path, &found) == 0;
    if (!exists)
        found = (struct stat){0};
    const uint64_t file[] = {found.st_dev, found.st_ino, (uint64_t)found.st_size,
                             (uint64_t)found.st_ctim.tv_sec, (uint64_t)found.st_ctim.tv_nsec};
    for (*model = exists ? shelf : NULL; *model; *model = (*model)->next)
        if (!memcmp((*model)->file, file, sizeof file))
            return CHL_OK;
    chl_shelved_model *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    const chl_status status = load(path, self, error);
    if (status != CHL_OK) {
        free_model(self);
        return status;
    }
    memcpy(self->file, file, sizeof file);
    self->next = shelf;
    *model = shelf = self;
    return CHL_OK;
}

chl_status chl_shelf_open(const char *path, chl_shelved_model **model, chl_error *error) {
    pthread_mutex_lock(&lock);
    const chl_status status = find_or_load(path, model, error);
    if (status == CHL_OK)
        (*model)->users++;
    pthread_mutex_unlock(&lock);
    return status;
}

void chl_shelf_close(chl_shelved_model *model) {
    pthread_mutex_lock(&lock);
    if (model && !--model->users) {
        chl_shelved_model **at = &shelf;
        while (*at != model)
            at = &(*at)->next;
        *at = model->next;
        free_model(model);
    }
    pthread_mutex_unlock(&lock);
}

static chl_status find_or_compile(chl_shelved_model *model, const chl_network_request *request,
                                  int64_t items, const chl_network **network, chl_error *error) {
    const char *output = request->output ? request->output : "";
    chl_shelved_network *self = model->networks;
    while (self && !(self->items == items && !strcmp(self->output, output) &&
                     chl_nn_shape_equals(&self->input, &request->input)))
        self = self->next;
    if (!self) {
        if (!(self = chl_alloc(1, sizeof *self, error)))
            return CHL_FAILED;
        *self = (chl_shelved_network){request->input, chl_copy_text(output, error), items,
                                      .next = model->networks};
        const chl_status status = self->output ? chl_nn_compile_batch(&model->model, request, items,
                                                                      &self->network, error)
                                               : CHL_FAILED;
        if (status != CHL_OK) {
            free_network(self);
            return status;
        }
        model->networks = self;
    }
    *network = &self->network;
    return CHL_OK;
}

chl_status chl_shelf_compile(chl_shelved_model *model, const chl_network_request *request,
                             int64_t items, const chl_network **network, chl_error *error) {
    pthread_mutex_lock(&lock);
    const chl_status status = find_or_compile(model, request, items, network, error);
    pthread_mutex_unlock(&lock);
    return status;
}
