/* How finely a list's points were measured. The defaults of clustering and tracking follow from it.
 */
#ifndef CHL_DETECT_RESOLUTION_H
#define CHL_DETECT_RESOLUTION_H

#include "chirpline/lists.h"
#include "core/error.h"
#include "core/numeric.h"

#include <jansson.h>

/* What a radar measures: metres, radians, radians, and metres per second. */
typedef enum chl_axis { CHL_RANGE, CHL_AZIMUTH, CHL_ELEVATION, CHL_VELOCITY, CHL_AXES } chl_axis;

typedef struct chl_resolution {
    double cell[CHL_AXES];  /* angles at boresight; infinite if the axis tells nothing */
    double error[CHL_AXES]; /* a stated standard deviation, or NAN to go by the cell and the SNR */
    double first[CHL_AXES], extent[CHL_AXES]; /* where points can lie */
    double position_error_m;                  /* a further error, alike in all directions */
    double glint_m;               /* a further standard deviation, across the beam alone */
    double velocity_span_m_per_s; /* velocities are known modulo this; 0 if outright */
    double channels;              /* that each have a point's snr_db */
} chl_resolution;

/* A point on those axes, with NAN for what was not measured. */
typedef struct chl_measurement {
    double value[CHL_AXES], variance[CHL_AXES];
} chl_measurement;

/* Refuses a port that is no list of points. One without a radar needs chl_resolution_describe. */
chl_status chl_resolution_of(const chl_port *port, chl_resolution *resolution, chl_error *error);

/* Makes the description of such a port. Release it with json_decref. */
chl_status chl_resolution_describe(const chl_resolution *resolution, json_t **description,
                                   chl_error *error);

chl_measurement chl_measurement_of(const chl_resolution *resolution, const chl_point *point);

/* a - b on an axis, the short way round. */
CHL_INLINE double chl_axis_difference(const chl_resolution *resolution, int axis, double a,
                                      double b) {
    const double period = axis == CHL_VELOCITY  ? resolution->velocity_span_m_per_s
                          : axis == CHL_AZIMUTH ? 2 * CHL_PI
                                                : 0;
    return period > 0 && fabs(a - b) > period / 2 ? chl_wrap(a - b, period) : a - b;
}

/* Guesses at what the radar watches. One that sees further is taken to watch larger and faster
 * things: people in a room, cars on a road, aircraft. */
double chl_usual_size_m(const chl_resolution *resolution);
double chl_usual_top_speed_m_per_s(const chl_resolution *resolution);

#endif
