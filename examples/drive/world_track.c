/* The middle of the car's lane: straights and arcs, joined by clothoids, on which the curvature
 * changes evenly. It always heads within a radian of the world's x, so it never meets itself, and
 * its points are in the order of their x. */
#include "world.h"

#define STEP_M (1.0 / TRACK_POINTS_PER_M)
#define TIGHTEST_PER_M (1 / 3.0)
#define CLOTHOID_PER_M2 0.2
#define WIDEST_RAD 0.9

/* The point of an arc that is so far on. The series is good to 1e-7 m within a step. */
static pose follow(const track_point *from, double ahead_m) {
    const double turn_rad = from->curvature_per_m * ahead_m, squared = turn_rad * turn_rad;
    const vec chord = {ahead_m * (1 - squared / 6), ahead_m * turn_rad / 2};
    const vec forward = {1 - squared / 2, turn_rad * (1 - squared / 6)};
    return (pose){point_out(from->pose, chord), turn_out(from->pose, forward)};
}

typedef struct bend {
    double to_rad, curvature_per_m; /* the heading that it leads to, and its tightest */
    double straight_m;              /* before it */
} bend;

static bend next_bend(uint64_t *random, double heading_rad) {
    const bool left = random_chance(random, 0.5 - heading_rad);
    const double side = left ? 1 : -1, room_rad = WIDEST_RAD - side * heading_rad;
    bend next = {.to_rad = heading_rad + side * room_rad * random_in(random, 0.5, 1)};
    next.curvature_per_m = side * TIGHTEST_PER_M * random_in(random, 0.35, 1);
    next.straight_m = fmax(random_in(random, -1.5, 3), 0);
    return next;
}

void track_lay(world_track *track, uint64_t seed, double length_m) {
    uint64_t random = random_stream(seed, FOR_TRACK);
    track->count = (int)(fmin(length_m, TRACK_LONGEST_M) * TRACK_POINTS_PER_M);
    track_point at = {.pose.forward.x = 1};
    double heading_rad = 0;
    bend now = next_bend(&random, 0);
    now.straight_m += 1;
    for (int i = 0; i < track->count; i++) {
        const double curvature = at.curvature_per_m;
        /* Straightening out turns it this much further. */
        const double unwinding_rad = curvature * fabs(curvature) / (2 * CLOTHOID_PER_M2);
        const bool turned = (now.to_rad - heading_rad - unwinding_rad) * now.curvature_per_m <= 0;
        const double wanted = turned || now.straight_m > 0 ? 0 : now.curvature_per_m;
        at.curvature_per_m = drive_clamp(wanted, curvature - CLOTHOID_PER_M2 * STEP_M,
                                         curvature + CLOTHOID_PER_M2 * STEP_M);
        now.straight_m -= STEP_M;
        if (turned && at.curvature_per_m == 0)
            now = next_bend(&random, heading_rad);
        track->points[i] = at;
        heading_rad += at.curvature_per_m * STEP_M;
        at.pose = (pose){follow(&at, STEP_M).at, {cos(heading_rad), sin(heading_rad)}};
    }
    /* Beyond either end it goes straight on. */
    track->points[track->count - 1].curvature_per_m = 0;
}

static int index_at(const world_track *track, double along_m) {
    return (int)drive_clamp(along_m * TRACK_POINTS_PER_M, 0, track->count - 1);
}

pose track_pose(const world_track *track, double along_m, double left_m, double turn_rad) {
    const int i = index_at(track, along_m);
    const pose middle = follow(&track->points[i], along_m - i * STEP_M);
    return (pose){point_out(middle, (vec){0, left_m}),
                  turn_out(middle, (vec){cos(turn_rad), sin(turn_rad)})};
}

/* Newton's method, from the track's point of the same x. Metres from the road it is only rough. */
place track_locate(const world_track *track, vec point) {
    int i = 0;
    for (int count = track->count; count > 1; count -= count / 2)
        i += track->points[i + count / 2].pose.at.x <= point.x ? count / 2 : 0;
    place found;
    for (int tries = 0; tries < 3; tries++) {
        found.nearest = &track->points[i];
        const double curvature = found.nearest->curvature_per_m;
        const vec off = point_in(found.nearest->pose, point);
        const double ahead_m = off.x / drive_clamp(1 - curvature * off.y, 0.5, 2);
        found.along_m = i * STEP_M + ahead_m;
        found.left_m = off.y - (fabs(ahead_m) < 1 ? curvature * off.x * ahead_m / 2 : 0);
        if (fabs(ahead_m) < STEP_M)
            break;
        i = index_at(track, found.along_m);
    }
    return found;
}
