/* An invented stretch of coast, as a radar to the west of it would see it. */
#ifndef COAST_SCENE_H
#define COAST_SCENE_H

#include <complex.h>

/* Fills [rows][columns] with one scatterer for each square metre. Rows run south along the track,
 * and columns east, away from it. The scene is laid out for about 1200 x 1600 m. */
void scene_draw(float complex *scatterers, int rows, int columns);

#endif
