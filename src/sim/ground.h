/* Turns a scene's surfaces into patches of scatterers. */
#ifndef CHL_SIM_GROUND_H
#define CHL_SIM_GROUND_H

#include "device/context.h"
#include "sim/model.h"

int64_t chl_ground_patch_count(const chl_scene *scene);
int64_t chl_ground_scatterer_count(const chl_scene *scene);

void chl_ground_fill(const chl_scene *scene, const chl_context *context, chl_patch *patches,
                     chl_grain *scatterers);

#endif
