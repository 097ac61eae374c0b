/* How hot a line or an instruction is, by its share of the function's samples. */
#pragma once

typedef enum {
    HEAT_PLAIN,
    HEAT_YELLOW,
    HEAT_ORANGE,
    HEAT_RED,
} Heat;

static inline const char *heat_name(Heat heat)
{
    static const char *const names[] = {
        [HEAT_PLAIN] = "plain", [HEAT_YELLOW] = "yellow", [HEAT_ORANGE] = "orange", [HEAT_RED] = "red"};
    return names[heat];
}

static inline Heat heat_of(double share)
{
    static const double from[] = {[HEAT_YELLOW] = 0.005, [HEAT_ORANGE] = 0.05, [HEAT_RED] = 0.15};
    Heat heat = HEAT_RED;
    while (heat > HEAT_PLAIN && share < from[heat])
        heat--;
    return heat;
}

static inline double share_of(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}
