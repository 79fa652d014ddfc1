/* Marks that wait for the frames that they fall in. */
#ifndef CHL_IO_MARKS_H
#define CHL_IO_MARKS_H

#include "core/frame.h"
#include "io/form.h"

#define CHL_MAX_MARKS 1024

/* In order. It starts zeroed. */
typedef struct chl_marks {
    int64_t count;
    chl_mark items[CHL_MAX_MARKS];
} chl_marks;

/* When there is no room, a neighbour grows to cover a loss. */
void chl_marks_add(chl_marks *self, chl_mark mark);

/* Moves all before the sample `end` to a frame, which has room for CHL_MAX_MARKS. */
void chl_marks_deal(chl_marks *self, int64_t end, chl_frame *frame);

#endif
