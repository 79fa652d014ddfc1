/* Lane finding, in two steps: marks of paint in the picture, and the lane that explains them. */
#ifndef DRIVE_LANES_H
#define DRIVE_LANES_H

#include "car.h"
#include "records.h"

/* Further out a row of pixels spans over 0.3 m, and a cubic no longer follows a winding road. */
#define LANE_SIGHT_M 2.6

enum { MARKS_IN_ROW = 6, MAX_MARKS = MARKS_IN_ROW * CAMERA_HEIGHT };

/* Where a row of the picture crosses something that looks like a painted line. */
typedef struct lane_mark {
    double x_m, y_m;
    double across_m, along_m; /* the ground that its pixel covers */
} lane_mark;

/* Fills `marks`, nearest first, and returns their number. */
int lanes_find_marks(const uint8_t *picture, lane_mark marks[MAX_MARKS]);

/* The lane that most marks agree with, or all zeros. `last` is that of the frame before. */
drive_lane lanes_fit(const lane_mark *marks, int count, const drive_lane *last);

#endif
