/* Fits one lane to the marks of both its lines.
 *
 * From a guess, a Kalman filter takes in the marks from near to far, and passes over those that are
 * too far from where it expects a line. So it follows the lines across gaps, and ignores what else
 * is bright. That is tried from the last frame's lane and from a few fixed guesses, and the lane
 * that explains most marks wins. */
#include "lanes.h"
#include "stages.h"

enum { TERMS = 4 }; /* offset, slope, curvature and its change */

#define GATE 3.0             /* standard deviations */
#define MIN_SUPPORT 8.0      /* marks, below which there is no lane */
#define MIN_SHARE 0.15       /* and of all marks, since some lane fits a part of any noise */
#define FULL_SUPPORT 40.0    /* marks, for a confidence of 1 */
#define LAST_FRAME_BONUS 3.0 /* marks, by which another lane must beat the one being followed */

/* Standard deviations of the terms: about a guess, and among all the lanes that the car may see. */
static const double guess_spread[TERMS] = {0.04, 0.08, 0.15, 0.1};
static const double lane_spread[TERMS] = {0.08, 0.12, 0.2, 0.12};

typedef struct filter {
    drive_lane lane;
    double covariance[TERMS][TERMS];
} filter;

/* What a mark says of the lane's middle. */
typedef struct reading {
    double x_m, y_m, variance_m2;
} reading;

static filter filter_about(const drive_lane *lane, const double spread[TERMS]) {
    filter self = {.lane = *lane};
    for (int i = 0; i < TERMS; i++)
        self.covariance[i][i] = spread[i] * spread[i];
    return self;
}

/* The middle is half a lane from the mark, at right angles to the road as `guide` has it. */
static reading read_mark(const lane_mark *mark, const drive_lane *guide) {
    const double half_m = copysign(LANE_WIDTH_M / 2, mark->y_m - lane_y_m(guide, mark->x_m));
    double slope = lane_slope(guide, mark->x_m);
    slope = lane_slope(guide, mark->x_m + half_m * slope / sqrt(1 + slope * slope));
    const double cosine = 1 / sqrt(1 + slope * slope);
    /* A mark is good to a part of its pixel, and the cubic departs from the road with distance. */
    const double error_m = 0.5 * mark->across_m + 0.15 * fabs(slope) * mark->along_m +
                           0.003 * mark->x_m * mark->x_m + 0.002;
    return (reading){mark->x_m + half_m * slope * cosine, mark->y_m - half_m * cosine,
                     error_m * error_m};
}

/* Takes in a reading, unless it is more than `gate` standard deviations from what is expected. */
static void update(filter *self, reading seen, double gate) {
    const double x = seen.x_m, powers[TERMS] = {1, x, x * x / 2, x * x * x / 6};
    double shared[TERMS] = {0}, variance_m2 = seen.variance_m2;
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++)
            shared[i] += self->covariance[i][j] * powers[j];
        variance_m2 += shared[i] * powers[i];
    }
    const double miss_m = seen.y_m - lane_y_m(&self->lane, x), weight = 1 / variance_m2;
    if (miss_m * miss_m * weight > gate * gate)
        return;
    self->lane.offset_m += shared[0] * weight * miss_m;
    self->lane.slope += shared[1] * weight * miss_m;
    self->lane.curvature_per_m += shared[2] * weight * miss_m;
    self->lane.change_per_m2 += shared[3] * weight * miss_m;
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++)
            self->covariance[i][j] -= shared[i] * shared[j] * weight;
}

/* 1 for a reading on the lane, falling to 0 at the gate. */
static double agreement(reading seen, const drive_lane *lane) {
    const double miss_m = seen.y_m - lane_y_m(lane, seen.x_m);
    const double share = 1 - miss_m * miss_m / (GATE * GATE * seen.variance_m2);
    return share > 0 ? share : 0;
}

static drive_lane follow(const lane_mark *marks, int count, const drive_lane *guess,
                         double from_m) {
    filter self = filter_about(guess, guess_spread);
    for (int i = 0; i < count; i++)
        if (marks[i].x_m >= from_m)
            update(&self, read_mark(&marks[i], &self.lane), GATE);
    return self.lane;
}

/* Fits again, free of the guess, with each mark weighted by how well it agrees with `guide`. */
static drive_lane refit(const lane_mark *marks, int count, const drive_lane *guide) {
    filter self = filter_about(&(drive_lane){0}, lane_spread);
    for (int i = 0; i < count; i++) {
        reading seen = read_mark(&marks[i], guide);
        const double share = agreement(seen, guide);
        if (share > 0) {
            seen.variance_m2 /= share * share; /* Tukey's biweight */
            update(&self, seen, INFINITY);
        }
    }
    return self.lane;
}

/* How many marks the lane explains, less some if its shape is unlikely; 0 unless the car is in it.
 */
static double support(const lane_mark *marks, int count, const drive_lane *lane) {
    const double terms[TERMS] = {lane->offset_m, lane->slope, lane->curvature_per_m,
                                 lane->change_per_m2};
    double sum = 0;
    for (int i = 0; i < TERMS; i++)
        sum -= terms[i] * terms[i] / (lane_spread[i] * lane_spread[i]);
    for (int i = 0; i < count; i++)
        sum += agreement(read_mark(&marks[i], lane), lane);
    return fabs(lane->offset_m) < LANE_WIDTH_M / 2 + LINE_WIDTH_M ? sum : 0;
}

/* To the furthest mark that has another shortly before it, since one alone may fit by chance. */
static double reach_m(const lane_mark *marks, int count, const drive_lane *lane) {
    double furthest_m = 0, before_m = 0;
    for (int i = 0; i < count; i++) {
        if (agreement(read_mark(&marks[i], lane), lane) < 0.5)
            continue;
        if (marks[i].x_m - before_m < 2.5 * marks[i].along_m)
            furthest_m = marks[i].x_m;
        before_m = marks[i].x_m;
    }
    return furthest_m;
}

drive_lane lanes_fit(const lane_mark *marks, int count, const drive_lane *last) {
    drive_lane best = follow(marks, count, last, 0);
    double most = support(marks, count, &best) + (last->confidence > 0 ? LAST_FRAME_BONUS : 0);
    for (int side = -1; side <= 1; side++) {
        /* The first mark that it takes can lead it astray, so it also starts further out. */
        for (int start = 0; start < 2; start++) {
            const drive_lane guess = {.offset_m = 0.1 * side, .slope = 0.1 * side};
            const drive_lane lane = follow(marks, count, &guess, 0.55 * start);
            const double explained = support(marks, count, &lane);
            if (explained > most)
                best = lane, most = explained;
        }
    }
    for (int pass = 0; pass < 3; pass++)
        best = refit(marks, count, &best);
    most = support(marks, count, &best);
    if (most < fmax(MIN_SUPPORT, MIN_SHARE * count))
        return (drive_lane){0};
    best.reach_m = reach_m(marks, count, &best);
    best.confidence = fmin(most / FULL_SUPPORT, 1);
    return best;
}
