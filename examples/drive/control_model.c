/* Dead reckoning, with the data sheet's bicycle model. It bridges the delay from a frame to its
 * command's effect, and it steers the car when the camera cannot. */
#include "control.h"

#define STEP_S 0.005
#define LONGEST_S 4.0 /* of a prediction; a longer gap in the frames takes longer steps */

void model_log(command_log *log, const drive_command *command, double effect_s) {
    log->entries[log->count++ % REMEMBERED_COMMANDS] = (struct logged){*command, effect_s};
}

static drive_command command_at(const command_log *log, double time_s) {
    for (int64_t i = log->count - 1; i >= 0 && i >= log->count - REMEMBERED_COMMANDS; i--)
        if (log->entries[i % REMEMBERED_COMMANDS].effect_s <= time_s)
            return log->entries[i % REMEMBERED_COMMANDS].command;
    return (drive_command){0};
}

/* The lane as the car sees it after a short way, on which it turns about its rear axle. Angles are
 * small. A bend is taken to go on as it is, once the car is past the part that was seen. */
static void move_lane(drive_lane *lane, double way_m, double turn_rad) {
    lane->offset_m += lane->slope * way_m - CAR_REAR_AXLE_M * turn_rad;
    lane->slope += lane->curvature_per_m * way_m - turn_rad;
    lane->reach_m -= way_m;
    if (lane->reach_m < 0)
        lane->change_per_m2 = 0;
    lane->curvature_per_m += lane->change_per_m2 * way_m;
}

static void step(belief *car, const drive_command *command, double step_s) {
    const double share = -expm1(-step_s / CAR_LAG_S), most_rad = CAR_STEER_RAD_PER_S * step_s;
    car->steer_rad +=
        drive_clamp(share * (command->steer_rad - car->steer_rad), -most_rad, most_rad);
    car->acceleration_m_per_s2 +=
        share * (command->acceleration_m_per_s2 - car->acceleration_m_per_s2);
    car->speed_m_per_s = fmax(car->speed_m_per_s + car->acceleration_m_per_s2 * step_s, 0);
    const double way_m = car->speed_m_per_s * step_s;
    move_lane(&car->lane, way_m, way_m * tan(car->steer_rad) / CAR_WHEELBASE_M);
    car->travelled_m += way_m;
    car->time_s += step_s;
}

belief model_predict(belief car, const command_log *log, double until_s) {
    const double span_s = until_s - car.time_s;
    const int steps = (int)ceil(drive_clamp(span_s, 0, LONGEST_S) / STEP_S);
    for (int i = 0; i < steps; i++) {
        const drive_command command = command_at(log, car.time_s + span_s / steps / 2);
        step(&car, &command, span_s / steps);
    }
    car.time_s = until_s;
    return car;
}
