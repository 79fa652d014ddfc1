/* Follows one point through a scene, by the geometry alone and in a bounded number of steps. */
#ifndef CHL_JOBS_SIMULATE_WATCH_H
#define CHL_JOBS_SIMULATE_WATCH_H

#include "sim/truth.h"

/* The two-way pattern at the beam's half-power edge. */
#define CHL_BEAM_EDGE 0.25

/* Whatever has no end in an endless scene is followed for this long. */
#define CHL_WATCH_S 60.0

/* A target, or if that is negative a point at rest with a cross-section of 1 m^2. */
typedef struct chl_subject {
    int64_t target;
    chl_vector position_m;
} chl_subject;

typedef struct chl_watcher {
    const chl_scene *scene;
    /* The same with broad, smooth beams, whose pattern leads to where a narrow one points. */
    chl_scene broad;
    double end_s; /* of the last pulse; infinite for an endless scene */
    int steps;    /* even ones through each stretch of time, before any search */
} chl_watcher;

typedef struct chl_moment {
    double time_s;
    chl_glimpse seen;
} chl_moment;

/* The extremes of what the radar sees of one subject. All zeros is one that never exists. */
typedef struct chl_watch {
    bool exists;
    chl_moment best; /* where the pattern is highest */
    double lead;     /* the highest pattern of the broad beams that was met */
    /* While it is within the half-power beam, or else at its best: */
    chl_moment nearest, farthest; /* by their place in the window */
    chl_moment fastest;           /* furthest in Doppler from the centroid, */
    double centroid_hz;           /* which was this then */
    chl_moment strongest;         /* with some of its echo in the window; no power if none is */
    /* Targets only: */
    double closest_m, closest_s; /* to either platform */
} chl_watch;

/* `subjects` is about how many will be watched: the more, the fewer steps each gets. */
chl_watcher chl_watcher_make(const chl_scene *scene, int64_t subjects);

chl_watch chl_watch_subject(const chl_watcher *watcher, chl_subject subject);

/* How much of an echo at `place` the receiver takes, from 0 to 1. */
double chl_window_share(const chl_scene *scene, double place);

#endif
