/* Builds a chl_system, by hand or at random. Calls that add something return its index. */
#ifndef CHL_TESTS_SYSTEM_MODELS_H
#define CHL_TESTS_SYSTEM_MODELS_H

#include "timing/system.h"

extern chl_system model;

/* Empties it. The machine adds nothing to any time. */
void start_model(int cores);

int add_group(int workers);
void add_link(int from, int to, chl_coupling coupling, int depth);
int add_source(int in_group, double period);

/* It is joined to `after` by a blocking link. */
int add_stage(int after, int in_group, double cost);

int move_to_gpu(int step, chl_role role, int pieces, double piece);

/* A group for the sends and receives of a rank. */
int add_courier(int rank);

/* A send or a receive after `after`, with its period and replicas. */
int add_carrier(int after, int courier, chl_role role, int depth);

/* One pipeline over two or three ranks, perhaps with replicas. */
void draw_ranks(uint64_t *seed);

/* Either, in which some stages take only every Nth frame. */
void draw_thinned(uint64_t *seed);

/* One or two pipelines that play_system can play. */
void draw_system(uint64_t *seed);

#endif
