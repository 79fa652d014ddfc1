/* Each feature is a function of the place (x east, y south, in metres) that paints over the last.
 */
#include "scene.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define PI 3.14159265358979323846
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* How fast the edge of a shadow drops, in metres per metre. */
#define GRAZING_SLOPE 0.55

typedef struct place {
    double x, y;
} place;

typedef struct surface {
    double backscatter_db, height_m;
} surface;

/* A fixed number in [0, 1) for each cell and purpose. The mixing steps are SplitMix64's. */
static double chance(double i, double j, int purpose) {
    uint64_t bits = (uint64_t)((int64_t)floor(i) * 1000003 + (int64_t)floor(j)) * 101 + purpose;
    bits *= 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return (double)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

static double fraction(double value) {
    return value - floor(value);
}

/* Smooth noise in [-1, 1], with bumps `size` metres across and `octaves` - 1 finer scales. */
static double bumps(place at, double size, int octaves, int purpose) {
    double sum = 0;
    for (int octave = 0; octave < octaves; octave++) {
        const double x = at.x / size * (1 << octave), y = at.y / size * (1 << octave);
        const double u = fraction(x), v = fraction(y);
        const double east = u * u * (3 - 2 * u), south = v * v * (3 - 2 * v);
        const double upper = (1 - east) * chance(x, y, purpose) + east * chance(x + 1, y, purpose);
        const double lower =
            (1 - east) * chance(x, y + 1, purpose) + east * chance(x + 1, y + 1, purpose);
        sum += (2 * ((1 - south) * upper + south * lower) - 1) / (1 << octave);
    }
    return sum / (2 - 2.0 / (1 << octaves));
}

/* `at` as seen from `origin`, with x along a heading that is `degrees` south of east. */
static place seen_from(place at, place origin, double degrees) {
    const double x = at.x - origin.x, y = at.y - origin.y, angle = degrees * PI / 180;
    return (place){x * cos(angle) + y * sin(angle), y * cos(angle) - x * sin(angle)};
}

static bool within(place at, double x0, double x1, double y0, double y1) {
    return at.x >= x0 && at.x < x1 && at.y >= y0 && at.y < y1;
}

/* The mainland's shore, before its small inlets: a bay between two headlands. */
static double shore_x(double y) {
    return 520 + 0.12 * y + 300 * exp(-pow((y - 620) / 290, 2));
}

static double island_m(place at) {
    return 75 - hypot(at.x - 290, 0.7 * (at.y - 990));
}

/* Roughly the distance from the sea; negative at sea. */
static double inland_m(place at) {
    const double roughness = 25 + 95 * (1 - exp(-pow((at.y - 620) / 230, 2)));
    return fmax(at.x - shore_x(at.y), island_m(at)) + roughness * bumps(at, 170, 5, 1);
}

static surface sea(place at, double offshore_m) {
    /* Swell bends to follow the shore, and breaks on it. */
    const double along_m = 0.55 * offshore_m + 0.3 * at.y - 0.25 * at.x + 30 * bumps(at, 90, 2, 2);
    const double swell = sin(2 * PI * along_m / 27), shelter = exp(-pow((at.y - 620) / 170, 2));
    const double surf = exp(-offshore_m / 16) * (1 - shelter) * (9 + 5 * sin(offshore_m / 1.5));
    const double wind = 3.5 * bumps((place){at.x + 0.5 * at.y, 2.2 * at.y}, 420, 3, 3);
    return (surface){-19 + wind + 1.8 * swell + surf - 4 * shelter * exp(-offshore_m / 170), 0};
}

static surface tree(place at) {
    const double crown = bumps(at, 6, 1, 4);
    return (surface){-3 + 3 * crown, 7 + 4 * crown};
}

static surface farmland(place at) {
    place grid = seen_from(at, (place){0, 0}, -17);
    grid.x += 22 * bumps(at, 420, 1, 5);
    const double strip = grid.x / 125;
    const double length_m = 75 + 110 * chance(strip, 0, 6);
    const double plot = grid.y / length_m + chance(strip, 0, 7);
    const bool hedged = chance(strip, plot, 8) < 0.6 && bumps(at, 14, 1, 9) > -0.45;
    if (fraction(strip) * 125 < 4 && chance(strip, 0, 10) < 0.5)
        return (surface){-19, 0}; /* a farm track */
    if (hedged && (fraction(strip) * 125 > 120 || fraction(plot) * length_m < 5))
        return tree(at);
    const double crop = chance(strip, plot, 11), furrows = chance(strip, plot, 12);
    if (furrows < 0.12 && fraction(grid.x / 11) < 0.4 && fraction(grid.y / 11) < 0.4)
        return (surface){0, 3}; /* an orchard */
    const double rows = furrows > 0.55 ? sin(2 * PI * (furrows > 0.8 ? grid.x : grid.y) / 9) : 0;
    return (surface){-14 + 10 * crop + 1.6 * rows + 1.5 * bumps(at, 50, 2, 13), 0};
}

/* Streets around blocks of six plots. A wall that faces the radar forms a corner with the ground,
 * and outshines all else. */
static void town(place at, surface *ground) {
    const place grid = seen_from(at, (place){880, 620}, 9);
    const double block_x = grid.x / 52, block_y = grid.y / 70;
    const double remoteness = hypot((floor(block_x) - 0.5) / 6, (floor(block_y) + 0.5) / 4.2);
    if (remoteness + 0.35 * chance(block_x, block_y, 14) > 1.15)
        return;
    const place in_block = {52 * fraction(block_x) - 8, 70 * fraction(block_y) - 8};
    *ground = (surface){in_block.x < 0 || in_block.y < 0 ? -20 : -10, 0};
    if (in_block.x < 0 || in_block.y < 0)
        return;
    const double use = chance(block_x, block_y, 15);
    const double plot_x = 2 * floor(block_x) + in_block.x / 22;
    const double plot_y = 3 * floor(block_y) + in_block.y / 20.7;
    const bool hall = use > 0.72 + 0.3 * remoteness;
    const place in_plot = hall ? in_block : (place){22 * fraction(plot_x), 20.7 * fraction(plot_y)};
    const double wall = hall ? 3 : 2 + 4 * chance(plot_x, plot_y, 16);
    const double depth = hall ? 32 : 7 + 5 * chance(plot_x, plot_y, 17);
    const bool built = hall || (use > 0.08 && chance(plot_x, plot_y, 18) > 0.3 * remoteness);
    if (built && within(in_plot, wall, wall + depth, 3, hall ? 58 : 18)) {
        const double roof_db = hall && fraction(in_plot.y / 8) < 0.2 ? 5 : -3;
        const double wall_db = 6 + 8 * chance(plot_x, plot_y, 19);
        *ground = (surface){in_plot.x < wall + 2 ? wall_db : roof_db, hall ? 7 : 4};
    } else if (!built && bumps(at, 9, 1, 20) > 0.1) {
        *ground = tree(at);
    }
}

static double river_m(place at) {
    const double course = 1010 - 0.16 * (at.x - 700) + 48 * sin(at.x / 75) + 18 * sin(at.x / 37);
    return at.x < 560 ? INFINITY : fabs(at.y - course) - 9 - 45 * exp(-(at.x - 560) / 170);
}

static double road_m(place at) {
    const double coastal = fabs(at.x - (800 + 0.1 * at.y + 330 * exp(-pow((at.y - 620) / 480, 2))));
    const double inland = fabs(at.y - (650 + 0.16 * (at.x - 1070) - pow((at.x - 1070) / 33, 2)));
    return at.x > 900 ? fmin(0.9 * coastal, inland) : 0.9 * coastal;
}

static surface land(place at, double from_sea_m) {
    const double river = river_m(at), road = road_m(at);
    const double wildness = bumps(at, 260, 4, 21) + 0.9 * exp(-from_sea_m / 45);
    surface ground = wildness > 0.36 || river < 10 ? tree(at) : farmland(at);
    if (from_sea_m < 12)
        ground = (surface){-5 + 7 * bumps(at, 7, 2, 22), 0}; /* rocks */
    else
        town(at, &ground);
    if (river < 0)
        ground = (surface){-25, 0};
    if (road < 5)
        ground = (surface){chance(at.x / 4, at.y / 4, 23) < 0.012 ? 9 : -21, 0};
    else if (road < 7 && river < 6)
        ground = (surface){10, 1}; /* a bridge's parapets */
    return ground;
}

static void harbour(place at, surface *water) {
    const place pier = seen_from(at, (place){900, 560}, 189);
    if (within(pier, 0, 290, -6, 6) || within(pier, 275, 295, -45, 45))
        *water = (surface){fraction(pier.x / 14) < 0.25 ? 11 : 1, 2};
    const place marina = seen_from(at, (place){900, 665}, 189);
    if (within(marina, 0, 150, -1.5, 1.5))
        *water = (surface){3, 0};
    if (within(marina, 30, 150, -48, 48)) {
        const double from_pontoon = fabs(30 * fraction(marina.x / 30) - 15);
        const bool moored = chance(marina.x / 15, marina.y / 7, 24) < 0.6;
        if (from_pontoon < 1 || (moored && from_pontoon < 9 && fraction(marina.y / 7) < 0.4))
            *water = (surface){4, 0};
    }
    const double mole = hypot(at.x - 840, at.y - 620) - 215;
    if (fabs(mole) < 5 && at.y > 680 && at.x < 840)
        *water = (surface){2 + 6 * bumps(at, 4, 1, 25), 3};
}

static const struct vessel {
    place centre;
    double heading_deg, length_m, wake_m;
} vessels[] = {
    {{300, 330}, 38, 170, 330}, {{410, 700}, -24, 90, 300}, {{200, 600}, 104, 125, 0},
    {{715, 509}, 189, 105, 0},  {{500, 880}, 100, 34, 170}, {{540, 450}, 228, 24, 110},
    {{130, 830}, 96, 62, 0},    {{420, 130}, 170, 28, 130},
};

static void ship(place at, const struct vessel *vessel, surface *water) {
    const double half = vessel->length_m / 2;
    if (fmax(fabs(at.x - vessel->centre.x), fabs(at.y - vessel->centre.y)) > half + vessel->wake_m)
        return;
    const place local = seen_from(at, vessel->centre, vessel->heading_deg);
    const double abeam = fabs(local.y), astern = half - local.x;
    const double beam = (1.5 + 0.14 * half) * sqrt(fmax(0, fmin(1, astern / (0.5 * half))));
    if (astern > 0 && astern < vessel->wake_m) {
        /* Kelvin's arms spread at 19.5 degrees, around a smooth trail. */
        const double arm = exp(-pow((abeam - 0.354 * astern) / (2.5 + 0.025 * astern), 2));
        const double trail = exp(-pow(abeam / (beam + 0.02 * astern), 2));
        water->backscatter_db +=
            (1 - astern / vessel->wake_m) * (arm * (10 + 3 * sin(astern / 2)) - 11 * trail);
    }
    if (local.x > -half && abeam < beam) {
        const bool edge = abeam > beam - 1.5 || fraction(local.x / 13) < 0.2;
        const bool bridge = local.x > -0.8 * half && local.x < -0.6 * half;
        *water = (surface){bridge ? 14 : edge ? 10 : 0, bridge ? 14 : 5};
    }
}

static surface surface_at(place at) {
    const double from_sea_m = inland_m(at);
    if (from_sea_m > 0)
        return land(at, from_sea_m);
    surface water = sea(at, -from_sea_m);
    harbour(at, &water);
    for (unsigned i = 0; i < COUNT(vessels); i++)
        ship(at, &vessels[i], &water);
    return water;
}

void scene_draw(float complex *scatterers, int rows, int columns) {
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < rows; row++) {
        double shadow_m = 0; /* the height up to which something nearer hides the radar */
        for (int column = 0; column < columns; column++) {
            const surface here = surface_at((place){column, row});
            shadow_m -= GRAZING_SLOPE;
            const double lit_db =
                here.backscatter_db - fmin(18, 8 * fmax(shadow_m - here.height_m, 0));
            shadow_m = fmax(shadow_m, here.height_m);
            /* Speckle: many small reflectors add up to an exponential power and any phase. */
            const double power = -log(1 - chance(column, row, 26)) * pow(10, lit_db / 10);
            scatterers[row * columns + column] =
                sqrt(power) * cexp(2 * PI * I * chance(column, row, 0));
        }
    }
}
