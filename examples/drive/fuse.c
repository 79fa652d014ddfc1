/* The `fuse` stage: the radar's tracks and the camera's sightings, as objects relative to the lane.
 *
 * The radar is enough by itself, since the network may be shed. The camera adds what kind of thing
 * a track is, so that a walker is heeded before they step into the lane; a second opinion of its
 * bearing; and what the radar has missed. Nothing that it says takes a track out of the path. */
#include "car.h"
#include "stages.h"

#include <stdlib.h>
#include <string.h>

enum { LANE, TRACKS, SIGHTINGS };
enum { MAX_OBJECTS = 64 };

/* The lane is not known further out. It is twice what the car needs to stop gently. */
#define FURTHEST_M 2.6

/* An echo may come from any part of a thing, so the path is as wide as the lane. To be out of it
 * again a thing must be a little further, or noise would have the car start and stop. */
#define PATH_M (LANE_WIDTH_M / 2)
#define CLEAR_M 0.05

#define SETTLED_HITS 8  /* before so many detections, a track's sideways speed is noise */
#define FORESIGHT_S 0.6 /* for which a walker is taken to keep their way */

#define STALEST_S 0.11 /* of sightings that are still used */
#define MATCH_M 0.15   /* between a sighting and its track, beyond their size and errors */

typedef struct fuser {
    drive_lane lane; /* the last that was found. The car follows it, so it changes slowly. */
    drive_object before[MAX_OBJECTS];
    int count_before;
} fuser;

/* A point, in terms of the nearest point of the lane's middle, and the lane's direction there. */
typedef struct lane_place {
    double along_m, left_m, cosine, sine;
} lane_place;

/* Slides along the tangent to the foot of the perpendicular. The arc's length is by Simpson's
 * rule. */
static lane_place place_on(const drive_lane *lane, double x_m, double y_m) {
    lane_place at;
    double foot_m = x_m;
    for (int pass = 0; pass < 3; pass++) {
        const double slope = lane_slope(lane, foot_m);
        const double ahead_m = x_m - foot_m, beside_m = y_m - lane_y_m(lane, foot_m);
        at.cosine = 1 / hypot(1, slope);
        at.sine = slope * at.cosine;
        at.left_m = beside_m * at.cosine - ahead_m * at.sine;
        foot_m += (ahead_m * at.cosine + beside_m * at.sine) * at.cosine;
    }
    const double middle = hypot(1, lane_slope(lane, foot_m / 2));
    at.along_m = foot_m * (hypot(1, lane->slope) + 4 * middle + 1 / at.cosine) / 6;
    return at;
}

static double dot(const double vector[static 3], const double axis[static 3]) {
    return vector[0] * axis[0] + vector[1] * axis[1];
}

/* A track's velocity is over the ground, in the fixed frame of `ego`. */
static drive_object from_track(const drive_lane *lane, const chl_track *track, const chl_ego *ego) {
    const double azimuth_rad = track->azimuth_deg * DRIVE_PI / 180;
    const double x_m = track->range_m * cos(azimuth_rad), y_m = track->range_m * sin(azimuth_rad);
    const double velocity[3] = {track->vx_m_per_s, track->vy_m_per_s, 0};
    const double forward = dot(velocity, ego->forward), left = dot(velocity, ego->left);
    const lane_place at = place_on(lane, x_m, y_m);
    const double own_speed = dot(ego->velocity_m_per_s, ego->forward);
    return (drive_object){.track = track->track,
                          .gap_m = at.along_m,
                          .closing_m_per_s = own_speed - (forward * at.cosine + left * at.sine),
                          .left_m = at.left_m,
                          .left_m_per_s =
                              track->hits < SETTLED_HITS ? 0 : left * at.cosine - forward * at.sine,
                          .kind = NAN,
                          .x_m = x_m,
                          .y_m = y_m};
}

static drive_object from_sighting(const drive_lane *lane, const chl_sighting *seen) {
    const lane_place at = place_on(lane, seen->x_m, seen->y_m);
    return (drive_object){.gap_m = at.along_m,
                          .closing_m_per_s = NAN,
                          .left_m = at.left_m,
                          .left_m_per_s = NAN,
                          .kind = seen->kind,
                          .x_m = seen->x_m,
                          .y_m = seen->y_m};
}

/* Below 1 if they may be one thing. A camera knows the bearing far better than the distance. */
static double mismatch(const drive_object *object, const chl_sighting *seen, double age_s) {
    const double range_m = hypot(object->x_m, object->y_m) + object->closing_m_per_s * age_s;
    const double turn_rad = atan2(object->y_m, object->x_m) - atan2(seen->y_m, seen->x_m);
    return hypot((range_m - hypot(seen->x_m, seen->y_m)) / (MATCH_M + 3 * seen->position_error_m),
                 turn_rad * range_m / (MATCH_M + seen->width_m / 2));
}

/* Gives a sighting to the track that suits it best. False if none does. */
static bool match(const drive_lane *lane, const chl_sighting *seen, double age_s,
                  drive_object *tracked, int count) {
    drive_object *best = NULL;
    double least = 1;
    for (drive_object *object = tracked; object < tracked + count; object++) {
        const double apart = mismatch(object, seen, age_s);
        if (apart < least)
            best = object, least = apart;
    }
    if (!best)
        return false;
    best->kind = seen->kind;
    const double scale = hypot(best->x_m, best->y_m) / hypot(seen->x_m, seen->y_m);
    const double left_m = place_on(lane, scale * seen->x_m, scale * seen->y_m).left_m;
    if (fabs(left_m) < fabs(best->left_m))
        best->left_m = left_m;
    return true;
}

/* Whether its place, or the stretch that a walker is about to cross, meets the path. Larger things
 * get no foresight: their echoes wander along their sides, which looks like sideways motion. */
static bool is_in_path(const drive_object *object, bool was) {
    const double path_m = PATH_M + (was ? CLEAR_M : 0);
    const bool walks = object->kind == KIND_WALKER && object->track;
    const double later_m = object->left_m + (walks ? object->left_m_per_s * FORESIGHT_S : 0);
    return fmin(object->left_m, later_m) < path_m && fmax(object->left_m, later_m) > -path_m;
}

/* A track keeps its kind while the camera has nothing to say. */
static void judge(const fuser *self, drive_object *object) {
    bool was = false;
    for (const drive_object *old = self->before; old < self->before + self->count_before; old++) {
        if (!object->track || old->track != object->track)
            continue;
        was = old->in_path;
        if (isnan(object->kind))
            object->kind = old->kind;
    }
    object->in_path = is_in_path(object, was);
}

static bool is_ahead(const drive_object *object) {
    return object->x_m > 0 && hypot(object->x_m, object->y_m) < FURTHEST_M;
}

static int list_objects(const drive_lane *lane, const chl_frame *in, drive_object *objects) {
    const chl_track *tracks = chl_list_items(&in[TRACKS], 0);
    const chl_ego *ego = in[TRACKS].fields[CHL_FIELD_EGO].data;
    int count = 0;
    for (int64_t i = 0; i < chl_list_length(&in[TRACKS], 0); i++) {
        objects[count] = from_track(lane, &tracks[i], ego);
        count += is_ahead(&objects[count]);
    }
    const int tracked = count;
    const double age_s = in[LANE].time_s - in[SIGHTINGS].time_s;
    if (in[SIGHTINGS].sequence < 0 || fabs(age_s) > STALEST_S)
        return count;
    const chl_sighting *sightings = chl_list_items(&in[SIGHTINGS], 0);
    for (int64_t i = 0; i < chl_list_length(&in[SIGHTINGS], 0); i++) {
        if (match(lane, &sightings[i], age_s, objects, tracked))
            continue;
        objects[count] = from_sighting(lane, &sightings[i]);
        count += is_ahead(&objects[count]);
    }
    return count;
}

/* Without echoes, `ego` repeats its last velocity, which is then no measurement. */
static chl_ego measured_ego(const chl_frame *in) {
    const chl_track *tracks = chl_list_items(in, 0);
    chl_ego ego = *(const chl_ego *)in->fields[CHL_FIELD_EGO].data;
    int heard = 0;
    for (int64_t i = 0; i < chl_list_length(in, 0); i++)
        heard += tracks[i].misses == 0;
    if (heard < 3)
        ego.velocity_m_per_s[0] = ego.velocity_m_per_s[1] = ego.velocity_m_per_s[2] = NAN;
    return ego;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    fuser *self = state;
    if (!in[LANE].fields[CHL_FIELD_SAMPLES].rows)
        return CHL_OK;
    const drive_lane *lane = chl_list_items(&in[LANE], 0);
    if (lane->confidence >= LANE_TRUSTED)
        self->lane = *lane;
    drive_object *objects = chl_list_items(out, 0);
    const int count = list_objects(&self->lane, in, objects);
    for (int i = 0; i < count; i++)
        judge(self, &objects[i]);
    memcpy(self->before, objects, (size_t)count * sizeof *objects);
    *chl_list_found(out, 0) = self->count_before = count;
    *(chl_ego *)out->fields[CHL_FIELD_EGO].data = measured_ego(&in[TRACKS]);
    return CHL_OK;
}

static chl_status plan(const void *config, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)config, (void)planned;
    DRIVE_TRY(drive_expect_records(&in[LANE], "lane", LANE_COLUMNS, error));
    DRIVE_TRY(drive_expect(&in[TRACKS], "tracks", CHL_CONTENT_TRACKS, error));
    DRIVE_TRY(drive_expect(&in[SIGHTINGS], "sightings", CHL_CONTENT_SIGHTINGS, error));
    if (!in[TRACKS].fields[CHL_FIELD_EGO].type)
        return drive_refuse(error, "tracks: expected the radar's own motion with them; put an "
                                   "`ego` stage before `track`");
    const long long most = in[TRACKS].fields[CHL_FIELD_SAMPLES].channels +
                           in[SIGHTINGS].fields[CHL_FIELD_SAMPLES].channels;
    if (most > MAX_OBJECTS)
        return drive_refuse(error,
                            "expected room for at most %d tracks and sightings together, found "
                            "%lld; lower max_tracks",
                            MAX_OBJECTS, most);
    layout->out[0] = drive_list_port(&in[LANE], CHL_CONTENT_SAMPLES, OBJECT_COLUMNS, MAX_OBJECTS,
                                     sizeof(drive_object));
    layout->out[0].fields[CHL_FIELD_EGO] = in[TRACKS].fields[CHL_FIELD_EGO];
    layout->state_bytes = sizeof(fuser);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)planned, (void)context;
    return drive_allocate(state, sizeof(fuser), error);
}

static void reset(void *state) {
    *(fuser *)state = (fuser){0};
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .reset = reset, .destroy = free};

const chl_operator drive_fuse = {
    CHL_OPERATOR("fuse"),
    .summary = "place the radar's tracks and the camera's sightings relative to the lane",
    .inputs = "lane|tracks|sightings",
    .outputs = "objects",
    .plan = plan,
    .cpu = &cpu,
};
