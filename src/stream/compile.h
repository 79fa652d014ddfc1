/* The phases of compiling a schedule, after its stages are planned. */
#ifndef CHL_STREAM_COMPILE_H
#define CHL_STREAM_COMPILE_H

#include "stream/schedule.h"

/* Leads `edge`, whose `from` is a step, to `consumer`, through whatever transfer and reframing that
 * takes. Returns the last link, whose `to` is left for the caller to set. */
int chl_route(chl_schedule *schedule, chl_edge edge, const chl_step *consumer);

/* Its parts: `edge` as it goes on from those steps; a link for an edge; and a step that passes on
 * what `edge` carries, which is placed like `owner` and called OWNER[.PORT].NAME. */
chl_edge chl_route_lead(chl_schedule *schedule, chl_edge edge, const chl_step *consumer);
int chl_route_link(chl_schedule *schedule, chl_edge edge);
int chl_route_insert(chl_schedule *schedule, chl_step_kind kind, chl_edge edge,
                     const chl_step *owner, const char *ports, int port, const char *name);

/* chl_route between any ranks. Both ends are the first of their replicas, and `links` gets the last
 * link to each of the consumer's. */
void chl_route_all(chl_schedule *schedule, chl_edge edge, const chl_step *consumer, int *links);

/* Replica `index` of a stage, with its rank and name. */
chl_step chl_replica_of(const chl_step *first, int index);

void chl_find_leaves_across_ranks(chl_schedule *schedule);

/* Gives each step its `every`, and refuses one that it cannot work with. */
chl_status chl_spread_every(chl_schedule *schedule, chl_error *error);

/* Gives each step the criticality, and the way to degrade, that the steps around it need. */
chl_status chl_spread_criticality(chl_schedule *schedule, chl_error *error);

/* Finds the leaves, the runs of GPU steps, and the cycle of each feedback link. */
chl_status chl_trace_paths(chl_schedule *schedule, chl_error *error);

/* Sizes the rings and the sets of buffers, and adds up the memory. */
chl_status chl_lay_out_rings(chl_schedule *schedule, chl_error *error);

#endif
