/* The camera's picture: the light, the sky, the ground, and what the sensor makes of them. */
#include "world.h"

enum { SPAN = 8, KNOTS = CAMERA_WIDTH / SPAN + 1 };
#define DASH_PERIOD_M 0.4f /* of which 0.6 is painted */
#define SHOULDER_M 0.07f

void camera_build(world_camera *camera) {
    uint64_t random = 0;
    for (int y = 0; y < TEXTURE_SIDE; y++)
        for (int x = 0; x < TEXTURE_SIDE; x++)
            camera->texture[y][x] = (float)random_in(&random, -1, 1);
    /* Three of these add up to a variance of 1, and nearly to a Gaussian. */
    for (int i = 0; i < NOISE_COUNT + CAMERA_WIDTH; i++)
        for (int term = 0; term < 3; term++)
            camera->noise[i] += (float)random_in(&random, -1, 1);
}

static rgb tinted(uint64_t *random, rgb colour, double by) {
    colour.r *= (float)random_in(random, 1 - by, 1 + by);
    colour.b *= (float)random_in(random, 1 - by, 1 + by);
    return colour;
}

void camera_seed(world_camera *camera, uint64_t seed) {
    uint64_t random = random_stream(seed, FOR_LIGHT);
    world_light *light = &camera->light;
    const float dusk = (float)drive_clamp(random_in(&random, -1.5, 1.2), 0, 1);
    const float grey = (float)drive_clamp(random_in(&random, -1.2, 1.1), 0, 0.9);
    const double bearing_rad = random_in(&random, -DRIVE_PI, DRIVE_PI);
    const double up_rad = 0.3 + (1 - dusk) * random_in(&random, 0.2, 0.8);
    light->to_sun =
        (corner){cos(up_rad) * cos(bearing_rad), cos(up_rad) * sin(bearing_rad), sin(up_rad)};
    light->sun = rgb_scale(rgb_mix((rgb){.8f, .76f, .66f}, (rgb){.8f, .45f, .2f}, dusk), 1 - grey);
    light->ambient =
        rgb_scale(rgb_mix((rgb){.46f, .5f, .58f}, (rgb){.28f, .28f, .38f}, dusk), 1 + 0.5 * grey);
    const rgb cloud = rgb_scale((rgb){.6f, .63f, .67f}, 1 - 0.6 * dusk);
    light->zenith =
        rgb_mix(rgb_mix((rgb){.14f, .33f, .8f}, (rgb){.08f, .1f, .28f}, dusk), cloud, grey);
    light->horizon =
        rgb_mix(rgb_mix((rgb){.6f, .72f, .85f}, (rgb){.8f, .4f, .2f}, dusk), cloud, grey);
    const float asphalt = (float)random_in(&random, 0.06, 0.15);
    light->asphalt = tinted(&random, (rgb){asphalt, asphalt, asphalt}, 0.06);
    light->paint = rgb_scale((rgb){1, 1, .95f}, random_in(&random, 0.55, 0.8));
    light->verge =
        rgb_mix((rgb){.05f, .15f, .025f}, (rgb){.2f, .18f, .06f}, (float)random_in(&random, 0, 1));
    const float exposure = (float)random_in(&random, 0.7, 1.25) * (1 + 0.25f * dusk);
    light->gain = tinted(&random, (rgb){exposure, exposure, exposure}, 0.1);
    light->noise = random_in(&random, 1.2, 2.2) + 1.5 * dusk;
    light->dapple = fmax(random_in(&random, -0.2, 0.4), 0) * (1 - grey);
    light->clouds = random_in(&random, -0.5, 0.3);
    light->shift = random_in(&random, 0, TEXTURE_SIDE);
    camera->random = random_stream(seed, FOR_NOISE);
}

/* Smooth noise from -1 to 1, with a new value at each whole x and y. */
static inline float texture(const world_camera *camera, double x, double y) {
    x += 0x1p24, y += 0x1p24; /* so that a cast rounds down */
    const int64_t i = (int64_t)x, j = (int64_t)y, mask = TEXTURE_SIDE - 1;
    const float across = (float)(x - (double)i), down = (float)(y - (double)j);
    const float *above = camera->texture[j & mask], *below = camera->texture[(j + 1) & mask];
    const float a = above[i & mask] + across * (above[(i + 1) & mask] - above[i & mask]);
    const float b = below[i & mask] + across * (below[(i + 1) & mask] - below[i & mask]);
    return a + down * (b - a);
}

static inline float unit(float value) {
    value = value > 0 ? value : 0;
    return value < 1 ? value : 1;
}

static inline void put(world_camera *camera, int u, int v, rgb colour) {
    camera->r[v][u] = colour.r, camera->g[v][u] = colour.g, camera->b[v][u] = colour.b;
}

/* Clouds, hills and trees are so far away that only the heading moves them. */
static void draw_sky(world_camera *camera, double heading_rad, int lines) {
    const world_light *light = &camera->light;
    const rgb land = light_on(light, light->verge, 0.3),
              cloud = light_on(light, (rgb){.8f, .8f, .75f}, 0.7);
    const rgb hill = rgb_mix(land, light->horizon, 0.5f),
              tree = rgb_mix(rgb_scale(land, 0.5), light->horizon, 0.15f);
    for (int u = 0; u < CAMERA_WIDTH; u++) {
        const double bearing_rad =
            heading_rad + atan((CAMERA_WIDTH / 2.0 - u - 0.5) / CAMERA_FOCAL_PIXELS);
        const double x = bearing_rad * TEXTURE_SIDE / (2 * DRIVE_PI), y = light->shift;
        const float hills = 6 + 5 * texture(camera, x / 4, y) + 1.5f * texture(camera, x, y + 9);
        const float trees = 2 + 2.5f * texture(camera, x / 2, y + 20) + texture(camera, 3 * x, y);
        for (int v = 0; v < lines; v++) {
            const float up = (float)(lines - v), high = up / (float)lines;
            const float cover =
                texture(camera, x / 4 + 0.05 * v, y + 0.17 * v) + (float)light->clouds;
            rgb colour = rgb_mix(light->horizon, light->zenith, high * (2 - high));
            colour = rgb_mix(colour, cloud, unit(cover) * high);
            colour = rgb_mix(colour, hill, unit(hills - up + 1));
            put(camera, u, v, rgb_mix(colour, tree, unit(trees - up + 1)));
        }
    }
}

/* What a line of pixels shows of the ground. It is worked out every SPAN pixels, and interpolated.
 * A blur is how far a pixel reaches, across the track or along it. */
enum { LEFT, ALONG, LEFT_BLUR, ALONG_BLUR, PATCH, SHADE, QUANTITIES };

static void survey(const world_camera *camera, const world_scene *scene, double u, double v,
                   float knot[QUANTITIES]) {
    vec seen, right, below;
    camera_to_ground(u, v, &seen.x, &seen.y);
    camera_to_ground(u + 1, v, &right.x, &right.y);
    camera_to_ground(u, v + 1, &below.x, &below.y);
    const vec at = point_out(scene->car.pose, seen);
    const place here = track_locate(&scene->track, at);
    const pose lane = {seen, turn_in(scene->car.pose, here.nearest->pose.forward)};
    const vec a = point_in(lane, right), b = point_in(lane, below);
    const double shift = camera->light.shift, detail = 1 / (1 + seen.x * seen.x / 30);
    knot[LEFT] = (float)here.left_m;
    knot[ALONG] = (float)fabs(here.along_m + shift);
    knot[LEFT_BLUR] = (float)sqrt(a.y * a.y + b.y * b.y);
    knot[ALONG_BLUR] = (float)sqrt(a.x * a.x + b.x * b.x);
    knot[PATCH] = (float)detail * texture(camera, at.x / 0.3, at.y / 0.3 + shift);
    knot[SHADE] = (float)detail * texture(camera, at.x / 0.7 + shift, at.y / 0.7);
}

/* The share of a pixel that lies in a band, at `off` from its middle. */
static inline float in_band(float off, float width, float per_blur) {
    return unit((width / 2 - off) * per_blur + 0.5f) - unit((-width / 2 - off) * per_blur + 0.5f);
}

/* From the nearest multiple of the period, for a positive `at`. */
static inline float off_multiple(float at, float period) {
    return at - period * (float)(int)(at * (1 / period) + 0.5f);
}

/* The share that is painted. The line between the lanes is dashed, but solid for 4 m in 16. */
static inline float painted(float left_m, float along_m, float per_blur, float along_blur_m) {
    const float lane = (float)LANE_WIDTH_M, line = (float)LINE_WIDTH_M;
    const float sharp =
        in_band(off_multiple(along_m, DASH_PERIOD_M), 0.6f * DASH_PERIOD_M, 1 / along_blur_m);
    const float dash = sharp + unit(along_blur_m * (2 / DASH_PERIOD_M) - 0.7f) * (0.6f - sharp);
    const float middle = fabsf(off_multiple(along_m, 16)) < 2 ? 1 : dash;
    return middle * in_band(left_m - lane / 2, line, per_blur) +
           in_band(fabsf(left_m - lane / 2) - lane, line, per_blur);
}

/* Fine texture, which fades where a pixel covers too much of it. */
static void find_grain(const world_camera *camera, pose car, double v, float *grain) {
    const double cell_m = 0.014;
    vec first, next;
    camera_to_ground(0.5, v, &first.x, &first.y);
    camera_to_ground(1.5, v, &next.x, &next.y);
    const float strength = unit(1.15f - 0.4f * (float)first.x);
    const vec at = point_out(car, first),
              step = turn_out(car, (vec){0, (next.y - first.y) / cell_m});
    for (int u = 0; u < CAMERA_WIDTH; u++)
        grain[u] = strength > 0 ? strength * texture(camera, at.x / cell_m + u * step.x,
                                                     at.y / cell_m + u * step.y)
                                : 0;
}

static void draw_ground(world_camera *camera, const world_scene *scene, int v) {
    float knots[KNOTS][QUANTITIES], at[QUANTITIES][CAMERA_WIDTH], grain[CAMERA_WIDTH];
    for (int k = 0; k < KNOTS; k++)
        survey(camera, scene, k * SPAN + 0.5, v + 0.5, knots[k]);
    for (int q = 0; q < QUANTITIES; q++)
        for (int k = 0; k < KNOTS - 1; k++)
            for (int i = 0; i < SPAN; i++)
                at[q][k * SPAN + i] =
                    knots[k][q] + (knots[k + 1][q] - knots[k][q]) * ((float)i / SPAN);
    find_grain(camera, scene->car.pose, v + 0.5, grain);

    const world_light *light = &camera->light;
    const double facing = light->to_sun.z_m;
    const rgb asphalt = light_on(light, light->asphalt, facing), horizon = light->horizon;
    const rgb paint = light_on(light, light->paint, facing),
              verge = light_on(light, light->verge, facing);
    vec middle;
    camera_to_ground(CAMERA_WIDTH / 2.0, v + 0.5, &middle.x, &middle.y);
    const float haze = haze_at(middle.x), dapple = (float)light->dapple, lane = (float)LANE_WIDTH_M;
    for (int u = 0; u < CAMERA_WIDTH; u++) {
        const float left_m = at[LEFT][u], per_blur = 1 / at[LEFT_BLUR][u], patch = at[PATCH][u];
        const float road =
            in_band(left_m - lane / 2, 2 * (lane + SHOULDER_M) + 0.02f * grain[u], per_blur);
        const float rough = (1 - 0.7f * road) * (0.5f * grain[u] + 0.35f * patch);
        const float bright = (1 + rough) * (1 - dapple * unit(4 * at[SHADE][u] - 0.6f));
        const rgb ground = rgb_mix(rgb_mix(verge, asphalt, road), paint,
                                   painted(left_m, at[ALONG][u], per_blur, at[ALONG_BLUR][u]));
        put(camera, u, v, rgb_mix(rgb_scale(ground, bright), horizon, haze));
    }
}

/* The lens darkens the corners, and the sensor adds noise to levels with a gamma of 2. */
static void develop(world_camera *camera, const float *light, float gain, int v, uint8_t *pixels) {
    const float *noise = camera->noise + random_bits(&camera->random) % NOISE_COUNT;
    const float spread = (float)camera->light.noise, y = (float)v - CAMERA_HEIGHT / 2.0f;
    int32_t levels[CAMERA_WIDTH];
    for (int u = 0; u < CAMERA_WIDTH; u++) {
        const float x = (float)u - CAMERA_WIDTH / 2.0f, lens = 1 - 2.5e-5f * (x * x + y * y);
        const float level = sqrtf(unit(gain * lens * light[u])) + spread / 255 * noise[u];
        levels[u] = (int32_t)(255 * unit(level) + 0.5f);
    }
    for (int u = 0; u < CAMERA_WIDTH; u++)
        pixels[3 * u] = (uint8_t)levels[u];
}

void camera_shoot(world_camera *camera, const world_scene *scene, uint8_t *pixels) {
    const int sky_lines =
        (int)ceil(CAMERA_HEIGHT / 2.0 - CAMERA_FOCAL_PIXELS * tan(CAMERA_PITCH_RAD));
    if (scene) {
        draw_sky(camera, scene->car.heading_rad, sky_lines);
        for (int v = sky_lines; v < CAMERA_HEIGHT; v++)
            draw_ground(camera, scene, v);
        paint_things(camera, scene);
    }
    const rgb gain = camera->light.gain;
    for (int v = 0; v < CAMERA_HEIGHT; v++, pixels += 3 * CAMERA_WIDTH) {
        for (int u = 0; !scene && u < CAMERA_WIDTH; u++)
            put(camera, u, v, (rgb){.008f, .007f, .006f});
        develop(camera, camera->r[v], gain.r, v, pixels);
        develop(camera, camera->g[v], gain.g, v, pixels + 1);
        develop(camera, camera->b[v], gain.b, v, pixels + 2);
    }
}
