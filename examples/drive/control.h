/* The driver, in three parts:
 *
 *   control_model.c  where the car is, and will be, by the commands that it was given
 *   control_laws.c   how to steer, and how fast to go
 *   control.c        the stage, which keeps the model true and decides when to stop */
#ifndef DRIVE_CONTROL_H
#define DRIVE_CONTROL_H

#include "car.h"
#include "stages.h"

/* What the driver believes at some moment. */
typedef struct belief {
    double time_s, travelled_m, speed_m_per_s;
    double steer_rad, acceleration_m_per_s2; /* as far as the actuators have got */
    drive_lane lane;                         /* on the car's axes */
} belief;

enum { REMEMBERED_COMMANDS = 64 };

/* The latest commands, and when each takes effect. */
typedef struct command_log {
    struct logged {
        drive_command command;
        double effect_s;
    } entries[REMEMBERED_COMMANDS];
    int64_t count;
} command_log;

void model_log(command_log *log, const drive_command *command, double effect_s);

/* The belief at a later time, by dead reckoning. */
belief model_predict(belief car, const command_log *log, double until_s);

double law_steer_rad(const belief *car);

/* The most acceleration that cruising allows, and that one object does. That was measured at
 * `seen`, and the answer is for `car`, which is later. */
double law_cruise_m_per_s2(const belief *car);
double law_object_m_per_s2(const belief *car, const belief *seen, const drive_object *object);

#define GENTLE_M_PER_S2 2.0    /* the braking that is planned for */
#define EMERGENCY_M_PER_S2 3.5 /* from which it is an emergency */

#endif
