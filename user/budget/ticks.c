#include "budget/ticks.h"

#include <math.h>

#define LEAST_SEEN 20
/* Other threads are slowed less, and may tick by the clock rather than by the work that is done. */
#define MOST_OF_OTHERS 0.2

void ticks_add_burst(struct ticks *ticks, double x, double weight, const struct split *burst)
{
    double t = weight * burst->ticks;

    ticks->seen += burst->ticks;
    ticks->t += t;
    ticks->tt += t * t;
    ticks->xt += x * t;
    ticks->others += weight * burst->other_ticks;
}

struct correction ticks_correction(const struct ticks *ticks, double x, double xx,
                                   double work_between_bursts, double spread)
{
    if (ticks->seen < LEAST_SEEN || ticks->between_bursts < LEAST_SEEN || !(spread > 1) ||
        ticks->others > MOST_OF_OTHERS * ticks->t)
        return (struct correction){1, 0};
    double rate = ticks->t / x, measured = ticks->between_bursts / work_between_bursts / rate;
    /* Both are variances of a logarithm. The guesses span four standard deviations. */
    double of_ticks = (ticks->tt - 2 * rate * ticks->xt + rate * rate * xx) / (ticks->t * ticks->t);
    double of_guess = pow(log(spread) / 4, 2);
    double trust = of_guess / (of_guess + MAX(of_ticks, 0));

    return (struct correction){pow(measured, trust), trust};
}
