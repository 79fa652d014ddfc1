/* Things as the radar sees them. A model a tenth of the size has a hundredth of the cross-section,
 * so a car's 10 m^2 become 0.1, and a person's 1 m^2 becomes 0.01. */
#include "world.h"

#define FURTHEST_M 7.0
#define WIDEST_RAD 1.2 /* from straight ahead */

typedef struct view {
    const world_scene *scene;
    chl_scatterer *scatterers;
    int count, room;
} view;

/* Whether the line from the radar to a point crosses a thing's rectangle. It does unless they are
 * apart along one of the rectangle's axes, or across the line. */
static bool hides(const thing *it, vec radar, vec point) {
    const vec a = point_in(it->pose, radar), b = point_in(it->pose, point);
    const vec middle = {(a.x + b.x) / 2, (a.y + b.y) / 2},
              half = {(b.x - a.x) / 2, (b.y - a.y) / 2};
    const double l = it->length_m / 2, w = it->width_m / 2;
    return fabs(middle.x) < l + fabs(half.x) && fabs(middle.y) < w + fabs(half.y) &&
           fabs(middle.x * half.y - middle.y * half.x) < l * fabs(half.y) + w * fabs(half.x);
}

/* Posts and walkers are too thin to hide anything. */
static bool is_hidden(const world_scene *scene, const thing *own, vec point) {
    for (const thing *it = scene->things; it < scene->things + scene->count; it++)
        if (it != own && (it->kind == KIND_CAR || it->kind == KIND_OBSTACLE) &&
            hides(it, scene->car.pose.at, point))
            return true;
    return false;
}

/* `on` is a point on the thing's own axes, which moves forward on them at `swing_m_per_s`. */
static void add(view *seen, const thing *it, corner on, double swing_m_per_s, double rcs_m2,
                uint64_t number) {
    const world_car *car = &seen->scene->car;
    const vec point = point_out(it->pose, (vec){on.x_m, on.y_m}), at = point_in(car->pose, point);
    if (seen->count == seen->room || at.x * at.x + at.y * at.y > FURTHEST_M * FURTHEST_M ||
        fabs(at.y) >= tan(WIDEST_RAD) * at.x || is_hidden(seen->scene, it, point))
        return;
    const vec own = turn_out(
        it->pose, (vec){swing_m_per_s - it->yaw_rad_per_s * on.y_m, it->yaw_rad_per_s * on.x_m});
    const vec moves = turn_in(car->pose, (vec){it->velocity.x + own.x, it->velocity.y + own.y});
    uint64_t random = random_stream(it->looks, number);
    /* The radar's axes turn about the rear axle. */
    seen->scatterers[seen->count++] =
        (chl_scatterer){.x_m = at.x,
                        .y_m = at.y,
                        .z_m = on.z_m - RADAR_HEIGHT_M,
                        .vx_m_per_s = moves.x - car->speed_m_per_s + car->yaw_rad_per_s * at.y,
                        .vy_m_per_s = moves.y - car->yaw_rad_per_s * (at.x + CAR_REAR_AXLE_M),
                        .rcs_m2 = rcs_m2,
                        .phase_deg = random_in(&random, 0, 360)};
}

/* The middle of each side that faces the radar, which fades as it turns away, and its corners. */
static void add_box(view *seen, const thing *it, double rcs_m2) {
    static const vec around[] = {{-1, 0}, {0, 1},   {0, -1}, {1, 0},
                                 {-1, 1}, {-1, -1}, {1, 1},  {1, -1}};
    const vec radar = point_in(it->pose, seen->scene->car.pose.at);
    for (int i = 0; i < 8; i++) {
        const vec out = around[i];
        const corner on = {out.x * it->length_m / 2, out.y * it->width_m / 2, 0.4 * it->height_m};
        const vec to = {radar.x - on.x_m, radar.y - on.y_m};
        const double facing = fmax(out.x * to.x, out.y * to.y) / hypot(to.x, to.y);
        if (facing > 0)
            add(seen, it, on, 0, rcs_m2 * (i < 4 ? 0.6 * facing * facing : 0.2 * facing), i);
    }
}

/* The body, and the middle of each leg. */
static void add_walker(view *seen, const thing *it) {
    double per_s;
    const double swing = walker_swing(it, &per_s);
    add(seen, it, (corner){0, 0, 0.55 * it->height_m}, 0, 0.01, 0);
    for (int side = -1; side <= 1; side += 2) {
        const double reach_m = side * WALKER_REACH_M / 2;
        add(seen, it, (corner){reach_m * swing, side * 0.17 * it->width_m, 0.24 * it->height_m},
            reach_m * per_s, 0.001, 2 + side);
    }
}

int radar_scatterers(const world_scene *scene, chl_scatterer *scatterers, int room) {
    const thing *sorted[MAX_THINGS];
    shape_sort(scene, sorted);
    view seen = {scene, scatterers, 0, room};
    for (int i = 0; i < scene->count; i++) {
        const thing *it = sorted[i];
        if (it->kind == KIND_POST)
            add(&seen, it, (corner){0, 0, RADAR_HEIGHT_M}, 0, 0.01, 0);
        else if (it->kind == KIND_WALKER)
            add_walker(&seen, it);
        else
            add_box(&seen, it, it->kind == KIND_CAR ? 0.1 : 0.04);
    }
    return seen.count;
}
