/* How to steer, and how fast to go. Each law is for the moment at which its command takes effect.
 */
#include "control.h"

#define AIM_M 0.45 /* ahead of the bumper, where the camera sees the lane best */

#define SPEED_GAIN_PER_S 4.0
#define STANDING_GAP_M 0.3
#define TIME_GAP_S 0.7
#define MOVING_M_PER_S 0.3 /* what is slower is stopped for, and not followed */

#define WALKER_NEAR_M 0.5   /* to the lane's middle */
#define WALKER_M_PER_S 1.3  /* at which to pass one who is that near, */
#define LEAVING_M_PER_S 0.2 /* unless they walk away faster than this */

/* Pure pursuit: the rear axle takes the circle that leads to a point of the lane ahead. On a steady
 * bend that is the bend itself, and an offset dies away within about three times the distance to
 * the point, at any speed. */
double law_steer_rad(const belief *car) {
    const double x_m = CAR_REAR_AXLE_M + AIM_M, y_m = lane_y_m(&car->lane, AIM_M);
    const double curvature_per_m = 2 * y_m / (x_m * x_m + y_m * y_m);
    return drive_clamp(atan(CAR_WHEELBASE_M * curvature_per_m), -CAR_MAX_STEER_RAD,
                       CAR_MAX_STEER_RAD);
}

static double towards(const belief *car, double wanted_m_per_s) {
    return drive_clamp(SPEED_GAIN_PER_S * (wanted_m_per_s - car->speed_m_per_s), -GENTLE_M_PER_S2,
                       CAR_MAX_ACCELERATION_M_PER_S2);
}

/* The speed from which gentle braking comes down to another within a distance. */
static double speed_before(double then_m_per_s, double distance_m) {
    return sqrt(then_m_per_s * then_m_per_s + 2 * GENTLE_M_PER_S2 * fmax(distance_m, 0));
}

double law_cruise_m_per_s2(const belief *car) {
    return towards(car, CAR_CRUISE_M_PER_S);
}

/* The car must always be able to stop behind where the other would, if that braked as hard as a car
 * can. While gentle braking would do for that, it keeps its distance in comfort. */
static double stay_behind(const belief *car, double room_m, double its_m_per_s) {
    const double stop_m = room_m + its_m_per_s * its_m_per_s / (2 * CAR_MAX_BRAKING_M_PER_S2);
    /* With no room left, a car that only creeps need not stamp on its brakes. */
    const double needed = car->speed_m_per_s * car->speed_m_per_s / (2 * fmax(stop_m, 0.02));
    if (needed > GENTLE_M_PER_S2)
        return -fmin(needed, CAR_MAX_BRAKING_M_PER_S2);
    if (stop_m <= 0)
        return -GENTLE_M_PER_S2;
    return towards(car,
                   its_m_per_s > MOVING_M_PER_S ? room_m / TIME_GAP_S : speed_before(0, room_m));
}

double law_object_m_per_s2(const belief *car, const belief *seen, const drive_object *object) {
    /* What only the camera has seen is taken to stand still: fmax leaves out a NAN. */
    const double its_m_per_s = fmax(seen->speed_m_per_s - object->closing_m_per_s, 0);
    const double gap_m = object->gap_m + its_m_per_s * (car->time_s - seen->time_s) -
                         (car->travelled_m - seen->travelled_m);
    if (object->in_path)
        return stay_behind(car, gap_m - STANDING_GAP_M, its_m_per_s);
    const bool leaves = copysign(1, object->left_m) * object->left_m_per_s > LEAVING_M_PER_S;
    if (object->kind == KIND_WALKER && fabs(object->left_m) < WALKER_NEAR_M && !leaves)
        return towards(car, speed_before(WALKER_M_PER_S, gap_m - STANDING_GAP_M));
    return CAR_MAX_ACCELERATION_M_PER_S2;
}
