/* The simulated world. Only the stages `world` and `world_samples` include this: it is the truth,
 * which the rest of the example must work out from pixels and echoes.
 *
 *   world_track.c    the road
 *   world_traffic.c  what is on it, and how that moves
 *   world_car.c      the car's motion, its score, and a driver who knows the truth
 *   world_shapes.c   what things look like, and where they are in the picture
 *   world_camera.c   light, sky, ground and the sensor; world_paint.c draws things on them
 *   world_radar.c    things as scatterers */
#ifndef DRIVE_WORLD_H
#define DRIVE_WORLD_H

#include "car.h"
#include "stages.h"

#define WORLD_PERIOD_S (1.0 / 30)

/* SplitMix64. The state may start at any value. */
static inline uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Draw one number in a statement: C leaves the order within an expression to the compiler. */
static inline double random_in(uint64_t *state, double low, double high) {
    return low + (high - low) * (double)(random_bits(state) >> 11) * 0x1p-53;
}

static inline bool random_chance(uint64_t *state, double probability) {
    return random_in(state, 0, 1) < probability;
}

/* A state for each use of a seed, so that one use's draws do not shift another's. */
static inline uint64_t random_stream(uint64_t seed, uint64_t use) {
    uint64_t state = random_bits(&seed) ^ use;
    return random_bits(&state);
}

enum { FOR_TRACK, FOR_TRAFFIC, FOR_POSTS, FOR_CAR, FOR_LIGHT, FOR_NOISE, FOR_SAMPLE };

typedef struct vec {
    double x, y;
} vec;

/* Axes in the plane: their origin, and the unit vector of their x. */
typedef struct pose {
    vec at, forward;
} pose;

/* A direction, and a point, from a pose's own axes to those that it is given on; and back. */
static inline vec turn_out(pose axes, vec v) {
    const vec f = axes.forward;
    return (vec){f.x * v.x - f.y * v.y, f.y * v.x + f.x * v.y};
}

static inline vec point_out(pose axes, vec v) {
    const vec turned = turn_out(axes, v);
    return (vec){axes.at.x + turned.x, axes.at.y + turned.y};
}

static inline vec turn_in(pose axes, vec v) {
    const vec f = axes.forward;
    return (vec){f.x * v.x + f.y * v.y, f.x * v.y - f.y * v.x};
}

static inline vec point_in(pose axes, vec v) {
    return turn_in(axes, (vec){v.x - axes.at.x, v.y - axes.at.y});
}

static inline pose pose_in(pose axes, pose other) {
    return (pose){point_in(axes, other.at), turn_in(axes, other.forward)};
}

/* The track. A place is so far along the middle of the car's lane, and so far to the left of it. */

enum { WORLD_LONGEST_S = 3600, TRACK_POINTS_PER_M = 8, TRACK_LONGEST_M = 11000 };

typedef struct track_point {
    pose pose;
    double curvature_per_m;
} track_point;

typedef struct world_track {
    int count;
    track_point points[TRACK_LONGEST_M * TRACK_POINTS_PER_M];
} world_track;

typedef struct place {
    double along_m, left_m;
    const track_point *nearest;
} place;

void track_lay(world_track *track, uint64_t seed, double length_m);
place track_locate(const world_track *track, vec point);

/* The pose at a place, turned so far to the left of the track's direction. */
pose track_pose(const world_track *track, double along_m, double left_m, double turn_rad);

/* Things. */

typedef struct rgb {
    float r, g, b; /* in proportion to the light */
} rgb;

enum { KIND_POST = KINDS, MAX_THINGS = 64 };

typedef enum thing_role { STAYS, LEADS, BLOCKS, CROSSES } thing_role;

typedef struct thing {
    int kind;
    double length_m, width_m, height_m;
    rgb colour;
    uint64_t looks; /* picks the details */
    double along_m, left_m, turn_rad;
    pose pose; /* of its middle, in the world */
    vec velocity;
    double yaw_rad_per_s;
    double speed_m_per_s; /* on its own way, which for all but cars is across the track */
    bool braking, touched;

    thing_role role;
    uint64_t random;
    bool started;
    double pace_m_per_s; /* the speed that it wants */
    double timer_s;
    double brake_at_m, leave_at_m; /* a lead car's plans */
    double patience_s;             /* how much longer an obstacle stays before a standing car */
    double notice_s, goal_m;       /* a walker's warning, and the left_m that it walks to */
} thing;

typedef struct world_car {
    pose pose;   /* the axes of car.h */
    place place; /* of their origin */
    double heading_rad, speed_m_per_s, yaw_rad_per_s;
    double steer_rad, acceleration_m_per_s2; /* as far as the actuators have got */
    double bias_rad;                         /* what its wheels add to any steering */
} world_car;

typedef struct world_scene {
    world_track track;
    world_car car;
    thing things[MAX_THINGS];
    int count;
    uint64_t traffic_random, post_random;
    double next_hazard_m, next_posts_m;
    thing_role last_hazard;
} world_scene;

/* Starts again with an empty road, which has posts from `from_m` on. */
void traffic_clear(world_scene *scene, uint64_t seed, double from_m);

/* Adds a thing of seeded size and looks, which stays where it is. NULL if there is no room. */
thing *traffic_add(world_scene *scene, int kind, double along_m, double left_m, double turn_rad);

/* These bring in what the car is coming to, and the first also takes away what it has left. */
void traffic_renew_posts(world_scene *scene);
void traffic_renew_hazards(world_scene *scene);

void traffic_move(world_scene *scene, double step_s);

/* How far a walker's legs are swung, from -1 to 1, and the rate of that. */
double walker_swing(const thing *walker, double *per_s);
#define WALKER_REACH_M 0.025 /* of a foot, at full swing */

/* The car. */

typedef struct world_score {
    int collisions, lane_departures;
    bool outside;
    double distance_m, least_gap_m, greatest_offset_m, hardest_braking_m_per_s2, rested_s;
} world_score;

void car_put(world_scene *scene, double along_m, double left_m, double turn_rad);

/* Moves the car for a short step from `time_s` on, and scores where it then is. */
void car_move(world_scene *scene, const drive_command *command, double time_s, double step_s,
              world_score *score);

drive_command car_autopilot(const world_scene *scene);

/* The sensors. */

/* A box that may lean and taper: a level rectangle at its foot, and one at its head. */
typedef struct part {
    struct level {
        double x_m, y_m, z_m, length_m, width_m;
    } foot, head;
    rgb colour;
    bool glows;
} part;

typedef struct corner {
    double x_m, y_m, z_m;
} corner;

enum { MAX_PARTS = 12 };

/* A thing's parts on its own axes, in the order in which to paint them for an eye at `eye`. */
int shape_parts(const thing *it, vec eye, part parts[MAX_PARTS]);

/* The foot's corners, anticlockwise from above, and then the head's, for a thing at `where`. */
void shape_corners(const part *box, pose where, corner corners[8]);

/* The things, nearest to the car first. */
void shape_sort(const world_scene *scene, const thing *sorted[MAX_THINGS]);

/* What a perfect detector would give, with the share of each box that shows as its confidence. */
int shape_sightings(const world_scene *scene, chl_sighting *sightings, int room);

typedef struct world_light {
    corner to_sun; /* a unit vector, in the world */
    rgb sun, ambient, zenith, horizon, asphalt, paint, verge, gain;
    double dapple, clouds, noise, shift;
} world_light;

enum { TEXTURE_SIDE = 128, NOISE_COUNT = 8192 };

typedef struct world_camera {
    world_light light;
    uint64_t random;
    float r[CAMERA_HEIGHT][CAMERA_WIDTH], g[CAMERA_HEIGHT][CAMERA_WIDTH],
        b[CAMERA_HEIGHT][CAMERA_WIDTH];
    float texture[TEXTURE_SIDE][TEXTURE_SIDE], noise[NOISE_COUNT + CAMERA_WIDTH];
} world_camera;

static inline rgb rgb_scale(rgb c, double factor) {
    return (rgb){c.r * (float)factor, c.g * (float)factor, c.b * (float)factor};
}

static inline rgb rgb_mix(rgb from, rgb to, float share) {
    return (rgb){from.r + share * (to.r - from.r), from.g + share * (to.g - from.g),
                 from.b + share * (to.b - from.b)};
}

/* A surface of this colour, where `facing` is the cosine of its angle to the sun. */
static inline rgb light_on(const world_light *light, rgb colour, double facing) {
    const rgb sun = rgb_scale(light->sun, facing > 0 ? facing : 0), all = light->ambient;
    return (rgb){colour.r * (sun.r + all.r), colour.g * (sun.g + all.g),
                 colour.b * (sun.b + all.b)};
}

/* The share of the horizon's colour in what is so far away. */
static inline float haze_at(double distance_m) {
    return (float)(distance_m * distance_m / (distance_m * distance_m + 4000));
}

void camera_build(world_camera *camera);
void camera_seed(world_camera *camera, uint64_t seed);

/* Without a scene the lens is covered. */
void camera_shoot(world_camera *camera, const world_scene *scene, uint8_t *pixels);

void paint_things(world_camera *camera, const world_scene *scene);

/* The nearest things' scatterers, as many as there is room for. */
int radar_scatterers(const world_scene *scene, chl_scatterer *scatterers, int room);

#endif
