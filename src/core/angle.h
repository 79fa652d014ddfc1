/* Angles are radians inside, and degrees in files and messages. */
#ifndef CHL_CORE_ANGLE_H
#define CHL_CORE_ANGLE_H

#include "core/numeric.h"

static inline double chl_radians(double degrees) {
    return degrees * (CHL_PI / 180);
}

static inline double chl_degrees(double radians) {
    return radians * (180 / CHL_PI);
}

#endif
