/* Cuts a binary layer into items, and gathers the patches that a convolution's kernel reads. */
#include "nn/binary_cpu.h"

#include "device/simd.h"
#include "nn/binary_simd.h"

#include <string.h>

enum {
    ITEM_WORDS = 1 << 16, /* products of words that make an item worth handing out */
    ITEM_READS = 1 << 13, /* likewise, floats to pack or words to pool */
    ENOUGH_ITEMS = 48,    /* with fewer, the filters are shared out too */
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

static cut cut_of(const chl_nn_binary *binary) {
    const chl_nn_window *window = &binary->window;
    const int64_t outputs = chl_bits_outputs(window), words = chl_bits_patch_words(window);
    const int64_t blocks = chl_bits_blocks(binary);
    cut how = {.blocks = blocks};
    if (is_convolution(binary)) {
        const int64_t block_words = chl_min(outputs, CHL_BITS_GROUP) * words * CHL_NN_BLOCK;
        const int64_t least = chl_ceil_div(ITEM_WORDS, block_words);
        const int64_t even = blocks * chl_ceil_div(outputs, CHL_BITS_GROUP) / ENOUGH_ITEMS;
        /* Each item gathers its own patches, which two blocks are enough to pay for. */
        how.blocks = chl_min(blocks, chl_max(2, chl_max(least, even)));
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

/* How far each word of a patch lies from its first, if all are inside the input. */
static void list_offsets(const chl_nn_window *window, int64_t *offsets) {
    const int64_t words = chl_bits_words(window->channels);
    const chl_bits_place origin = {0};
    for (int64_t z = 0; z < window->taps[0]; z++)
        for (int64_t y = 0; y < window->taps[1]; y++)
            for (int64_t x = 0; x < window->taps[2]; x++) {
                const int64_t first = chl_bits_source(window, &origin, z, y, x) * words;
                for (int64_t word = 0; word < words; word++)
                    *offsets++ = first + word;
            }
}

/* Lists the taps that are in the padding, and returns how many. */
static int gather_border(const chl_nn_window *window, const chl_bits_place *place,
                         const uint32_t *in, uint32_t *patch, int32_t *outside) {
    const int64_t words = chl_bits_words(window->channels);
    int count = 0;
    int32_t tap = 0;
    for (int64_t z = 0; z < window->taps[0]; z++)
        for (int64_t y = 0; y < window->taps[1]; y++)
            for (int64_t x = 0; x < window->taps[2]; x++, tap++) {
                const int64_t pixel = chl_bits_source(window, place, z, y, x);
                if (pixel < 0)
                    outside[count++] = tap;
                for (int64_t word = 0; word < words; word++)
                    *patch++ = pixel < 0 ? 0 : in[pixel * words + word];
            }
    return count;
}

/* The patches of a group's pixels. Neighbours in a row are found by a step, without dividing. */
static void gather(const chl_nn_window *window, const uint32_t *in, const int64_t *offsets,
                   uint32_t *patches, int32_t *outside, chl_bits_group *group) {
    const int64_t words = chl_bits_patch_words(window), taps = chl_bits_volume(window->taps);
    const int64_t pixel_words = chl_bits_words(window->channels);
    const int64_t last_corner = (window->out[2] - 1) * window->stride[2] - window->before[2];
    chl_bits_place place = chl_bits_place_of(window, group->first);
    for (int i = 0; i < group->count; i++) {
        uint32_t *patch = patches + i * words;
        if (chl_bits_is_inside(window, &place)) {
            const uint32_t *corner = in + chl_bits_source(window, &place, 0, 0, 0) * pixel_words;
            for (int64_t word = 0; word < words; word++)
                patch[word] = corner[offsets[word]];
        } else {
            group->outside_counts[i] = gather_border(window, &place, in, patch, outside + i * taps);
        }
        if (place.corner[2] < last_corner)
            place.corner[2] += window->stride[2];
        else
            place = chl_bits_place_of(window, group->first + i + 1);
    }
    if (group->count % 2)
        memset(patches + group->count * words, 0, (size_t)words * sizeof *patches);
}

size_t chl_nn_binary_scratch_bytes(const chl_nn_layer *layer) {
    const chl_nn_window *window = &layer->binary->window;
    if (!is_convolution(layer->binary))
        return 0;
    /* In the order in which `convolve` deals it out. */
    const size_t words = (size_t)chl_bits_patch_words(window);
    return CHL_BITS_GROUP * words * (4 * sizeof(uint16_t) + sizeof(uint32_t)) +
           words * sizeof(int64_t) +
           CHL_BITS_GROUP * (size_t)chl_bits_volume(window->taps) * sizeof(int32_t);
}

static void convolve(const work *job, int64_t first, int64_t end, int64_t block, void *scratch) {
    const chl_nn_binary *binary = job->layer->binary;
    const int64_t words = chl_bits_patch_words(&binary->window);
    const int64_t end_block = chl_min(block + job->cut.blocks, chl_bits_blocks(binary));
    uint16_t *keys = scratch;
    uint32_t *patches = (uint32_t *)(keys + CHL_BITS_GROUP * 4 * words);
    int64_t *offsets = (int64_t *)(patches + CHL_BITS_GROUP * words);
    int32_t *outside = (int32_t *)(offsets + words);
    list_offsets(&binary->window, offsets);
    for (; first < end; first += CHL_BITS_GROUP) {
        chl_bits_group group = {.first = first,
                                .count = (int)chl_min(CHL_BITS_GROUP, end - first),
                                .patches = patches,
                                .outside = outside,
                                .keys = keys};
        gather(&binary->window, job->in[CHL_NN_INPUT], offsets, patches, outside, &group);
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

void chl_nn_binary_run(const chl_nn_layer *layer, const void *const in[], void *out,
                       chl_context *context) {
    const work job = {layer, in, out, CHL_SIMD_VARIANT(chl_bits_kernels, layer->binary->simd),
                      cut_of(layer->binary)};
    chl_parallel_for(context, job.cut.items, run_item, &job);
}

int64_t chl_nn_binary_items(const chl_nn_layer *layer) {
    return cut_of(layer->binary).items;
}
