/* Looks a scene over before it is simulated, for what is doubtful or impossible. */
#ifndef CHL_JOBS_SIMULATE_REVIEW_H
#define CHL_JOBS_SIMULATE_REVIEW_H

#include "core/report.h"
#include "sim/scene.h"

/* Gives at most one warning of each kind for the targets, and one for the surfaces. A target that
 * meets the radar is CHL_INVALID. If the scene has adc_bits and no full scale, this sets one.
 * `*clips` says whether a warning was of clipping. */
chl_status chl_scene_review(chl_scene *scene, chl_report *report, bool *clips, chl_error *error);

#endif
