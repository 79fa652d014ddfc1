/* The focus operator's CPU back end. */
#ifndef CHL_SAR_FOCUS_CPU_H
#define CHL_SAR_FOCUS_CPU_H

#include "sar/stripmap.h"

extern const chl_backend chl_focus_cpu;

size_t chl_focus_cpu_state_bytes(const chl_stripmap *plan);
size_t chl_focus_cpu_scratch_bytes(const chl_stripmap *plan);

#endif
