/* A jointed person, as a function of time alone. It is worked out on the host, so every device and
 * rank sees the same body.
 *
 *     chl_person -> chl_posture (person_motion.c) -> joints -> points (person.c)
 *
 * This is kinematics of our own, made to look right to a radar. Nothing in it balances forces. */
#ifndef CHL_SIM_PERSON_H
#define CHL_SIM_PERSON_H

#include "sim/model.h"

/* Shares of the standing height: Drillis and Contini's (1966), as they are commonly quoted. */
#define CHL_ANKLE_HEIGHT 0.039
#define CHL_SHANK 0.246
#define CHL_THIGH 0.245
#define CHL_TRUNK 0.288 /* from the hips to the shoulders */
#define CHL_HEAD 0.182  /* from the shoulders to the crown */
#define CHL_UPPER_ARM 0.186
#define CHL_FOREARM 0.146
#define CHL_HAND 0.108
#define CHL_FOOT 0.152
#define CHL_SHOULDER_WIDTH 0.259
#define CHL_HIP_WIDTH 0.191

#define CHL_LEG (CHL_THIGH + CHL_SHANK)

/* An ankle this near to its hip is placed exactly. A leg that is asked for more falls short, and
 * never locks straight, where the knee's speed would be infinite. */
#define CHL_EASY_REACH (0.99 * CHL_LEG)

typedef enum chl_activity {
    CHL_STAND,
    CHL_WALK,
    CHL_RUN,
    CHL_SIT,
    CHL_FALL,
    CHL_WAVE
} chl_activity;

/* What a style varies. Each is from -1 to 1, and 0 in the average person. */
typedef enum chl_trait {
    CHL_TRAIT_STRIDE,
    CHL_TRAIT_PHASE,
    CHL_TRAIT_TEMPO,
    CHL_TRAIT_BOUNCE,
    CHL_TRAIT_LIFT,
    CHL_TRAIT_LEAN,
    CHL_TRAIT_SWING,
    CHL_TRAIT_ELBOW,
    CHL_TRAIT_SPREAD,
    CHL_TRAITS
} chl_trait;

struct chl_person {
    chl_activity activity;
    chl_vector position_m; /* the ground between the feet, before the activity */
    double height_m, rcs_m2;
    double heading, topple;     /* the way that it faces, and from there the way that it falls */
    double speed_m_per_s;       /* of a gait */
    double start_s, duration_s; /* a gait or a wave may last for ever */
    /* From chl_person_prepare: */
    double traits[CHL_TRAITS];
    double cycle_s;                         /* of a gait's two steps, or of a wave */
    chl_axes axes;                          /* forward is the heading */
    chl_cf32 amplitudes[CHL_PERSON_POINTS]; /* roots of cross-sections, in metres */
};

/* Angles of an arm that hangs at 0: swung forward, then turned outward, and bent at the elbow. */
typedef struct chl_arm {
    double swing, spread, elbow;
} chl_arm;

/* In heights, on the person's axes, from its position. Pairs are left and right. */
typedef struct chl_posture {
    chl_vector pelvis, ankles[2];
    double lean, twist; /* of the trunk: forward, and to the left */
    double toes[2];     /* how far each foot points down */
    chl_arm arms[2];
    double tilt; /* of all that, about the ankles */
} chl_posture;

typedef enum chl_joint {
    CHL_JOINT_PELVIS,
    CHL_JOINT_NECK,
    CHL_JOINT_CROWN,
    /* Each of these is the left one, and the right one follows it. */
    CHL_JOINT_SHOULDER,
    CHL_JOINT_ELBOW = CHL_JOINT_SHOULDER + 2,
    CHL_JOINT_WRIST = CHL_JOINT_ELBOW + 2,
    CHL_JOINT_FINGERS = CHL_JOINT_WRIST + 2,
    CHL_JOINT_HIP = CHL_JOINT_FINGERS + 2,
    CHL_JOINT_KNEE = CHL_JOINT_HIP + 2,
    CHL_JOINT_ANKLE = CHL_JOINT_KNEE + 2,
    CHL_JOINT_TOE = CHL_JOINT_ANKLE + 2,
    CHL_JOINTS = CHL_JOINT_TOE + 2
} chl_joint;

static inline bool chl_is_gait(chl_activity activity) {
    return activity == CHL_WALK || activity == CHL_RUN;
}

/* Completes a person, whose speed, start and duration may be NAN for the usual ones. Without a
 * start, a gait or a wave is under way at time 0, at the given position. Style 0 is the average. */
void chl_person_prepare(chl_person *person, uint64_t style);

/* The part of that which concerns time. It needs the traits and the axes. */
void chl_person_schedule(chl_person *person);

chl_posture chl_person_posture(const chl_person *person, double time_s);

/* In the world. */
void chl_person_joints(const chl_person *person, double time_s, chl_vector joints_m[CHL_JOINTS]);

/* The first point is the middle of the trunk, which stands for the person in the truth. */
void chl_person_points(const chl_person *person, double time_s,
                       chl_body_point points[CHL_PERSON_POINTS]);

/* The trunk's path, roughly: before the activity, during it, and after it if it ends. Returns how
 * many legs that takes. */
enum { CHL_PERSON_LEGS = 3 };
int32_t chl_person_route(const chl_person *person, chl_leg legs[CHL_PERSON_LEGS]);

/* The points of all people in turn. Those of one who does not exist then are silent. */
void chl_people_at(const chl_scene *scene, double time_s, chl_body_point *points);

/* The person that a target stands for, or NULL. */
static inline const chl_person *chl_person_of(const chl_scene *scene, int64_t target) {
    const int64_t index = target - (scene->target_count - scene->person_count);
    return index >= 0 ? &scene->people[index] : NULL;
}

#endif
