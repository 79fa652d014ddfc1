#include "sim/truth.h"

#include "sim/echo.h"
#include "sim/person.h"

static chl_glimpse sight(const chl_scene *scene, const chl_leg *point, double rcs_m2,
                         double time_s) {
    const chl_vector origin = {0, 0, 0};
    chl_model model = chl_model_of(scene);
    model.middle_s = 0; /* the truth is that of the instant */
    const chl_chirp chirp = chl_chirp_at(scene, time_s);
    const chl_look look = chl_look_between(&model, &chirp, origin, origin);
    const chl_trip trip = chl_trip_to(&model, &look, point->position_m, point->velocity_m_per_s);
    const chl_way out = chl_way_to(&look.transmitter, point->position_m, point->velocity_m_per_s);
    const chl_way back = chl_way_to(&look.receiver, point->position_m, point->velocity_m_per_s);
    const chl_axes *body = &chirp.receiver.body;
    const chl_vector relative_m = {chl_vector_dot(back.offset_m, body->forward),
                                   chl_vector_dot(back.offset_m, body->left),
                                   chl_vector_dot(back.offset_m, body->up)};
    const double rate = (chl_way_rate(&out) + chl_way_rate(&back)) / 2;
    const double pattern = (double)trip.pattern * trip.pattern;
    return (chl_glimpse){
        .exists = true,
        .position_m = point->position_m,
        .velocity_m_per_s = point->velocity_m_per_s,
        .relative_m = relative_m,
        .range_m = trip.range_m,
        .range_rate_m_per_s = rate,
        .doppler_hz = -2 * rate / chl_wavelength_m(&scene->radar),
        .azimuth = atan2(relative_m.y, relative_m.x),
        .elevation = atan2(relative_m.z, hypot(relative_m.x, relative_m.y)),
        .pattern = pattern,
        .power_w = rcs_m2 * pattern * trip.loss * trip.loss / CHL_SQUARED_UV_PER_W,
        .place = chl_place_of(&scene->radar, trip.range_m),
    };
}

static chl_leg leg_of(const chl_body_point *point) {
    return (chl_leg){0, point->position_m, point->velocity_m_per_s};
}

chl_glimpse chl_sight_target(const chl_scene *scene, int64_t target, double time_s) {
    chl_leg now;
    const bool exists = chl_target_at(&scene->targets[target], scene->legs, time_s, &now);
    const chl_person *person = chl_person_of(scene, target);
    if (person) {
        chl_body_point points[CHL_PERSON_POINTS];
        chl_person_points(person, time_s, points);
        now = leg_of(&points[0]);
    }
    chl_glimpse sighting = sight(scene, &now, scene->targets[target].rcs_m2, time_s);
    sighting.exists = exists;
    return sighting;
}

chl_glimpse chl_sight_fastest(const chl_scene *scene, const chl_person *person, double centroid_hz,
                              double time_s) {
    chl_body_point points[CHL_PERSON_POINTS];
    chl_person_points(person, time_s, points);
    chl_glimpse fastest = {.doppler_hz = centroid_hz};
    for (int i = 0; i < CHL_PERSON_POINTS; i++) {
        const chl_leg now = leg_of(&points[i]);
        const chl_glimpse seen = sight(scene, &now, 1, time_s);
        if (fabs(seen.doppler_hz - centroid_hz) >= fabs(fastest.doppler_hz - centroid_hz))
            fastest = seen;
    }
    return fastest;
}

chl_glimpse chl_sight_point(const chl_scene *scene, chl_vector position_m, double rcs_m2,
                            double time_s) {
    return sight(scene, &(chl_leg){.position_m = position_m}, rcs_m2, time_s);
}
