/* What each activity does with the body. Lengths are in heights and angles in radians. Every change
 * starts and ends at no speed, so positions and velocities are continuous. */
#include "sim/person.h"

#define GRAVITY_M_PER_S2 9.81
#define STANDING_HEIGHT (CHL_ANKLE_HEIGHT + 0.985 * CHL_LEG) /* of the hips, with soft knees */
#define SWAY_HZ 0.25
#define ARM_RAISE_S 0.7

/* Two steps cover this times the root of the speed, in m/s, times the leg's length. It is the law
 * for walking that is quoted from Boulic, Magnenat-Thalmann and Thalmann (1990). We use it for
 * running too, where it gives a likely 2.8 steps a second at 3 m/s. */
#define STRIDE_FACTOR 1.346

/* A fall of this many times root(height / g) turns at most as fast as a toppling rod lands, which
 * is root(3 g / height): the steepest slope of ease(u^3) is 3.084. */
#define FALL_FACTOR (3.084 * CHL_PI / 2 / 1.732)

typedef struct gait {
    double froude; /* the usual speed, over root(g * leg) */
    double stance; /* the most of a cycle that an ankle is still */
    double spare; /* strides that a leg could reach beyond its stance, as a swing overshoots that */
    double lift, lean, swing, elbow;
} gait;

static const gait walking = {0.46, 0.45, 0.005, 0.07, 0.05, 0.3, 0.2};
static const gait running = {1.03, 0.25, 0.04, 0.2, 0.17, 0.55, 1.35};

static const gait *gait_of(const chl_person *person) {
    return person->activity == CHL_RUN ? &running : &walking;
}

/* From 0 at u = 0 to 1 at u = 1. Its steepest slope is 1.5. */
static double ease(double u) {
    return u <= 0 ? 0 : u >= 1 ? 1 : u * u * (3 - 2 * u);
}

static double ease_integral(double u) {
    return u <= 0 ? 0 : u >= 1 ? u - 0.5 : u * u * u * (1 - u / 2);
}

/* 1 at u = 1/2, and 0 outside 0 to 1. */
static double bump(double u) {
    return u <= 0 || u >= 1 ? 0 : 16 * u * u * (1 - u) * (1 - u);
}

/* A factor within `spread` of 1. */
static double vary(const chl_person *person, chl_trait trait, double spread) {
    return 1 + spread * person->traits[trait];
}

/* Strides covered after some cycles. The speed rises for one cycle, and at the end falls for one.
 */
static double strides(const chl_person *person, double cycles) {
    return ease_integral(cycles) - ease_integral(cycles - person->duration_s / person->cycle_s);
}

/* Foot `side` lifts at the cycles n + side / 2. It lands where the hips will be in the middle of
 * the stance that follows. */
static double footfall(const chl_person *person, int side, double n, double stance) {
    return n < 0 ? 0 : strides(person, n + side / 2.0 + 1 - stance / 2);
}

static void move_foot(const chl_person *person, int side, double cycles, double stride,
                      double stance, chl_posture *posture) {
    const double own = cycles - side / 2.0, n = floor(own), swung = (own - n) / (1 - stance);
    const double from = footfall(person, side, n - 1, stance);
    const double step = footfall(person, side, n, stance) - from;
    /* The heel rises early, behind the body, and nearly as high in a short step. */
    const double raised = step * (2 - step) * ease(swung / 0.35) * ease((1 - swung) / 0.55);
    const double lift = fmin(gait_of(person)->lift, stride / 5) * vary(person, CHL_TRAIT_LIFT, 0.3);
    posture->ankles[side].x = stride * (from + step * ease(swung));
    posture->ankles[side].z += lift * raised;
    posture->toes[side] = 5 * lift * raised;
}

/* How far the hips are below their standing height. They are low enough to reach the ground at the
 * ends of a stance. In its middle a walker vaults higher, and a runner sinks. */
static double hip_drop(const chl_person *person, double cycles, double stride, double stance) {
    const double reach = STANDING_HEIGHT - CHL_ANKLE_HEIGHT,
                 half = stride * (stance / 2 + gait_of(person)->spare);
    const double least = reach - sqrt(reach * reach - half * half);
    const double bounce =
        (person->activity == CHL_RUN ? 0.03 : -0.6 * least) * vary(person, CHL_TRAIT_BOUNCE, 0.3);
    const double now = cos(2 * CHL_PI * (cycles + stance / 2)), end = cos(CHL_PI * stance);
    return least + bounce * (now * now - end * end);
}

static void travel(const chl_person *person, double since_s, chl_posture *posture) {
    const gait *kind = gait_of(person);
    const double cycles = since_s / person->cycle_s;
    const double effort = ease(cycles) - ease(cycles - person->duration_s / person->cycle_s);
    const double stride = person->speed_m_per_s * person->cycle_s / person->height_m;
    const double stance = fmin(kind->stance, 0.85 * CHL_LEG / stride);
    /* 1 when the left foot is furthest forward, and with it the right arm. */
    const double lead = -effort * fmin(stride, 1) * sin(2 * CHL_PI * (cycles + stance / 2));
    posture->pelvis.x = stride * strides(person, cycles);
    /* The hips sink ahead of the speed, since the first step reaches forward. */
    posture->pelvis.z -= (1 - pow(1 - effort, 3)) * hip_drop(person, cycles, stride, stance);
    posture->lean += effort * kind->lean * vary(person, CHL_TRAIT_LEAN, 0.6);
    posture->twist = 0.1 * lead;
    for (int side = 0; side < 2; side++) {
        const double swing =
            (side ? lead : -lead) * kind->swing * vary(person, CHL_TRAIT_SWING, 0.5);
        move_foot(person, side, cycles, stride, stance, posture);
        posture->arms[side].swing += swing;
        posture->arms[side].elbow +=
            effort * kind->elbow * vary(person, CHL_TRAIT_ELBOW, 0.25) + 0.4 * swing;
    }
}

/* The hips go back and down to a seat, while the trunk bows and the arms reach for the knees. */
static void sit(const chl_person *person, double u, chl_posture *posture) {
    const double seat = 0.3 * vary(person, CHL_TRAIT_LIFT, 0.12);
    posture->pelvis.x = -0.22 * vary(person, CHL_TRAIT_STRIDE, 0.2) * ease(u / 0.8);
    posture->pelvis.z += (seat - STANDING_HEIGHT) * ease((u - 0.05) / 0.75);
    posture->lean += 0.6 * vary(person, CHL_TRAIT_LEAN, 0.4) * bump(u);
    for (int side = 0; side < 2; side++) {
        posture->arms[side].swing += 0.7 * vary(person, CHL_TRAIT_SWING, 0.7) * bump(u);
        posture->arms[side].elbow += 0.9 * vary(person, CHL_TRAIT_ELBOW, 0.4) * ease(u);
    }
}

/* The body topples ever faster until the ground stops it. On the way the knees give, the trunk
 * folds and the arms fly out. */
static void fall(const chl_person *person, double u, chl_posture *posture) {
    const double late = bump((u - 0.2) / 0.75);
    posture->tilt = CHL_PI / 2 * ease(u * u * u);
    posture->pelvis.z -= 0.08 * vary(person, CHL_TRAIT_BOUNCE, 1) * late;
    posture->lean += 0.25 * vary(person, CHL_TRAIT_LEAN, 1) * late;
    for (int side = 0; side < 2; side++) {
        const double uneven = vary(person, CHL_TRAIT_STRIDE, side ? 0.4 : -0.4);
        posture->arms[side].swing += 0.8 * uneven * vary(person, CHL_TRAIT_SWING, 0.6) * late;
        posture->arms[side].spread += 0.6 * vary(person, CHL_TRAIT_SPREAD, 1) * late;
    }
}

/* The right arm rises, forward and outward, and its forearm swings to and fro. */
static void wave(const chl_person *person, double since_s, chl_posture *posture) {
    const double raised =
        ease(since_s / ARM_RAISE_S) - ease((since_s - person->duration_s) / ARM_RAISE_S);
    const double angle = 2 * CHL_PI * since_s / person->cycle_s;
    const double size = 0.45 * vary(person, CHL_TRAIT_SWING, 0.35);
    chl_arm *arm = &posture->arms[1];
    arm->swing += raised * (1.3 * vary(person, CHL_TRAIT_LIFT, 0.35) + size / 4 * sin(angle));
    arm->spread += raised * (0.9 * vary(person, CHL_TRAIT_SPREAD, 0.55) + size / 4 * cos(angle));
    arm->elbow += raised * (1.2 * vary(person, CHL_TRAIT_ELBOW, 0.25) + size * sin(angle));
}

chl_posture chl_person_posture(const chl_person *person, double time_s) {
    const double since_s = time_s - person->start_s;
    /* Nobody is quite still: the trunk sways by a few millimetres. */
    const double sway =
        SWAY_HZ * vary(person, CHL_TRAIT_TEMPO, 0.3) * time_s + person->traits[CHL_TRAIT_PHASE] / 2;
    chl_posture posture = {
        .pelvis = {0, 0, STANDING_HEIGHT},
        .ankles = {{0, 0, CHL_ANKLE_HEIGHT}, {0, 0, CHL_ANKLE_HEIGHT}},
        .lean = 0.01 * vary(person, CHL_TRAIT_BOUNCE, 0.5) * sin(2 * CHL_PI * sway),
        .arms = {{.elbow = 0.15}, {.elbow = 0.15}},
    };
    if (chl_is_gait(person->activity))
        travel(person, since_s, &posture);
    else if (person->activity == CHL_SIT)
        sit(person, since_s / person->duration_s, &posture);
    else if (person->activity == CHL_FALL)
        fall(person, since_s / person->duration_s, &posture);
    else if (person->activity == CHL_WAVE)
        wave(person, since_s, &posture);
    return posture;
}

static double usual_duration_s(const chl_person *person) {
    if (person->activity == CHL_SIT)
        return 1.7 * vary(person, CHL_TRAIT_TEMPO, 0.25);
    if (person->activity == CHL_FALL)
        return FALL_FACTOR * sqrt(person->height_m / GRAVITY_M_PER_S2) *
               vary(person, CHL_TRAIT_TEMPO, 0.2);
    return INFINITY;
}

void chl_person_schedule(chl_person *person) {
    const double leg_m = CHL_LEG * person->height_m;
    if (chl_is_gait(person->activity)) {
        if (isnan(person->speed_m_per_s))
            person->speed_m_per_s = gait_of(person)->froude * sqrt(GRAVITY_M_PER_S2 * leg_m);
        person->cycle_s = STRIDE_FACTOR * sqrt(leg_m / person->speed_m_per_s) *
                          vary(person, CHL_TRAIT_STRIDE, 0.1);
    } else {
        person->speed_m_per_s = 0;
        person->cycle_s = 0.55 * vary(person, CHL_TRAIT_TEMPO, 0.3);
    }
    if (isnan(person->duration_s))
        person->duration_s = usual_duration_s(person);
    if (!isnan(person->start_s))
        return;
    person->start_s = 0;
    if (!chl_is_gait(person->activity) && person->activity != CHL_WAVE)
        return;
    const double cycles = 3 + person->traits[CHL_TRAIT_PHASE] / 2;
    person->start_s = -cycles * person->cycle_s;
    person->duration_s -= person->start_s;
    person->position_m = chl_vector_step(
        person->position_m, -person->speed_m_per_s * person->cycle_s * ease_integral(cycles),
        person->axes.forward);
}
