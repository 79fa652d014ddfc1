/* Paints things and their shadows over the ground, from far to near. A box's faces are gathered
 * before they are blended in, so that nothing shows through the edges between them. */
#include "world.h"

enum { SUBLINES = 4 }; /* in a line of pixels; along each, the coverage is exact */
#define NEAREST_M 0.02 /* what is less far ahead is cut off */

typedef struct face {
    int count;
    float u[6], v[6]; /* the first again at the end */
    rgb colour;
} face;

/* The corners of a box's sides and top, anticlockwise from outside. */
enum { FACES = 5 };
static const int face_corners[FACES][4] = {
    {0, 1, 5, 4}, {1, 2, 6, 5}, {2, 3, 7, 6}, {3, 0, 4, 7}, {4, 5, 6, 7}};

static corner between(corner a, corner b, double share) {
    return (corner){a.x_m + share * (b.x_m - a.x_m), a.y_m + share * (b.y_m - a.y_m),
                    a.z_m + share * (b.z_m - a.z_m)};
}

static void add_corner(face *seen, corner at) {
    double u, v;
    camera_project(at.x_m, at.y_m, at.z_m, &u, &v);
    seen->u[seen->count] = (float)u;
    seen->v[seen->count++] = (float)v;
}

/* The outward normal, of any length: the cross product of the diagonals. */
static corner normal_of(const corner *corners, const int *which) {
    const corner a = corners[which[0]], b = corners[which[1]];
    const corner c = corners[which[2]], d = corners[which[3]];
    const corner p = {c.x_m - a.x_m, c.y_m - a.y_m, c.z_m - a.z_m};
    const corner q = {d.x_m - b.x_m, d.y_m - b.y_m, d.z_m - b.z_m};
    return (corner){p.y_m * q.z_m - p.z_m * q.y_m, p.z_m * q.x_m - p.x_m * q.z_m,
                    p.x_m * q.y_m - p.y_m * q.x_m};
}

static double dot(corner a, corner b) {
    return a.x_m * b.x_m + a.y_m * b.y_m + a.z_m * b.z_m;
}

/* False if it faces away, or is behind the camera. */
static bool project_face(const corner *corners, const int *which, corner normal, face *seen) {
    const corner first = corners[*which];
    if (dot(normal, (corner){first.x_m, first.y_m, first.z_m - CAMERA_HEIGHT_M}) >= 0)
        return false;
    seen->count = 0;
    for (int i = 0; i < 4; i++) {
        const corner a = corners[which[i]], b = corners[which[(i + 1) % 4]];
        if (a.x_m >= NEAREST_M)
            add_corner(seen, a);
        if ((a.x_m >= NEAREST_M) != (b.x_m >= NEAREST_M) && seen->count < 5)
            add_corner(seen, between(a, b, (NEAREST_M - a.x_m) / (b.x_m - a.x_m)));
    }
    if (!seen->count)
        return false;
    seen->u[seen->count] = seen->u[0];
    seen->v[seen->count] = seen->v[0];
    return true;
}

static float lesser(float a, float b) {
    return a < b ? a : b;
}

static float greater(float a, float b) {
    return a > b ? a : b;
}

/* How much of each pixel of a line is covered, and the sum of the colours that cover it. */
typedef struct line {
    float cover[CAMERA_WIDTH], r[CAMERA_WIDTH], g[CAMERA_WIDTH], b[CAMERA_WIDTH];
    int first, end;
} line;

static void gather(line *sum, const face *it, float v) {
    float left = CAMERA_WIDTH, right = 0;
    for (int i = 0; i < it->count; i++)
        if ((it->v[i] <= v) != (it->v[i + 1] <= v)) {
            const float share = (v - it->v[i]) / (it->v[i + 1] - it->v[i]);
            const float u = it->u[i] + share * (it->u[i + 1] - it->u[i]);
            left = lesser(left, u), right = greater(right, u);
        }
    left = greater(left, 0), right = lesser(right, CAMERA_WIDTH);
    if (left >= right)
        return;
    const int first = (int)left, end = (int)lesser(right + 1, CAMERA_WIDTH);
    const rgb colour = it->colour;
    for (int u = first; u < end; u++) {
        const float cover = (lesser((float)u + 1, right) - greater((float)u, left)) / SUBLINES;
        sum->cover[u] += cover;
        sum->r[u] += cover * colour.r;
        sum->g[u] += cover * colour.g;
        sum->b[u] += cover * colour.b;
    }
    sum->first = first < sum->first ? first : sum->first;
    sum->end = end > sum->end ? end : sum->end;
}

/* It leaves `sum` as it finds it: all zero. */
static void paint_faces(world_camera *camera, line *sum, const face *faces, int count,
                        float opacity) {
    float top = CAMERA_HEIGHT, bottom = 0;
    for (const face *it = faces; it < faces + count; it++)
        for (int i = 0; i < it->count; i++)
            top = lesser(top, it->v[i]), bottom = greater(bottom, it->v[i]);
    for (int v = (int)greater(top, 0); (float)v < lesser(bottom, CAMERA_HEIGHT); v++) {
        sum->first = CAMERA_WIDTH, sum->end = 0;
        for (const face *it = faces; it < faces + count; it++)
            for (int i = 0; i < SUBLINES; i++)
                gather(sum, it, (float)v + ((float)i + 0.5f) / SUBLINES);
        for (int u = sum->first, end = sum->end; u < end; u++) {
            const float kept = greater(1 - opacity * sum->cover[u], 0);
            camera->r[v][u] = kept * camera->r[v][u] + sum->r[u];
            camera->g[v][u] = kept * camera->g[v][u] + sum->g[u];
            camera->b[v][u] = kept * camera->b[v][u] + sum->b[u];
            sum->cover[u] = sum->r[u] = sum->g[u] = sum->b[u] = 0;
        }
    }
}

static void paint_part(world_camera *camera, line *sum, const part *box, pose where,
                       corner to_sun) {
    const world_light *light = &camera->light;
    corner corners[8];
    shape_corners(box, where, corners);
    face faces[FACES];
    int count = 0;
    for (int i = 0; i < FACES; i++) {
        const corner normal = normal_of(corners, face_corners[i]);
        if (!project_face(corners, face_corners[i], normal, &faces[count]))
            continue;
        const double length = sqrt(dot(normal, normal));
        /* A side sees less of the sky than a top does. */
        const rgb colour = rgb_scale(box->colour, 0.85 + 0.15 * normal.z_m / length);
        const rgb lit = light_on(light, colour, dot(normal, to_sun) / length);
        faces[count++].colour =
            rgb_mix(box->glows ? box->colour : lit, light->horizon, haze_at(where.at.x));
    }
    paint_faces(camera, sum, faces, count, 1);
}

/* The shadow of one box of about its size. Flattened along the rays, the faces that the sun
 * lights are those that face up, and they tile the shadow. */
static void paint_shadow(world_camera *camera, line *sum, const thing *it, pose where,
                         corner to_sun, float opacity) {
    const double foot = it->kind == KIND_WALKER ? 0.55 : 1, head = 0.6 * foot;
    const part box = {.foot = {0, 0, 0, foot * it->length_m, foot * it->width_m},
                      .head = {0, 0, it->height_m, head * it->length_m, head * it->width_m}};
    corner corners[8];
    shape_corners(&box, where, corners);
    for (corner *at = corners + 4; at < corners + 8; at++)
        *at = (corner){at->x_m - at->z_m * to_sun.x_m / to_sun.z_m,
                       at->y_m - at->z_m * to_sun.y_m / to_sun.z_m, 0};
    face faces[FACES] = {0};
    int count = 0;
    for (int i = 0; i < FACES; i++)
        count += project_face(corners, face_corners[i], normal_of(corners, face_corners[i]),
                              &faces[count]);
    paint_faces(camera, sum, faces, count, opacity);
}

static bool may_show(pose where) {
    return where.at.x > -0.5 && fabs(where.at.y) < 0.8 * where.at.x + 1;
}

void paint_things(world_camera *camera, const world_scene *scene) {
    const world_light *light = &camera->light;
    const pose car = scene->car.pose;
    const vec level = turn_in(car, (vec){light->to_sun.x_m, light->to_sun.y_m});
    const corner to_sun = {level.x, level.y, light->to_sun.z_m};
    const float sunlight = light->sun.g * (float)to_sun.z_m;
    const thing *sorted[MAX_THINGS];
    shape_sort(scene, sorted);
    line sum = {0};
    for (int i = 0; i < scene->count; i++) {
        const pose where = pose_in(car, sorted[i]->pose);
        if (!may_show(where) || where.at.x > 8)
            continue;
        paint_shadow(camera, &sum, sorted[i], where, to_sun,
                     sunlight / (sunlight + light->ambient.g));
        if (sorted[i]->kind == KIND_CAR) /* it keeps the sky's light off the road too */
            paint_shadow(camera, &sum, sorted[i], where, (corner){0, 0, 1}, 0.6f);
    }
    for (int i = scene->count; i--;) {
        const pose where = pose_in(car, sorted[i]->pose);
        if (!may_show(where))
            continue;
        part parts[MAX_PARTS];
        const int count = shape_parts(sorted[i], point_in(where, (vec){0, 0}), parts);
        for (const part *box = parts; box < parts + count; box++)
            paint_part(camera, &sum, box, where, to_sun);
    }
}
