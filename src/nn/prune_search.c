/* The widths that keep the most importance within a budget of time.
 *
 * It would be a knapsack problem, but a layer's time depends on two widths, and residual
 * connections close loops among them. So this is simulated annealing, of one or two groups at a
 * time. A wider group always keeps more, so where time is flat in the width, the result lies at the
 * wide end of the step. */
#include "dsp/random.h"
#include "nn/prune_fit.h"

#include <string.h>

enum { MOVES_PER_GROUP = 1500, LONGEST_FINE_STEP = 16 };

/* Temperatures, in the logarithm of a typical group's kept share. */
#define HOT 0.03
#define COLD 3e-4

/* A power of two, so that the tiles of most hardware end on a candidate. */
int chl_prune_step(const chl_prune_group *group, bool fine) {
    int step = group->width < 8 ? 1 : group->width < 16 ? 2 : 4;
    while (step * 16 <= group->width)
        step *= 2;
    return fine ? (int)chl_clamp(step / 2, 1, LONGEST_FINE_STEP) : step;
}

int chl_prune_move(const chl_prune_group *group, bool fine, int width, int steps) {
    if (group->frozen)
        return group->width;
    const int step = chl_prune_step(group, fine);
    const int64_t place = steps > 0 ? width / step : chl_ceil_div(width, step);
    return (int)chl_clamp((place + steps) * step, chl_max(step, CHL_PRUNE_LEAST_WIDTH),
                          group->width);
}

/* What some widths cost, or a part of that. */
typedef struct cost {
    double loss, time;
    int estimates;
} cost;

typedef struct searcher {
    chl_prune_times *times;
    const chl_pruning *pruning;
    const chl_prune_goal *goal;
    chl_arena arena;
    int free_count, *free; /* the groups that may move */
    int *counts, **parts;  /* for each group, the timed parts that depend on it */
    int *widths;
    double importance; /* the mean of those groups */
} searcher;

static chl_status list_part(searcher *self, int part, const chl_prune_side *side,
                            chl_error *error) {
    for (int i = 0; i < side->term_count; i++) {
        const int g = side->terms[i].group, count = self->counts[g];
        if (count && self->parts[g][count - 1] == part)
            continue;
        self->parts[g] = chl_arena_extend(&self->arena, self->parts[g], count, sizeof(int), error);
        if (!self->parts[g])
            return CHL_FAILED;
        self->parts[g][self->counts[g]++] = part;
    }
    return CHL_OK;
}

static chl_status prepare(searcher *self, chl_error *error) {
    const chl_pruning *pruning = self->pruning;
    const size_t groups = (size_t)pruning->group_count + 1;
    if (!(self->free = chl_arena_alloc(&self->arena, groups, sizeof(int), error)) ||
        !(self->counts = chl_arena_alloc(&self->arena, groups, sizeof(int), error)) ||
        !(self->widths = chl_arena_alloc(&self->arena, groups, sizeof(int), error)) ||
        !(self->parts = chl_arena_alloc(&self->arena, groups, sizeof(int *), error)))
        return CHL_FAILED;
    for (int g = 0; g < pruning->group_count; g++)
        if (!pruning->groups[g].frozen)
            self->free[self->free_count++] = g;
    for (int i = 0; i < self->free_count; i++)
        self->importance += pruning->groups[self->free[i]].importance / self->free_count;
    for (int part = 0; part < pruning->part_count; part++) {
        if (!self->times->tables[part])
            continue;
        CHL_TRY(list_part(self, part, &pruning->parts[part].in, error));
        CHL_TRY(list_part(self, part, &pruning->parts[part].out, error));
    }
    return CHL_OK;
}

static double loss_of(const searcher *self, int g) {
    const chl_prune_group *group = &self->pruning->groups[g];
    /* Of two widths that keep as much, the wider leaves more for fine-tuning. */
    return -group->importance / self->importance * log(group->kept[self->widths[g]]) -
           1e-6 * self->widths[g] / group->width;
}

static void add_part(const searcher *self, int part, int sign, cost *sum) {
    bool measured;
    const double time = chl_prune_time(self->times, part, self->widths, &measured);
    sum->time += sign * time * (measured ? 1 : 1 + self->goal->doubt);
    sum->estimates += sign * !measured;
}

static void add_group(const searcher *self, int g, int sign, cost *sum) {
    sum->loss += sign * loss_of(self, g);
    for (int i = 0; i < self->counts[g]; i++)
        add_part(self, self->parts[g][i], sign, sum);
}

static bool is_better(const searcher *self, const cost *one, const cost *other) {
    const double budget = self->goal->budget;
    if (one->estimates && self->goal->measured)
        return false;
    return other->time > budget ? one->time < other->time
                                : one->time <= budget && one->loss < other->loss;
}

/* The budget is a slope at first, so that one group can grow before another shrinks, and a wall in
 * the end. */
static double energy(const searcher *self, const cost *at, double temperature) {
    const double slope = self->free_count * sqrt(HOT / temperature);
    return at->loss + slope * fmax(at->time - self->goal->budget, 0) / at->time;
}

/* Up or down by 8 random bits, mostly a short way. */
static void shift(searcher *self, int g, uint32_t bits, cost *sum) {
    const int reach = 1 + (int)((bits >> 2) % (bits & 2 ? 2 : 8));
    add_group(self, g, -1, sum);
    self->widths[g] = chl_prune_move(&self->pruning->groups[g], self->goal->fine, self->widths[g],
                                     bits & 1 ? reach : -reach);
    add_group(self, g, 1, sum);
}

static void anneal(searcher *self, int *best_widths) {
    const size_t bytes = (size_t)self->pruning->group_count * sizeof(int);
    memcpy(self->widths, best_widths, bytes);
    cost now = {0};
    for (int i = 0; i < self->free_count; i++)
        now.loss += loss_of(self, self->free[i]);
    for (int part = 0; part < self->pruning->part_count; part++)
        add_part(self, part, 1, &now);
    cost best = now;
    const int64_t moves = (int64_t)MOVES_PER_GROUP * self->free_count;
    const double cooling = pow(COLD / HOT, 1 / (double)moves);
    double temperature = HOT;
    for (int64_t move = 0; move < moves; move++) {
        const chl_bits bits = chl_draw(self->goal->seed, 0, move, 0, 0);
        const int g = self->free[bits.a % (uint32_t)self->free_count], before = self->widths[g];
        const int h = self->free[bits.b % (uint32_t)self->free_count], other = self->widths[h];
        cost next = now;
        shift(self, g, bits.c, &next);
        if (bits.c >> 31)
            shift(self, h, bits.c >> 8, &next);
        if (is_better(self, &next, &best)) {
            best = next;
            memcpy(best_widths, self->widths, bytes);
        }
        temperature *= cooling;
        const double rise = energy(self, &next, temperature) - energy(self, &now, temperature);
        if (rise <= temperature * chl_exponential(bits.d)) {
            now = next;
        } else {
            self->widths[g] = before;
            self->widths[h] = other;
        }
    }
}

chl_status chl_prune_search(chl_prune_times *times, const chl_prune_goal *goal, int *widths,
                            chl_error *error) {
    searcher self = {.times = times, .pruning = times->pruning, .goal = goal};
    const chl_status status = prepare(&self, error);
    if (status == CHL_OK && self.free_count)
        anneal(&self, widths);
    chl_arena_release(&self.arena);
    return status;
}
