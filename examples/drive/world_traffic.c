/* What is on the road. Hazards come one after another, each on a stretch of its own, so they never
 * meet each other. The seed fixes where they are, and each begins to move as the car comes near,
 * so that every driver gets the same warning. */
#include "world.h"

#define SIGHT_M 16.0 /* things come in this far ahead, where they are a pixel wide */
#define LANE_CHANGE_M 1.8
#define PARKING_M 2.8 /* from where a lead car begins to leave the lane */
#define WALKER_M_PER_S2 2.5

static rgb random_colour(uint64_t *random) {
    static const rgb colours[] = {{.55f, .03f, .03f}, {.03f, .10f, .50f}, {.75f, .55f, .03f},
                                  {.70f, .70f, .68f}, {.04f, .30f, .12f}, {.03f, .03f, .04f},
                                  {.80f, .20f, .02f}, {.25f, .28f, .32f}, {.40f, .22f, .09f}};
    const size_t count = sizeof colours / sizeof *colours;
    const rgb first = colours[random_bits(random) % count];
    const rgb second = colours[random_bits(random) % count];
    return rgb_mix(first, second, (float)random_in(random, 0, 0.15));
}

void traffic_clear(world_scene *scene, uint64_t seed, double from_m) {
    scene->count = 0;
    scene->traffic_random = random_stream(seed, FOR_TRAFFIC);
    scene->post_random = random_stream(seed, FOR_POSTS);
    scene->next_posts_m = ceil(from_m);
    scene->next_hazard_m = from_m + random_in(&scene->traffic_random, 1.5, 2.5);
    scene->last_hazard = STAYS;
}

thing *traffic_add(world_scene *scene, int kind, double along_m, double left_m, double turn_rad) {
    /* The least and the greatest length, width and height. */
    static const double sizes_m[][3][2] = {
        [KIND_CAR] = {{0.38, 0.46}, {0.17, 0.20}, {0.13, 0.16}},
        [KIND_OBSTACLE] = {{0.10, 0.16}, {0.10, 0.20}, {0.09, 0.15}},
        [KIND_WALKER] = {{0.06, 0.06}, {0.06, 0.07}, {0.15, 0.19}},
        [KIND_POST] = {{0.016, 0.016}, {0.016, 0.016}, {0.10, 0.10}}};
    uint64_t random = random_bits(kind == KIND_POST ? &scene->post_random : &scene->traffic_random);
    if (scene->count == MAX_THINGS)
        return NULL;
    thing *it = &scene->things[scene->count++];
    *it = (thing){.kind = kind, .along_m = along_m, .left_m = left_m, .turn_rad = turn_rad};
    it->pose = track_pose(&scene->track, along_m, left_m, turn_rad);
    it->length_m = random_in(&random, sizes_m[kind][0][0], sizes_m[kind][0][1]);
    it->width_m = random_in(&random, sizes_m[kind][1][0], sizes_m[kind][1][1]);
    it->height_m = random_in(&random, sizes_m[kind][2][0], sizes_m[kind][2][1]);
    it->colour = random_colour(&random);
    it->looks = random_bits(&random);
    it->random = random;
    return it;
}

/* Posts stand near whole metres, and whatever crosses the verge does so half way between. */
void traffic_renew_posts(world_scene *scene) {
    const double car_m = scene->car.place.along_m;
    for (int i = scene->count - 1; i >= 0; i--)
        if (scene->things[i].along_m < car_m - 2)
            scene->things[i] = scene->things[--scene->count];
    while (scene->next_posts_m < car_m + SIGHT_M) {
        uint64_t *random = &scene->post_random;
        traffic_add(scene, KIND_POST, scene->next_posts_m + random_in(random, -0.3, 0.3), -0.62, 0);
        traffic_add(scene, KIND_POST, scene->next_posts_m + random_in(random, -0.3, 0.3), 1.0, 0);
        scene->next_posts_m++;
    }
}

/* Each of these returns where its stretch ends. */

static double add_lead(world_scene *scene, double along_m) {
    thing *it = traffic_add(scene, KIND_CAR, along_m, 0, 0);
    if (!it)
        return along_m;
    it->role = LEADS;
    const double stay_m = 4 + 12 * pow(random_in(&it->random, 0, 1), 2);
    it->leave_at_m = along_m + stay_m;
    it->brake_at_m = along_m + stay_m * random_in(&it->random, 0.5, 0.9);
    if (random_chance(&it->random, 0.5))
        it->brake_at_m = INFINITY;
    return it->leave_at_m + PARKING_M;
}

static double add_obstacle(world_scene *scene, double along_m) {
    const double left_m = random_in(&scene->traffic_random, -0.08, 0.08);
    const double turn_rad = random_in(&scene->traffic_random, -0.3, 0.3);
    thing *it = traffic_add(scene, KIND_OBSTACLE, along_m, left_m, turn_rad);
    if (!it)
        return along_m;
    it->role = BLOCKS;
    it->timer_s = random_in(&it->random, 2.5, 7);
    it->patience_s = random_in(&it->random, 0.3, 0.9);
    it->pace_m_per_s = 0.6;
    it->goal_m = -0.55;
    return along_m;
}

static double add_walker(world_scene *scene, double along_m) {
    const bool leftwards = random_chance(&scene->traffic_random, 0.65);
    thing *it = traffic_add(scene, KIND_WALKER, along_m, leftwards ? -0.45 : 0.82,
                            (leftwards ? 1 : -1) * DRIVE_PI / 2);
    if (!it)
        return along_m;
    it->role = CROSSES;
    it->goal_m = leftwards ? 0.9 : -0.55;
    it->pace_m_per_s = random_in(&it->random, 0.3, 0.55);
    it->notice_s = random_in(&it->random, 0.55, 1.1);
    return along_m;
}

/* Something harmless, in the other lane or on the verge, which is no reason to brake. */
static void add_bystander(world_scene *scene, double along_m) {
    uint64_t *random = &scene->traffic_random;
    const int kind = random_chance(random, 0.4) ? KIND_CAR : KIND_OBSTACLE;
    const double side = random_chance(random, kind == KIND_CAR ? 0.8 : 0.3) ? 1 : -1;
    traffic_add(scene, kind, along_m, side * random_in(random, 0.44, 0.5), 0);
}

void traffic_renew_hazards(world_scene *scene) {
    uint64_t *random = &scene->traffic_random;
    while (scene->next_hazard_m < scene->car.place.along_m + SIGHT_M) {
        const thing_role last = scene->last_hazard;
        thing_role role = random_chance(random, 0.5) ? BLOCKS : CROSSES;
        if (last != LEADS)
            role = last == STAYS || random_chance(random, 0.25) ? LEADS
                   : last == BLOCKS                             ? CROSSES
                                                                : BLOCKS;
        const double between_posts_m = floor(scene->next_hazard_m) + 0.5;
        const double end_m = role == LEADS    ? add_lead(scene, scene->next_hazard_m)
                             : role == BLOCKS ? add_obstacle(scene, between_posts_m)
                                              : add_walker(scene, between_posts_m);
        const double free_m = random_in(random, 3.5, 6);
        if (random_chance(random, 0.7))
            add_bystander(scene, end_m + random_in(random, 1, free_m - 2.2));
        scene->next_hazard_m = end_m + free_m;
        scene->last_hazard = role;
    }
}

static void approach(thing *it, double wanted_m_per_s, double most_change_m_per_s) {
    it->speed_m_per_s = drive_clamp(wanted_m_per_s, it->speed_m_per_s - most_change_m_per_s,
                                    it->speed_m_per_s + most_change_m_per_s);
}

/* The speed from which it can just stop within a distance. */
static double stopping_speed(double distance_m, double m_per_s2) {
    return sqrt(2 * m_per_s2 * fmax(distance_m, 0));
}

/* It drives off, takes a new speed now and then, may brake to a stop once, and at last parks in
 * the other lane. It brakes less hard than the car can. */
static void lead(thing *it, double gap_m, double step_s) {
    it->started |= gap_m < 3.5;
    if (!it->started)
        return;
    const double before = it->speed_m_per_s;
    if (it->along_m > it->brake_at_m) {
        approach(it, 0, 4 * step_s);
        it->pace_m_per_s = 0;
        it->timer_s = 0.8;
        if (it->speed_m_per_s == 0)
            it->brake_at_m = INFINITY;
    } else {
        if ((it->timer_s -= step_s) < 0) {
            it->pace_m_per_s = random_in(&it->random, 1.0, 2.0);
            it->timer_s = random_in(&it->random, 1.5, 3);
        }
        const double to_go_m = it->leave_at_m + PARKING_M - it->along_m;
        approach(it, fmin(it->pace_m_per_s, stopping_speed(to_go_m, 1.3)), 1.5 * step_s);
    }
    it->braking = it->speed_m_per_s < before;
    it->along_m += it->speed_m_per_s * step_s;
    const double phase =
        DRIVE_PI * drive_clamp((it->along_m - it->leave_at_m) / LANE_CHANGE_M, 0, 1);
    it->left_m = LANE_WIDTH_M * (1 - cos(phase)) / 2;
    it->turn_rad = atan(LANE_WIDTH_M * DRIVE_PI / (2 * LANE_CHANGE_M) * sin(phase));
}

/* Goes across the track to its goal, but never into the car's side. */
static void go_across(thing *it, const world_car *car, double step_s) {
    const double way = it->goal_m > it->left_m ? 1 : -1;
    const vec seen = point_in(car->pose, it->pose.at);
    const double reach_m = fmax(it->length_m, it->width_m) / 2 + 0.02;
    double to_go_m = way * (it->goal_m - it->left_m) - 0.01;
    if (seen.x < reach_m && seen.x > -CAR_LENGTH_M - reach_m && way * seen.y < 0)
        to_go_m = fmin(to_go_m, fabs(seen.y) - CAR_WIDTH_M / 2 - reach_m - 0.03);
    approach(it, fmin(it->pace_m_per_s, stopping_speed(to_go_m, 0.8 * WALKER_M_PER_S2)),
             WALKER_M_PER_S2 * step_s);
    it->left_m += way * it->speed_m_per_s * step_s;
}

/* It is pulled to the verge once the car has stood before it, or has had it in view for long. */
static void block(thing *it, const world_car *car, double gap_m, double step_s) {
    if (gap_m < 4)
        it->timer_s -= step_s;
    if (gap_m < 2 && car->speed_m_per_s < 0.1)
        it->patience_s -= step_s;
    if (it->timer_s < 0 || it->patience_s < 0)
        go_across(it, car, step_s);
}

/* It sets out so as to reach the lane's line notice_s before a cruising or faster car is there. */
static void cross(thing *it, const world_car *car, double gap_m, double step_s) {
    const double to_line_m = fabs(it->left_m) - (LANE_WIDTH_M + it->length_m) / 2;
    const double to_line_s =
        to_line_m / it->pace_m_per_s + it->pace_m_per_s / (2 * WALKER_M_PER_S2);
    it->started |=
        gap_m < fmax(car->speed_m_per_s, CAR_CRUISE_M_PER_S) * (to_line_s + it->notice_s);
    if (it->started)
        go_across(it, car, step_s);
}

void traffic_move(world_scene *scene, double step_s) {
    for (thing *it = scene->things; it < scene->things + scene->count; it++) {
        if (it->role == STAYS)
            continue;
        const double gap_m = it->along_m - it->length_m / 2 - scene->car.place.along_m;
        if (it->role == LEADS)
            lead(it, gap_m, step_s);
        else
            (it->role == BLOCKS ? block : cross)(it, &scene->car, gap_m, step_s);
        const pose before = it->pose;
        it->pose = track_pose(&scene->track, it->along_m, it->left_m, it->turn_rad);
        it->velocity =
            (vec){(it->pose.at.x - before.at.x) / step_s, (it->pose.at.y - before.at.y) / step_s};
        it->yaw_rad_per_s = turn_in(before, it->pose.forward).y / step_s;
    }
}

double walker_swing(const thing *walker, double *per_s) {
    const double rad_per_m = 2 * DRIVE_PI / 0.2; /* two paces in 0.2 m */
    const double way = walker->turn_rad > 0 ? 1 : -1, phase = way * walker->left_m * rad_per_m;
    const double size = fmin(walker->speed_m_per_s / 0.3, 1);
    *per_s = size * cos(phase) * rad_per_m * walker->speed_m_per_s;
    return size * sin(phase);
}
