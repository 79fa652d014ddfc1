/* What things look like, as a few boxes each, and where that puts them in the picture. */
#include "world.h"

static const rgb dark = {.012f, .012f, .014f}, white = {.8f, .8f, .76f};

static part upright(double x_m, double y_m, double from_m, double to_m, double length_m,
                    double width_m, rgb colour) {
    return (part){
        {x_m, y_m, from_m, length_m, width_m}, {x_m, y_m, to_m, length_m, width_m}, colour, false};
}

/* The camera is higher than any thing, so lower parts are painted first. */
static int car_parts(const thing *it, vec eye, part *parts) {
    const double l = it->length_m, w = it->width_m, h = it->height_m;
    const double end_m = copysign(l / 2, eye.x), roof = it->looks & 1 ? 0.36 : 0.52;
    const double roof_x_m = (0.12 - roof / 2) * l;
    part *next = parts;
    for (int i = 0; i < 4; i++)
        *next++ = upright((i & 1 ? .3 : -.3) * l, (i & 2 ? .42 : -.42) * w, 0, .35 * h, .15 * l,
                          .16 * w, dark);
    *next++ = upright(0, 0, .15 * h, .26 * h, l, w, rgb_mix(it->colour, dark, 0.75f));
    *next++ = upright(0, 0, .26 * h, .6 * h, l, w, it->colour);
    *next++ = (part){{roof_x_m, 0, .6 * h, (roof + .24) * l, .94 * w},
                     {roof_x_m, 0, .95 * h, roof * l, .78 * w},
                     {.025f, .04f, .06f},
                     false};
    *next++ = upright(roof_x_m, 0, .95 * h, h, roof * l, .78 * w, it->colour);
    if (fabs(eye.x) < l / 2)
        return (int)(next - parts);
    const rgb lamp = eye.x > 0 ? white : (rgb){it->braking ? 1.6f : .35f, .015f, .01f};
    for (int side = -1; side <= 1; side += 2) {
        *next = upright(end_m, side * .36 * w, .42 * h, .54 * h, 0, .22 * w, lamp);
        next++->glows = true;
    }
    *next++ = upright(end_m, 0, .29 * h, .39 * h, 0, .26 * w, white);
    return (int)(next - parts);
}

/* A crate, a barrier or a cone, in bands. */
static int obstacle_parts(const thing *it, part *parts) {
    const int style = (int)(it->looks % 3), bands = style ? 5 : 3;
    const rgb warning = rgb_mix((rgb){.85f, .13f, .02f}, it->colour, 0.2f);
    const rgb colours[2] = {style ? warning : it->colour,
                            style ? white : rgb_scale(it->colour, 0.6)};
    for (int i = 0; i < bands; i++) {
        struct level levels[2];
        for (int j = 0; j < 2; j++) {
            const double up = (double)(i + j) / bands, left = 1 - 0.75 * up;
            levels[j] = (struct level){0, 0, up * it->height_m, (style ? left : 1) * it->length_m,
                                       (style == 2 ? left : 1) * it->width_m};
        }
        parts[i] = (part){levels[0], levels[1], colours[i & 1], false};
    }
    return bands;
}

static part limb(double y_m, double from_m, double to_m, double reach_m, double thick_m,
                 rgb colour) {
    part swung = upright(0, y_m, from_m, to_m, thick_m, thick_m, colour);
    swung.foot.x_m = reach_m;
    return swung;
}

static int walker_parts(const thing *it, vec eye, part *parts) {
    const double h = it->height_m, near_m = copysign(it->width_m, eye.y);
    double per_s;
    const double reach_m = copysign(WALKER_REACH_M, eye.y) * walker_swing(it, &per_s);
    const rgb trousers = it->looks & 1 ? (rgb){.02f, .04f, .14f} : (rgb){.2f, .15f, .09f};
    const rgb skin = rgb_scale((rgb){.7f, .42f, .28f}, 0.3 + 0.1 * (double)(it->looks >> 1 & 7));
    const rgb sleeves = rgb_scale(it->colour, 0.7);
    parts[0] = limb(-.41 * near_m, .46 * h, .8 * h, .8 * reach_m, .012, sleeves);
    parts[1] = limb(-.17 * near_m, 0, .48 * h, -reach_m, .018, trousers);
    parts[2] = limb(.17 * near_m, 0, .48 * h, reach_m, .018, trousers);
    parts[3] = upright(0, 0, .46 * h, .83 * h, .032, .66 * it->width_m, it->colour);
    parts[4] = limb(.41 * near_m, .46 * h, .8 * h, -.8 * reach_m, .012, sleeves);
    parts[5] = upright(0, 0, .84 * h, .96 * h, .022, .02, skin);
    parts[6] = upright(0, 0, .96 * h, h, .022, .02, rgb_scale(trousers, 0.3));
    return 7;
}

int shape_parts(const thing *it, vec eye, part parts[MAX_PARTS]) {
    if (it->kind != KIND_POST)
        return it->kind == KIND_CAR      ? car_parts(it, eye, parts)
               : it->kind == KIND_WALKER ? walker_parts(it, eye, parts)
                                         : obstacle_parts(it, parts);
    const double h = it->height_m;
    parts[0] = upright(0, 0, 0, .78 * h, it->length_m, it->width_m, rgb_scale(white, 0.7));
    parts[1] = upright(0, 0, .78 * h, h, it->length_m, it->width_m, dark);
    return 2;
}

void shape_corners(const part *box, pose where, corner corners[8]) {
    static const vec signs[] = {{.5, .5}, {-.5, .5}, {-.5, -.5}, {.5, -.5}};
    for (int i = 0; i < 8; i++) {
        const struct level *level = i < 4 ? &box->foot : &box->head;
        const vec at = point_out(where, (vec){level->x_m + signs[i % 4].x * level->length_m,
                                              level->y_m + signs[i % 4].y * level->width_m});
        corners[i] = (corner){at.x, at.y, level->z_m};
    }
}

/* By insertion, since qsort may allocate. */
void shape_sort(const world_scene *scene, const thing *sorted[MAX_THINGS]) {
    double squares[MAX_THINGS];
    for (int i = 0; i < scene->count; i++) {
        const vec at = point_in(scene->car.pose, scene->things[i].pose.at);
        const double square = at.x * at.x + at.y * at.y;
        int j = i;
        for (; j > 0 && squares[j - 1] > square; j--) {
            squares[j] = squares[j - 1];
            sorted[j] = sorted[j - 1];
        }
        squares[j] = square;
        sorted[j] = &scene->things[i];
    }
}

static chl_sighting sight(const thing *it, pose where) {
    /* Its near side is the one that most faces back along the car. */
    const vec back = turn_in(where, (vec){-1, 0});
    const bool by_end = fabs(back.x) > fabs(back.y);
    const vec near = point_out(where, by_end ? (vec){copysign(it->length_m / 2, back.x), 0}
                                             : (vec){0, copysign(it->width_m / 2, back.y)});
    chl_sighting seen = {.x_m = near.x,
                         .y_m = near.y,
                         .width_m = by_end ? it->width_m : it->length_m,
                         .kind = it->kind,
                         .left = INFINITY,
                         .top = INFINITY,
                         .right = -INFINITY,
                         .bottom = -INFINITY};
    part parts[MAX_PARTS];
    for (int i = shape_parts(it, point_in(where, (vec){0, 0}), parts); i--;) {
        corner corners[8];
        shape_corners(&parts[i], where, corners);
        for (const corner *at = corners; at < corners + 8; at++) {
            double u, v;
            camera_project(fmax(at->x_m, 0.01), at->y_m, at->z_m, &u, &v);
            seen.left = fmin(seen.left, u), seen.right = fmax(seen.right, u);
            seen.top = fmin(seen.top, v), seen.bottom = fmax(seen.bottom, v);
        }
    }
    return seen;
}

/* The share of a box that is in the picture, and in none of those of nearer things. */
static double share_in_view(const chl_sighting *box, const chl_sighting *nearer, int count) {
    enum { SIDE = 12 };
    int shown = 0;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) {
            const double u = box->left + (box->right - box->left) * (column + 0.5) / SIDE;
            const double v = box->top + (box->bottom - box->top) * (row + 0.5) / SIDE;
            bool shows = u >= 0 && u < CAMERA_WIDTH && v >= 0 && v < CAMERA_HEIGHT;
            for (const chl_sighting *it = nearer; shows && it < nearer + count; it++)
                shows = u < it->left || u > it->right || v < it->top || v > it->bottom;
            shown += shows;
        }
    return (double)shown / (SIDE * SIDE);
}

int shape_sightings(const world_scene *scene, chl_sighting *sightings, int room) {
    const thing *sorted[MAX_THINGS];
    shape_sort(scene, sorted);
    int count = 0;
    for (int i = 0; i < scene->count && count < room; i++) {
        const pose where = pose_in(scene->car.pose, sorted[i]->pose);
        if (sorted[i]->kind == KIND_POST || where.at.x < 0)
            continue;
        sightings[count] = sight(sorted[i], where);
        sightings[count].confidence = share_in_view(&sightings[count], sightings, count);
        count += sightings[count].confidence > 0;
    }
    return count;
}
