/* How the kernels find their elements. No tensor has more than 2^30, so an int is enough. */
#ifndef CHL_NN_CUDNN_INDICES_CUH
#define CHL_NN_CUDNN_INDICES_CUH

#include "nn/cudnn/kernels.h"

constexpr int THREADS = 256, WARP = 32;
constexpr unsigned WHOLE_WARP = ~0U;

static inline unsigned blocks_for(int64_t threads) {
    return (unsigned)chl_ceil_div(threads, THREADS);
}

static __device__ __forceinline__ int thread_index() {
    return (int)(blockIdx.x * THREADS + threadIdx.x);
}

/* A GPU has no instruction that divides integers. With m = floor(2^(32 + s) / size) + 1 and
 * 2^s >= size, n m / 2^(32 + s) exceeds n / size by less than 1 / size, so both have the same
 * floor. Only the lower 32 of m's 33 bits are kept. */
struct divisor {
    int size;
    unsigned multiplier, shift;

    divisor(int64_t value = 1) : size((int)value), shift(0) {
        while ((int64_t)1 << shift < value)
            shift++;
        multiplier = (unsigned)(((uint64_t)1 << (32 + shift)) / (uint64_t)value + 1);
    }

    /* Gives the remainder of an index that is not negative, and leaves the quotient in it. */
    __device__ __forceinline__ int take(int &index) const {
        const int whole = index;
        index = (int)((__umulhi((unsigned)whole, multiplier) + (unsigned)whole) >> shift);
        return whole - index * size;
    }
};

struct cell {
    int batch, channel, position;
};

struct image {
    divisor channels, positions;
    bool last;

    __device__ __forceinline__ int channel_step() const {
        return last ? 1 : positions.size;
    }

    __device__ __forceinline__ int position_step() const {
        return last ? channels.size : 1;
    }

    __device__ __forceinline__ int index_of(cell at) const {
        return at.batch * channels.size * positions.size + at.channel * channel_step() +
               at.position * position_step();
    }

    __device__ __forceinline__ cell cell_of(int index) const {
        const int fast = last ? channels.take(index) : positions.take(index);
        const int slow = last ? positions.take(index) : channels.take(index);
        return last ? cell{index, fast, slow} : cell{index, slow, fast};
    }
};

/* Out of line, since a kernel may finish dozens of sums. */
static __device__ __noinline__ float activate_any(chl_nn_activation how, float x) {
    return chl_nn_activate(how, x);
}

static __device__ __forceinline__ float activate(chl_nn_activation how, float x) {
    if (how.function == CHL_NN_CLIP)
        return chl_nn_clip(x, how.a, how.b);
    return how.function == CHL_NN_IDENTITY ? x : activate_any(how, x);
}

/* A chl_nn_epilogue on the device. */
struct ending {
    int count;
    image shape, addend_shape;
    const float *bias, *addend;
    float *out;
    chl_nn_activation activation;

    explicit ending(const chl_nn_epilogue &from)
        : count(from.batch * from.channels * from.positions),
          shape(image{from.channels, from.positions, from.out_last}),
          addend_shape(image{from.channels, from.positions, from.addend_last}), bias(from.bias),
          addend(from.addend), out(from.out), activation(from.activation) {}

    /* Apart from `store`, so that these loads can be under way while the sum is made. */
    __device__ __forceinline__ float offset(cell at) const {
        return (bias ? __ldg(bias + at.channel) : 0) +
               (addend ? __ldg(addend + addend_shape.index_of(at)) : 0);
    }

    __device__ __forceinline__ void store(cell at, float value) const {
        out[shape.index_of(at)] = activate(activation, value);
    }
};

/* A chl_nn_window on the device, with the image that it slides over. */
struct slide {
    image shape;
    divisor out[CHL_NN_AXES], taps[CHL_NN_AXES];
    int in[CHL_NN_AXES], stride[CHL_NN_AXES], dilation[CHL_NN_AXES], before[CHL_NN_AXES];

    slide(const chl_nn_window &from, bool last)
        : shape(image{from.channels, chl_nn_volume(from.in), last}) {
        for (int axis = 0; axis < CHL_NN_AXES; axis++) {
            out[axis] = from.out[axis];
            taps[axis] = from.taps[axis];
            in[axis] = (int)from.in[axis];
            stride[axis] = (int)from.stride[axis];
            dilation[axis] = (int)from.dilation[axis];
            before[axis] = (int)from.before[axis];
        }
    }

    bool is_square(int side) const {
        return taps[0].size == 1 && taps[1].size == side && taps[2].size == side;
    }

    /* The coordinates of the first tap of an output's position. */
    __device__ __forceinline__ void find_corner(int position, int corner[CHL_NN_AXES]) const {
#pragma unroll
        for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--)
            corner[axis] = out[axis].take(position) * stride[axis] - before[axis];
    }

    __device__ __forceinline__ bool holds(int axis, int coordinate) const {
        return (unsigned)coordinate < (unsigned)in[axis];
    }

    /* Unsigned, so that it may wrap around for coordinates in the padding. */
    __device__ __forceinline__ unsigned offset_of(unsigned z, unsigned y, unsigned x) const {
        return ((z * in[1] + y) * in[2] + x) * shape.position_step();
    }

    /* Calls visit(value) for each tap in order, with `padding` for those outside the channel. SIDE
     * is that of a square window, whose loads then all start at once, or 0 for any window. */
    template <int SIDE, typename Visit>
    __device__ __forceinline__ void walk(const float *channel, const int corner[CHL_NN_AXES],
                                         float padding, Visit visit) const {
        const int depth = SIDE ? 1 : taps[0].size;
        const int height = SIDE ? SIDE : taps[1].size, width = SIDE ? SIDE : taps[2].size;
        for (int i = 0; i < depth; i++)
#pragma unroll(SIDE ? SIDE : 1)
            for (int j = 0; j < height; j++)
#pragma unroll(SIDE ? SIDE : 4)
                for (int k = 0; k < width; k++) {
                    const int z = corner[0] + i * dilation[0], y = corner[1] + j * dilation[1];
                    const int x = corner[2] + k * dilation[2];
                    const bool inside = holds(0, z) && holds(1, y) && holds(2, x);
                    /* A branch would keep the next load from starting. */
                    const float value = __ldg(channel + (inside ? offset_of(z, y, x) : 0));
                    visit(inside ? value : padding);
                }
    }
};

#endif
