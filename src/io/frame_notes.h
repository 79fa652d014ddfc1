/* Turns what a stream's frames say about their samples into a recording's notes. */
#ifndef CHL_IO_FRAME_NOTES_H
#define CHL_IO_FRAME_NOTES_H

#include "io/live_meta.h"

/* `*gain` is that of the row before, and is updated. */
chl_status chl_note_frame(chl_live_meta *meta, const chl_frame *frame, float *gain,
                          chl_error *error);

#endif
