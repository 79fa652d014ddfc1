/* Cuts a binary layer into items, and gathers the patches that a convolution's kernel reads. */
#include "nn/binary_cpu.h"

#include "device/simd.h"
#include "nn/binary_simd.h"

#include <string.h>

enum {
    ITEM_WORDS = 1 << 16, /* products of words that make an item worth handing out */
    ITEM_READS = 1 << 13, /* likewise, floats to pack or words to pool */
    WORKER_ITEMS = 2,     /* with fewer for each, the filters are shared out too */
};

/* An item is a run of output pixels, for a run of blocks of filters. */
typedef struct cut {
    int64_t pixels, blocks; /* of an item */
    int64_t across, items;  /* that share the same pixels, and in all */
} cut;

typedef struct work {
    const chl_nn_layer *layer;
    const void *const *in;
    void *out;
    const chl_bits_kernels *kernels;
    cut cut;
} work;

static bool is_convolution(const chl_nn_binary *binary) {
    return binary->kind == CHL_NN_BITS_TO_BITS || binary->kind == CHL_NN_BITS_TO_FLOATS;
}

static cut cut_of(const chl_nn_binary *binary, int threads) {
    const chl_nn_window *window = &binary->window;
    const int64_t outputs = chl_bits_outputs(window), words = chl_bits_patch_words(window);
    const int64_t blocks = chl_bits_blocks(binary);
    cut how = {.blocks = blocks};
    if (is_convolution(binary)) {
        const int64_t block_words = chl_min(outputs, CHL_BITS_GROUP) * words * CHL_NN_BLOCK;
        const int64_t least = chl_ceil_div(ITEM_WORDS, block_words);
        /* Each item gathers its own patches, so pixels are the cheaper to share out. */
        const int64_t wanted = threads > 1 ? WORKER_ITEMS * threads : 1;
        const int64_t across = chl_ceil_div(wanted, chl_ceil_div(outputs, CHL_BITS_GROUP));
        how.blocks = chl_min(blocks, chl_max(least, blocks / across));
        how.pixels = CHL_BITS_GROUP * chl_ceil_div(least, how.blocks);
    } else if (binary->kind == CHL_NN_BITS_POOL) {
        how.pixels = chl_ceil_div(ITEM_READS, words);
    } else {
        /* Where a channel's pixels are neighbours, an item takes whole vectors of them. */
        const int64_t run = chl_min(chl_bits_volume(window->out), 64);
        how.pixels = run * chl_ceil_div(ITEM_READS, run * window->channels);
    }
    how.across = chl_ceil_div(blocks, how.blocks);
    how.items = chl_ceil_div(outputs, how.pixels) * how.across;
    return how;
}

/* Runs are short, so that a call of memcpy would cost more than the copy. */
CHL_INLINE void copy_words(uint8_t *to, const uint8_t *from, int64_t bytes) {
    if (bytes < 16) {
        memcpy(to, from, 4);
        memcpy(to + bytes / 8 * 4, from + bytes / 8 * 4, 4);
        memcpy(to + bytes - 4, from + bytes - 4, 4);
        return;
    }
    for (int64_t at = 16; at < bytes - 16; at += 16)
        memcpy(to + at, from + at, 16);
    memcpy(to, from, 16);
    memcpy(to + bytes - 16, from + bytes - 16, 16);
}

/* One row of taps, from `tap` on, for the group's pixels [first, end). They are neighbours, and the
 * first one's window starts at `x`. The input's `row` is NULL in the padding. */
static void gather_row(const chl_nn_window *window, const uint8_t *row, int64_t x, int64_t tap,
                       int first, int end, chl_bits_group *group) {
    const int64_t bytes = 4 * chl_bits_words(window->channels), pitch = group->pitch;
    const int64_t width = window->in[2], taps = window->taps[2], stride = window->stride[2];
    const int64_t last_whole = row && window->dilation[2] == 1 ? width - taps : -1;
    uint8_t *to = group->patches + first * pitch + tap * bytes;
    for (int pixel = first; pixel < end; pixel++, x += stride, to += pitch) {
        if (x >= 0 && x <= last_whole) {
            copy_words(to, row + x * bytes, taps * bytes);
            continue;
        }
        int32_t *outside = group->outside + pixel * chl_bits_volume(window->taps);
        for (int64_t i = 0, at = x; i < taps; i++, at += window->dilation[2])
            if (row && at >= 0 && at < width) {
                copy_words(to + i * bytes, row + at * bytes, bytes);
            } else {
                memset(to + i * bytes, 0, (size_t)bytes);
                outside[group->outside_counts[pixel]++] = (int32_t)(tap + i);
            }
    }
}

static void gather(const chl_nn_window *window, const uint8_t *in, chl_bits_group *group) {
    const int64_t bytes = 4 * chl_bits_words(window->channels), *taps = window->taps;
    for (int pixel = 0; pixel < group->count && chl_bits_patch_words(window) % 2; pixel++)
        memset(group->patches + (pixel + 1) * group->pitch - 8, 0, 8);
    if (group->count % 2)
        memset(group->patches + group->count * group->pitch, 0, (size_t)group->pitch);
    for (int first = 0, end; first < group->count; first = end) {
        const int64_t output = group->first + first;
        end = (int)chl_min(group->count, first + window->out[2] - output % window->out[2]);
        chl_bits_place place = chl_bits_place_of(window, output);
        const int64_t x = place.corner[2];
        place.corner[2] = 0;
        for (int64_t z = 0; z < taps[0]; z++)
            for (int64_t y = 0; y < taps[1]; y++) {
                const int64_t row = chl_bits_source(window, &place, z, y, 0);
                gather_row(window, row < 0 ? NULL : in + row * bytes, x,
                           (z * taps[1] + y) * taps[2], first, end, group);
            }
    }
}

/* The patches, their keys, and the lists of taps outside. */
size_t chl_nn_binary_scratch_bytes(const chl_nn_layer *layer) {
    const chl_nn_window *window = &layer->binary->window;
    const int64_t each = 3 * chl_bits_pitch(window) + 4 * chl_bits_volume(window->taps);
    return is_convolution(layer->binary) ? (size_t)(CHL_BITS_GROUP * each) : 0;
}

static void convolve(const work *job, int64_t first, int64_t end, int64_t block, void *scratch) {
    uint8_t *patches = scratch;
    const chl_nn_binary *binary = job->layer->binary;
    const int64_t pitch = chl_bits_pitch(&binary->window);
    const int64_t end_block = chl_min(block + job->cut.blocks, chl_bits_blocks(binary));
    for (; first < end; first += CHL_BITS_GROUP) {
        chl_bits_group group = {.first = first,
                                .count = (int)chl_min(CHL_BITS_GROUP, end - first),
                                .pitch = pitch,
                                .patches = patches,
                                .keys = (uint16_t *)(patches + CHL_BITS_GROUP * pitch),
                                .outside = (int32_t *)(patches + CHL_BITS_GROUP * pitch * 3)};
        gather(&binary->window, job->in[CHL_NN_INPUT], &group);
        job->kernels->convolve(job->layer, job->in, &group, block, end_block, job->out);
    }
}

static void run_item(const void *data, int64_t item, void *scratch) {
    const work *job = data;
    const chl_nn_binary *binary = job->layer->binary;
    const chl_nn_window *window = &binary->window;
    const int64_t first = item / job->cut.across * job->cut.pixels;
    const int64_t end = chl_min(first + job->cut.pixels, chl_bits_outputs(window));
    if (is_convolution(binary))
        convolve(job, first, end, item % job->cut.across * job->cut.blocks, scratch);
    else if (binary->kind == CHL_NN_BITS_PACK)
        job->kernels->pack(binary, job->in[0], first, end, job->out);
    else
        for (int64_t pixel = first; pixel < end; pixel++)
            chl_bits_pool(window, job->in[0], job->in[1], pixel, 0,
                          chl_bits_words(window->channels), job->out);
}

/* The first CPUs with AVX-512 lack its population count. */
static const chl_bits_kernels *kernels_for(chl_simd simd) {
#ifdef __x86_64__
    if (simd == CHL_SIMD_AVX512 && !__builtin_cpu_supports("avx512vpopcntdq"))
        simd = CHL_SIMD_AVX2;
#endif
    return CHL_SIMD_VARIANT(chl_bits_kernels, simd);
}

void chl_nn_binary_run(const chl_nn_layer *layer, const void *const in[], void *out,
                       chl_context *context) {
    const work job = {layer, in, out, kernels_for(layer->binary->simd),
                      cut_of(layer->binary, context->device.threads)};
    chl_parallel_for(context, job.cut.items, run_item, &job);
}

int64_t chl_nn_binary_items(const chl_nn_layer *layer, int threads) {
    return cut_of(layer->binary, threads).items;
}
