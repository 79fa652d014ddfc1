/* Integrity monitors, and the stages that go with them. monitor.h has what they share. */
#ifndef CHL_MONITOR_STAGES_H
#define CHL_MONITOR_STAGES_H

#include "core/operator.h"

extern const chl_operator chl_repeats_operator, chl_contrast_operator, chl_jamming_operator,
    chl_physics_operator, chl_agreement_operator, chl_alarms_operator, chl_spoil_operator;

#endif
