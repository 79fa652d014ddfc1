/* The beam's width, from the Doppler spectrum: where it stands clear of the noise. */
#include "core/numeric.h"
#include "core/statistics.h"
#include "sar/survey.h"

enum { BINS = CHL_SURVEY_BINS };

/* Bin 0 went with the columns' means, so its neighbours stand in. */
static double power_at(const chl_survey *survey, int bin) {
    bin = (bin + BINS) % BINS;
    return bin ? survey->spectrum[bin] : (survey->spectrum[1] + survey->spectrum[BINS - 1]) / 2;
}

/* The width of the band about the centroid that holds every bin above `threshold`, in PRFs. */
static double width_above(const double smooth[static BINS], double threshold, double centroid) {
    double half_width = 0;
    for (int bin = 0; bin < BINS; bin++)
        if (smooth[bin] >= threshold)
            half_width = fmax(half_width, fabs(chl_wrap((double)bin / BINS - centroid, 1)));
    return fmin(2 * half_width + 1.0 / BINS, 1);
}

double chl_survey_beam_hz(const chl_survey *survey, double prf_hz, double centroid_hz) {
    /* A median keeps the beam's edges, and drops the line of an interfering tone. */
    double smooth[BINS], changes[BINS], peak = 0, floor_power = INFINITY;
    for (int bin = 0; bin < BINS; bin++) {
        double near[7];
        for (int i = 0; i < 7; i++)
            near[i] = power_at(survey, bin + i - 3);
        changes[bin] = fabs(near[4] - near[3]);
        smooth[bin] = chl_median(near, 7);
        peak = fmax(peak, smooth[bin]);
        floor_power = fmin(floor_power, smooth[bin]);
    }
    /* The smoothed floor scatters by half of a typical change, and its lowest bin is an outlier. */
    const double ripple = 3.5 * chl_median(changes, BINS), excess = peak - floor_power;
    const double centroid = centroid_hz / prf_hz;
    if (excess <= 1.5 * ripple)
        return prf_hz;
    /* A real antenna's pattern can fill the PRF, and then its lowest point is not noise. */
    const bool has_floor =
        width_above(smooth, floor_power + fmax(excess / 20, ripple), centroid) < 0.7;
    const double threshold = has_floor ? floor_power + fmax(excess / 10, ripple) : peak / 10;
    return prf_hz * width_above(smooth, threshold, centroid);
}
