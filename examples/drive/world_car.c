/* The car: how it moves, how it is scored, and how a driver who knows the truth drives it. */
#include "world.h"

static pose rear_axle(const world_car *car) {
    return (pose){point_out(car->pose, (vec){-CAR_REAR_AXLE_M, 0}), car->pose.forward};
}

void car_put(world_scene *scene, double along_m, double left_m, double turn_rad) {
    const pose at = track_pose(&scene->track, along_m, left_m, turn_rad);
    scene->car = (world_car){.pose = at,
                             .place = track_locate(&scene->track, at.at),
                             .heading_rad = atan2(at.forward.y, at.forward.x)};
}

/* Moves an actuator towards `wanted` with a first-order lag. Returns its mean over the step. */
static double actuate(double *value, double wanted, double most_per_s, double step_s) {
    const double before = *value, change = (before - wanted) * expm1(-step_s / CAR_LAG_S);
    *value += drive_clamp(change, -most_per_s * step_s, most_per_s * step_s);
    const bool limited = fabs(change) > most_per_s * step_s;
    return limited ? (before + *value) / 2 : wanted - change * CAR_LAG_S / step_s;
}

/* The kinematic bicycle: no wheel slips, so the rear axle moves along the heading, on a circle of
 * radius wheelbase / tan(steer). Returns how far it went. */
static double roll(world_car *car, const drive_command *command, double step_s) {
    const double steer_rad = actuate(
        &car->steer_rad, drive_clamp(command->steer_rad, -CAR_MAX_STEER_RAD, CAR_MAX_STEER_RAD),
        CAR_STEER_RAD_PER_S, step_s);
    const double acceleration =
        actuate(&car->acceleration_m_per_s2,
                drive_clamp(command->acceleration_m_per_s2, -CAR_MAX_BRAKING_M_PER_S2,
                            CAR_MAX_ACCELERATION_M_PER_S2),
                INFINITY, step_s);
    const double before = car->speed_m_per_s;
    car->speed_m_per_s = drive_clamp(before + acceleration * step_s, 0, CAR_TOP_M_PER_S);
    const double way_m = (before + car->speed_m_per_s) / 2 * step_s;
    const double turn_rad = way_m * tan(steer_rad + car->bias_rad) / CAR_WHEELBASE_M;
    pose axle = rear_axle(car);
    axle.at = point_out(axle, (vec){way_m * cos(turn_rad / 2), way_m * sin(turn_rad / 2)});
    car->heading_rad += turn_rad;
    axle.forward = (vec){cos(car->heading_rad), sin(car->heading_rad)};
    car->pose = (pose){point_out(axle, (vec){CAR_REAR_AXLE_M, 0}), axle.forward};
    car->yaw_rad_per_s = car->speed_m_per_s * tan(car->steer_rad + car->bias_rad) / CAR_WHEELBASE_M;
    return way_m;
}

/* The gap between two rectangles along the first's own axes, given their half sizes. They overlap
 * unless there is one along the axes of either. */
static double gap_along_axes(pose first, vec first_half, pose second, vec half) {
    const pose seen = pose_in(first, second);
    const double c = fabs(seen.forward.x), s = fabs(seen.forward.y);
    return fmax(fabs(seen.at.x) - first_half.x - c * half.x - s * half.y,
                fabs(seen.at.y) - first_half.y - s * half.x - c * half.y);
}

static void score_contacts(world_scene *scene, world_score *score) {
    const vec own = {CAR_LENGTH_M / 2, CAR_WIDTH_M / 2};
    const pose body = {point_out(scene->car.pose, (vec){-own.x, 0}), scene->car.pose.forward};
    for (thing *it = scene->things; it < scene->things + scene->count; it++) {
        const vec half = {it->length_m / 2, it->width_m / 2};
        if (fabs(it->pose.at.x - body.at.x) > score->least_gap_m + 1)
            continue;
        const double gap_m = fmax(gap_along_axes(body, own, it->pose, half),
                                  gap_along_axes(it->pose, half, body, own));
        score->least_gap_m = drive_clamp(gap_m, 0, score->least_gap_m);
        score->collisions += gap_m <= 0 && !it->touched;
        it->touched |= gap_m <= 0;
    }
}

/* A departure lasts until all wheels are back inside the lines' inner edges. */
static void score_lane(const world_scene *scene, world_score *score) {
    double furthest_m = 0;
    for (int axle = 0; axle < 2; axle++) {
        const pose car = scene->car.pose;
        const double x_m = axle * CAR_WHEELBASE_M - CAR_REAR_AXLE_M;
        const double left_m =
            track_locate(&scene->track, point_out(car, (vec){x_m, CAR_WIDTH_M / 2})).left_m;
        const double right_m =
            track_locate(&scene->track, point_out(car, (vec){x_m, -CAR_WIDTH_M / 2})).left_m;
        furthest_m = fmax(furthest_m, fmax(fabs(left_m), fabs(right_m)));
        score->greatest_offset_m = fmax(score->greatest_offset_m, fabs(left_m + right_m) / 2);
    }
    const bool outside = furthest_m > (LANE_WIDTH_M - (score->outside ? LINE_WIDTH_M : 0)) / 2;
    score->lane_departures += outside && !score->outside;
    score->outside = outside;
}

void car_move(world_scene *scene, const drive_command *command, double time_s, double step_s,
              world_score *score) {
    world_car *car = &scene->car;
    const double before = car->speed_m_per_s;
    score->distance_m += roll(car, command, step_s);
    car->place = track_locate(&scene->track, car->pose.at);
    score->hardest_braking_m_per_s2 =
        fmax(score->hardest_braking_m_per_s2, (before - car->speed_m_per_s) / step_s);
    if (before > 0 && car->speed_m_per_s == 0)
        score->rested_s = time_s + step_s;
    score_contacts(scene, score);
    score_lane(scene, score);
}

#define STANDING_GAP_M 0.25
#define TIME_GAP_S 0.7
#define EASY_BRAKING_M_PER_S2 2.0
#define SPEED_GAIN_PER_S 4.0

/* Whether it is near the car's path, or is a walker who has reached the lane and comes nearer. */
static bool is_in_the_way(const thing *it) {
    const bool nearing = it->role == CROSSES && it->left_m * it->goal_m < 0;
    return fabs(it->left_m) - it->width_m / 2 < (nearing ? LANE_WIDTH_M : CAR_WIDTH_M + 0.16) / 2;
}

static double acceleration_behind(const world_car *car, const thing *it) {
    const double room_m = it->along_m - it->length_m / 2 - car->place.along_m - STANDING_GAP_M;
    const double speed = car->speed_m_per_s, its_speed = it->role == LEADS ? it->speed_m_per_s : 0;
    /* What it takes to stop behind where the other would, if that braked as hard as a car can. */
    const double stop_m = room_m + its_speed * its_speed / (2 * CAR_MAX_BRAKING_M_PER_S2);
    const double needed = speed * speed / (2 * fmax(stop_m, 1e-3));
    if (needed > EASY_BRAKING_M_PER_S2)
        return -needed;
    const double wanted =
        it->role == LEADS ? room_m / TIME_GAP_S : sqrt(2 * EASY_BRAKING_M_PER_S2 * fmax(room_m, 0));
    return fmax(SPEED_GAIN_PER_S * (wanted - speed), -EASY_BRAKING_M_PER_S2);
}

/* It steers the track's own curvature, and takes out an offset as a critically damped spring
 * would, over distance: offset'' = -k^2 offset - 2 k offset'. */
drive_command car_autopilot(const world_scene *scene) {
    const world_car *car = &scene->car;
    const place axle = track_locate(&scene->track, rear_axle(car).at);
    const double k_per_m = 1.5;
    const pose lane = track_pose(&scene->track, axle.along_m, 0, 0);
    const double curvature = car->place.nearest->curvature_per_m - k_per_m * k_per_m * axle.left_m -
                             2 * k_per_m * turn_in(lane, car->pose.forward).y;
    double acceleration = SPEED_GAIN_PER_S * (CAR_CRUISE_M_PER_S - car->speed_m_per_s);
    for (const thing *it = scene->things; it < scene->things + scene->count; it++)
        if (it->along_m > car->place.along_m && is_in_the_way(it))
            acceleration = fmin(acceleration, acceleration_behind(car, it));
    return (drive_command){.steer_rad = atan(CAR_WHEELBASE_M * curvature) - car->bias_rad,
                           .acceleration_m_per_s2 = acceleration};
}
