/* Real objects are not points. Limbs, wheels and corners give plots of their own, which must
 * neither start further tracks nor throw the object's own. */
#include "detect/tracker.h"

/* A vehicle's parts share a velocity, to within this part of the least that it is taken to have. */
#define RIGID (1.0 / 6)
#define WIDTH_PER_LENGTH 0.45

/* A coarser radar sees no parts: what lies beside its tracks is clutter. */
#define RESOLVING_M 2.0

#define MEMORY 8.0             /* frames */
#define EXTENDED 0.2           /* an object that shows parts less often is a point in clutter */
enum { FRAMES_TOGETHER = 12 }; /* more than apart, before two tracks count as one vehicle */

/* Limbs and wheels differ from their body's radial velocity by up to a slow vehicle's speed, or
 * three cells. */
static bool is_beside(const chl_tracker *self, const chl_followed *track, const double *seen) {
    const chl_resolution *resolution = &self->plan->resolution;
    const double spacing_m = self->plan->spacing_m, angle = spacing_m / track->seen[CHL_RANGE];
    const double reach[CHL_AXES] = {
        spacing_m, chl_larger(resolution->cell[CHL_AZIMUTH] / 4, angle),
        chl_larger(resolution->cell[CHL_ELEVATION] / 4, angle),
        chl_larger(3 * resolution->cell[CHL_VELOCITY], self->plan->vehicle_speed_m_per_s)};
    for (int a = 0; a < CHL_AXES; a++)
        if (fabs(chl_axis_difference(resolution, a, seen[a], track->seen[a])) > reach[a])
            return false;
    return spacing_m > 0;
}

/* Within a vehicle's length ahead or behind, and its width to a side, at the radial velocity that
 * the track's motion gives there. */
static bool is_aboard(const chl_tracker *self, const chl_followed *track, const double *seen) {
    const chl_resolution *resolution = &self->plan->resolution;
    const double *mean = track->estimate.mean, length_m = self->plan->vehicle_length_m;
    const double speed = sqrt(mean[CHL_VX] * mean[CHL_VX] + mean[CHL_VY] * mean[CHL_VY]);
    if (speed < self->plan->vehicle_speed_m_per_s ||
        isnan(seen[CHL_AZIMUTH] + track->seen[CHL_AZIMUTH]))
        return false;
    const chl_ego *ego = &self->views[1].ego;
    double towards[2], off_m[2], radial = 0;
    for (int i = 0; i < 2; i++) {
        towards[i] =
            cos(seen[CHL_AZIMUTH]) * ego->forward[i] + sin(seen[CHL_AZIMUTH]) * ego->left[i];
        const double own = cos(track->seen[CHL_AZIMUTH]) * ego->forward[i] +
                           sin(track->seen[CHL_AZIMUTH]) * ego->left[i];
        off_m[i] = seen[CHL_RANGE] * towards[i] - track->seen[CHL_RANGE] * own;
        radial += (towards[i] - own) * (mean[CHL_VX + i] - ego->velocity_m_per_s[i]);
    }
    return fabs(off_m[0] * mean[CHL_VX] + off_m[1] * mean[CHL_VY]) < length_m * speed &&
           fabs(off_m[0] * mean[CHL_VY] - off_m[1] * mean[CHL_VX]) <
               WIDTH_PER_LENGTH * length_m * speed &&
           fabs(chl_axis_difference(resolution, CHL_VELOCITY, seen[CHL_VELOCITY],
                                    track->seen[CHL_VELOCITY] + radial)) <
               chl_larger(RIGID * self->plan->vehicle_speed_m_per_s,
                          resolution->cell[CHL_VELOCITY]);
}

static double reach_m(const chl_tracker *self) {
    return chl_larger(self->plan->spacing_m, self->plan->vehicle_length_m);
}

bool chl_may_be_part(const chl_tracker *self, const chl_followed *track, const double *seen) {
    return fabs(seen[CHL_RANGE] - track->seen[CHL_RANGE]) <= reach_m(self) &&
           (is_beside(self, track, seen) || is_aboard(self, track, seen));
}

bool chl_followed_is_extended(const chl_followed *track) {
    return track->with_parts > EXTENDED;
}

const chl_plot *chl_learn_extent(const chl_tracker *self, chl_followed *track,
                                 const chl_plot *own) {
    const chl_resolution *resolution = &self->plan->resolution;
    const chl_plot *strongest = NULL;
    double spread[CHL_AXES] = {0};
    int parts = 0;
    const bool has_parts = track->number && resolution->cell[CHL_RANGE] < RESOLVING_M;
    const double range_m = has_parts ? track->seen[CHL_RANGE] : INFINITY;
    for (int32_t i = chl_ranks_find(self->ranks, self->plot_count, range_m - reach_m(self));
         i < self->plot_count && self->ranks[i].key <= range_m + reach_m(self); i++) {
        const chl_plot *plot = &self->plots[self->ranks[i].item];
        if (plot->claimed || !chl_may_be_part(self, track, plot->centre.value))
            continue;
        parts++;
        strongest = !strongest || plot->snr_db > strongest->snr_db ? plot : strongest;
        for (int a = 0; a < CHL_AXES; a++) {
            const double off =
                chl_axis_difference(resolution, a, plot->centre.value[a], track->seen[a]);
            spread[a] += isnan(off) ? 0 : off * off;
        }
    }
    if (!own && !parts)
        return NULL;
    const double weight = 1 / fmin((double)track->hits + 1, MEMORY);
    track->with_parts += ((parts || own->points > 1) - track->with_parts) / MEMORY;
    const bool extended = chl_followed_is_extended(track) || !track->number;
    for (int a = 0; a < CHL_AXES; a++) {
        const double now = (own ? own->spread[a] : 0) + spread[a] / (parts + (own != NULL));
        track->spread[a] += weight * ((extended ? now : 0) - track->spread[a]);
    }
    return extended ? strongest : NULL;
}

/* Whether `other` lies within the errors of a track's position and velocity. */
static bool agrees(const chl_followed *track, const chl_followed *other) {
    double distance = 0;
    for (int i = CHL_X; i <= CHL_VZ; i++) {
        const double off = other->estimate.mean[i] - track->estimate.mean[i];
        if (i % 3 < track->filter.dimensions)
            distance += off * off / (2 * track->estimate.covariance[i][i]);
    }
    return distance < 4 * track->filter.dimensions;
}

/* Two tracks on a point take its plots in turns. Two on a vehicle move as one. */
static bool is_double(const chl_tracker *self, const chl_followed *kept, chl_followed *other) {
    if (other->misses && is_beside(self, kept, other->seen) && agrees(kept, other))
        return true;
    const double *a = kept->estimate.mean, *b = other->estimate.mean;
    if (kept->number < other->number &&
        hypot(a[CHL_VX] - b[CHL_VX], a[CHL_VY] - b[CHL_VY]) <
            2 * RIGID * self->plan->vehicle_speed_m_per_s &&
        is_aboard(self, kept, other->seen))
        other->together += 2;
    return other->together > FRAMES_TOGETHER;
}

void chl_merge_doubles(chl_tracker *self) {
    int32_t count = 0;
    for (int32_t i = 0; i < self->count; i++)
        if (self->followed[i]->number && !self->followed[i]->ended) {
            self->followed[i]->together -= self->followed[i]->together > 0;
            self->ranks[count++] = (chl_rank){self->followed[i]->seen[CHL_RANGE], i};
        }
    chl_ranks_sort(self->ranks, count);
    for (int32_t i = 0; i < count; i++) {
        chl_followed *kept = self->followed[self->ranks[i].item];
        for (int32_t j = chl_ranks_find(self->ranks, count, self->ranks[i].key - reach_m(self));
             j < count && self->ranks[j].key <= self->ranks[i].key + reach_m(self); j++) {
            chl_followed *other = self->followed[self->ranks[j].item];
            if (j == i || kept->misses || kept->ended || other->ended ||
                !is_double(self, kept, other))
                continue;
            other->ended = true;
            if (other->number < kept->number) {
                kept->number = other->number;
                kept->hits = other->hits + 1;
            }
        }
    }
}
