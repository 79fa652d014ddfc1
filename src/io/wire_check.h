/* Tests whether the start of an FMCW sensor's stream fits the form that it is read in, and looks
 * for a likelier one. It allocates, and takes some milliseconds, so it is done once. */
#ifndef CHL_IO_WIRE_CHECK_H
#define CHL_IO_WIRE_CHECK_H

#include "io/wire_grouping.h"

typedef enum chl_layout_fit {
    CHL_LAYOUT_UNDECIDED, /* there is too little data, or no echo in it */
    CHL_LAYOUT_FITS,
    CHL_LAYOUT_CONTRADICTED,
} chl_layout_fit;

/* All zeros is undecided. */
typedef struct chl_opinion {
    chl_layout_fit fit;
    chl_grouping grouping; /* which chl_wire_check leaves as it is */
    /* If it is contradicted: */
    char text[512];  /* for the user */
    char flags[128]; /* that select `likely`; empty if no other form would help */
    chl_form likely;
    bool scrambled; /* the samples are worse than mirrored */
} chl_opinion;

/* Who chose the form's order of I and Q, which sets how far the echoes must lie to doubt it. */
typedef enum chl_backing {
    CHL_GUESSED,   /* nobody */
    CHL_DISPUTED,  /* the user, against the configuration */
    CHL_STATED,    /* one of them */
    CHL_CONFIRMED, /* both */
} chl_backing;

chl_status chl_wire_check(const chl_excerpt *excerpt, const chl_form *form, const chl_radar *radar,
                          chl_backing backing, chl_opinion *verdict, chl_error *error);

#endif
