#include "dsp/sinc.h"

#include "dsp/window.h"

void chl_sinc_table(double occupancy, float table[CHL_SINC_PHASES][CHL_SINC_TAPS]) {
    /* Kaiser's design rule, for a transition from the signal's edge to that of its first image. */
    const double stop_db = 8 + 2.285 * 2 * CHL_PI * (1 - occupancy) * (CHL_SINC_TAPS - 1);
    const chl_window window = {.kind = CHL_WINDOW_KAISER,
                               .beta = fmax(2, fmin(0.1102 * (stop_db - 8.7), 7))};
    const double centre = chl_window_at(&window, 0);
    const int before = CHL_SINC_TAPS / 2 - 1;
    for (int phase = 0; phase < CHL_SINC_PHASES; phase++)
        for (int tap = 0; tap < CHL_SINC_TAPS; tap++) {
            const double x = tap - before - (double)phase / CHL_SINC_PHASES;
            const double sinc = x == 0 ? 1 : sin(CHL_PI * x) / (CHL_PI * x);
            table[phase][tap] = (float)(sinc * chl_window_at(&window, x / CHL_SINC_TAPS) / centre);
        }
}
