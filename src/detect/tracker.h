/* The tracker's state, which its files share.
 *
 *   track.c            the operator: options, and frames in and out
 *   track_associate.c  which points belong to which track
 *   track_extent.c     objects that give several plots
 *   tracker.c          a track's life: start, confirmation, coasting and end
 *
 * Each track has a score: the logarithm of the odds that it follows a real object. A detection
 * raises it by how much likelier that is from the object than from clutter, and a miss lowers it.
 */
#ifndef CHL_DETECT_TRACKER_H
#define CHL_DETECT_TRACKER_H

#include "core/numeric.h"
#include "detect/assign.h"
#include "detect/imm.h"
#include "detect/ranking.h"
#include "detect/track_clutter.h"
#include "detect/track_plots.h"

enum { CHL_PLOTS_IN_GATE = 16 }; /* a track's likeliest, which are all that it may be given */

/* track.c's options explain these. */
typedef struct chl_tracker_plan {
    chl_resolution resolution;
    bool imm, clustered;
    int confirm_hits, confirm_frames;
    double confirm_score, gate, acceleration_m_per_s2, max_speed_m_per_s, min_speed_m_per_s;
    double spacing_m, vehicle_length_m, vehicle_speed_m_per_s, max_coast_s, period_s;
    int32_t max_misses, max_tracks;
    int32_t max_followed; /* with the candidates */
    int32_t max_points;
} chl_tracker_plan;

/* A confirmed track, or a candidate for one. */
typedef struct chl_followed {
    int64_t number; /* 0 for a candidate */
    int64_t hits, frames;
    int32_t misses;
    int32_t doubts;   /* frames since a detection last left it with a positive score */
    uint64_t history; /* a bit for each frame with a hit; the last is lowest */
    double score, detection_probability;
    double hit_s, snr_db;
    double spread[CHL_AXES]; /* the variance of its points about its centre, lately */
    double with_parts;       /* how often it has lately had several */
    int32_t together; /* frames in which it moved as one with an older track, less the others */
    bool ended;
    chl_trail trail;
    chl_imm filter;
    chl_kalman estimate;   /* only of those that are, or are about to be, confirmed */
    double seen[CHL_AXES]; /* the same, from the radar */
} chl_followed;

typedef struct chl_tracker_counts {
    int64_t confirmed, most_at_once;
    int64_t without_room; /* each time that a track could not be started or confirmed */
} chl_tracker_counts;

typedef struct chl_tracker {
    const chl_tracker_plan *plan;
    chl_followed *pool;
    chl_followed **followed; /* all of the pool; the first `count` are in use, oldest first */
    int32_t count, confirmed;
    double time_s;
    double unseen; /* objects expected to have been there from the start, and not yet detected */
    chl_viewpoint views[3]; /* by an object's dimensions, less one */
    chl_clutter clutter;
    chl_tracker_counts counts;
    /* Of the frame in hand: */
    chl_plot *plots;
    int32_t plot_count;
    int32_t surplus; /* of plots over reported tracks */
    chl_rank *ranks;
    int32_t *groups;
    struct chl_point_group *clusters;
    chl_assignment assignment;
} chl_tracker;

/* `self` starts zeroed. Close it even if this fails. */
chl_status chl_tracker_open(chl_tracker *self, const chl_tracker_plan *plan, chl_error *error);
void chl_tracker_reset(chl_tracker *self);
void chl_tracker_close(chl_tracker *self);

typedef struct chl_scan {
    double time_s;
    const chl_point *points;
    int32_t count;
    const chl_ego *ego; /* NULL for a radar at rest */
    bool blind;         /* its samples were lost, so that it is no miss */
} chl_scan;

/* Writes the tracks to report, by rising number, and returns how many. */
int32_t chl_tracker_step(chl_tracker *self, const chl_scan *scan, chl_track *tracks);

/* What track_associate.c gives tracker.c: */

/* The points of one cluster that go into one plot. */
typedef struct chl_point_group {
    int32_t points, plot;
    int32_t owner; /* the track that expects them, or CHL_UNASSIGNED */
    int32_t next;  /* another part of the cluster, or CHL_UNASSIGNED */
} chl_point_group;

/* Makes the plots, and solves the assignment of them to the predicted tracks. It leaves the plots
 * in `ranks`, by range. */
void chl_tracker_associate(chl_tracker *self, const chl_scan *scan);

/* A plot's centre, with the errors that it has as a measurement of this track. */
chl_measurement chl_plot_for(const chl_plot *plot, const chl_followed *track);

/* How much likelier a plot is from the track than from clutter; 0 outside the gate. */
double chl_tracker_evidence(const chl_tracker *self, const chl_followed *track,
                            const chl_plot *plot);

/* Whether a confirmed track shares its cell with a plot that another has claimed. */
bool chl_tracker_is_masked(const chl_tracker *self, const chl_followed *track);

/* And what track_extent.c gives it. These need the estimates of confirmed tracks. */

/* Whether something with this range, angles and velocity may be part of a track's object. */
bool chl_may_be_part(const chl_tracker *self, const chl_followed *track, const double *seen);

/* Whether it has lately given several points in a frame, more often than clutter would explain. */
bool chl_followed_is_extended(const chl_followed *track);

/* Updates a track's spread from its `own` plot, which may be NULL, and from the unclaimed ones
 * around it. Returns the strongest of those, if it can stand in for the object. */
const chl_plot *chl_learn_extent(const chl_tracker *self, chl_followed *track, const chl_plot *own);

/* Ends one of any two tracks that follow the same object. The older number is kept. */
void chl_merge_doubles(chl_tracker *self);

static inline bool chl_followed_is_reported(const chl_followed *track) {
    return track->number && track->score >= 0;
}

static inline double chl_followed_probability(const chl_followed *track) {
    return 1 / (1 + exp(-track->score));
}

#endif
