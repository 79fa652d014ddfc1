/* Positions on the WGS84 ellipsoid. */
#ifndef CHL_RADAR_GEODESY_H
#define CHL_RADAR_GEODESY_H

#include "radar/vector.h"

#define CHL_WGS84_RADIUS_M 6378137.0
#define CHL_WGS84_FLATTENING (1 / 298.257223563)

typedef struct chl_geodetic {
    double latitude, longitude; /* radians */
    double height_m;            /* above the ellipsoid */
} chl_geodetic;

/* From the Earth's centre: x towards longitude 0, and z towards the north pole. */
CHL_INLINE chl_vector chl_earth_centred(chl_geodetic place) {
    const double squared_eccentricity = CHL_WGS84_FLATTENING * (2 - CHL_WGS84_FLATTENING);
    const double sine = sin(place.latitude);
    const double normal_m = CHL_WGS84_RADIUS_M / sqrt(1 - squared_eccentricity * sine * sine);
    const double from_axis_m = (normal_m + place.height_m) * cos(place.latitude);
    const chl_vector centred = {from_axis_m * cos(place.longitude),
                                from_axis_m * sin(place.longitude),
                                (normal_m * (1 - squared_eccentricity) + place.height_m) * sine};
    return centred;
}

CHL_INLINE chl_vector chl_east_north_up(chl_geodetic origin, chl_geodetic place) {
    const chl_vector offset = chl_vector_minus(chl_earth_centred(place), chl_earth_centred(origin));
    const double outwards = offset.x * cos(origin.longitude) + offset.y * sin(origin.longitude);
    const chl_vector local = {offset.y * cos(origin.longitude) - offset.x * sin(origin.longitude),
                              offset.z * cos(origin.latitude) - outwards * sin(origin.latitude),
                              offset.z * sin(origin.latitude) + outwards * cos(origin.latitude)};
    return local;
}

#endif
