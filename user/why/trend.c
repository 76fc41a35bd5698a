#include "why/trend.h"

#define LEAST_LOOKS 3
#define LOOKS_TO_SPARE_ONE 6
#define FALL 0.125   /* of the whole growth */
#define RISE 0.25    /* of the mean rate */
#define SLOWDOWN 1.3 /* from each third of the watch to the next */

struct point {
    double time, size;
};

static struct point point_at(const GArray *points, guint i)
{
    return g_array_index(points, struct point, i);
}

/* For one look, a stale pointer may have given most of a holder's blocks to another. */
static GArray *list_points(const GArray *times, const GArray *sizes)
{
    GArray *points = ARRAY_OF(struct point);
    const int64_t *size = (const int64_t *)sizes->data;
    bool may_spare = sizes->len >= LOOKS_TO_SPARE_ONE;

    for (guint i = 0; i < sizes->len; i++) {
        struct point point = {(double)g_array_index(times, int64_t, i), (double)size[i]};

        if (may_spare && i > 0 && i + 1 < sizes->len && size[i] < size[i - 1] / 4 &&
            size[i + 1] > size[i - 1])
            may_spare = false;
        else
            g_array_append_val(points, point);
    }
    return points;
}

static double size_at(const GArray *points, double time)
{
    guint i = 1;

    while (i + 1 < points->len && point_at(points, i).time < time)
        i++;
    struct point from = point_at(points, i - 1), to = point_at(points, i);

    return from.size + (to.size - from.size) * (time - from.time) / MAX(to.time - from.time, 1);
}

static bool is_slowing(const GArray *points, double length)
{
    double gain[3];

    for (int i = 0; i < 3; i++)
        gain[i] = size_at(points, length * (i + 1) / 3) - size_at(points, length * i / 3);
    return gain[0] > SLOWDOWN * gain[1] && gain[1] > SLOWDOWN * gain[2] && gain[0] > 2 * gain[2];
}

/* The stretches of time in which a size hardly rose. */
struct lulls {
    double longest_earlier, last;
    int rises;
    bool has_fallen;
};

static struct lulls find_lulls(const GArray *points, double growth, double length)
{
    struct lulls lulls = {0};
    double highest = point_at(points, 0).size;

    for (guint i = 1; i < points->len; i++) {
        struct point from = point_at(points, i - 1), to = point_at(points, i);

        lulls.has_fallen |= to.size < highest - FALL * growth;
        highest = MAX(highest, to.size);
        if (to.size - from.size < RISE * growth * (to.time - from.time) / length) {
            lulls.last += to.time - from.time;
            continue;
        }
        lulls.rises++;
        lulls.longest_earlier = MAX(lulls.longest_earlier, lulls.last);
        lulls.last = 0;
    }
    return lulls;
}

enum trend trend_of(const GArray *times, const GArray *sizes, int64_t least)
{
    g_autoptr(GArray) points = list_points(times, sizes);
    struct point last = point_at(points, points->len - 1);
    double growth = last.size - point_at(points, 0).size, length = MAX(last.time, 1);

    if (growth < (double)least)
        return TREND_LEVEL;
    if (points->len < LEAST_LOOKS)
        return TREND_SUDDEN;
    struct lulls lulls = find_lulls(points, growth, length);

    if (lulls.has_fallen)
        return TREND_SWINGING;
    /* Growth in steps has lulls between them, and may be in one at the end. */
    if (lulls.last > 2 * lulls.longest_earlier || lulls.last > length / 2)
        return TREND_LEVELLED;
    if (lulls.rises < 2 || lulls.longest_earlier > length / 2)
        return TREND_SUDDEN;
    return !lulls.longest_earlier && is_slowing(points, length) ? TREND_SLOWING : TREND_GROWING;
}
