#include "nn/shape.h"

#include "core/text.h"

#include <inttypes.h>
#include <string.h>

bool chl_nn_shape_is_within_limit(const chl_nn_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = shape->sizes[axis];
        if (size < 0 || size > CHL_NN_MAX_ELEMENTS / count)
            return false;
        count *= chl_max(size, 1);
    }
    return true;
}

bool chl_nn_shape_equals(const chl_nn_shape *one, const chl_nn_shape *other) {
    return one->rank == other->rank &&
           memcmp(one->sizes, other->sizes, (size_t)one->rank * sizeof *one->sizes) == 0;
}

chl_nn_shape_words chl_nn_shape_spell(const chl_nn_shape *shape) {
    chl_nn_shape_words words = {"["};
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *comma = axis ? ", " : "";
        if (shape->sizes[axis] < 0)
            chl_text_append(words.text, sizeof words.text, "%s?", comma);
        else
            chl_text_append(words.text, sizeof words.text, "%s%" PRId64, comma, shape->sizes[axis]);
    }
    chl_text_append(words.text, sizeof words.text, "]");
    return words;
}
