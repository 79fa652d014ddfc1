/* A job's time on a cluster that is only described. */
#include "timing/scaling.h"

#include <math.h>

/* The terms that go with the work are computing too, so they shrink as a rank gets faster. Ranks
 * wait only for those of their own node. */
static double overhead_s(const chl_scaling_model *model, const chl_scaling_job *job,
                         const chl_cluster *cluster) {
    const double *terms = model->terms;
    const double ranks =
        1 / chl_scaling_busiest(cluster->nodes * cluster->ranks_per_node, job->pieces);
    const double per_node = fmax(ranks / cluster->nodes, 1);
    const double slowness =
        terms[CHL_TERM_PARALLEL] > 0 ? 1 / (cluster->work_per_s * terms[CHL_TERM_PARALLEL]) : 1;
    const double exchanged = job->work * (ranks - 1) / (ranks * ranks);
    const double shared = job->work / cluster->nodes * (per_node - 1) / per_node;
    return terms[CHL_TERM_PER_RANK] * (ranks - 1) +
           slowness * (terms[CHL_TERM_EXCHANGE] * exchanged + terms[CHL_TERM_SHARED] * shared);
}

/* A node's part of the files crosses its link, and so does what it deals to other nodes. */
static double link_bytes(const chl_scaling_job *job, double nodes) {
    return job->common_bytes + job->file_bytes / nodes +
           job->exchange_bytes * (nodes - 1) / (nodes * nodes);
}

/* The messages that one rank waits for in turn: up and down a tree at the start and at the end, a
 * question and an answer for each piece, and one to each other rank in each of two corner turns. */
static double messages(const chl_scaling_job *job, double ranks) {
    return 4 * ceil(log2(ranks)) + 2 * ceil(job->pieces / ranks) +
           (job->exchange_bytes > 0 ? 2 * (ranks - 1) : 0);
}

chl_forecast chl_scaling_predict(const chl_scaling_model *model, const chl_scaling_job *job,
                                 const chl_cluster *cluster) {
    const double nodes = cluster->nodes, ranks = nodes * cluster->ranks_per_node;
    chl_forecast forecast = {0};
    double *needs_s = forecast.needs_s;
    needs_s[CHL_RESOURCE_COMPUTE] =
        job->work * chl_scaling_busiest(ranks, job->pieces) / cluster->work_per_s;
    needs_s[CHL_RESOURCE_DISK] =
        (job->file_bytes + nodes * job->common_bytes) / cluster->disk_bytes_per_s;
    if (nodes > 1) {
        needs_s[CHL_RESOURCE_LINK] = link_bytes(job, nodes) / cluster->link_bytes_per_s;
        needs_s[CHL_RESOURCE_LATENCY] = messages(job, ranks) * cluster->latency_s;
    }
    needs_s[CHL_RESOURCE_SERIAL] = model->terms[CHL_TERM_SERIAL];
    needs_s[CHL_RESOURCE_OVERHEAD] = overhead_s(model, job, cluster);
    for (chl_resource resource = 0; resource < CHL_RESOURCES; resource++)
        if (needs_s[resource] > needs_s[forecast.limit])
            forecast.limit = resource;

    const double computing_s = needs_s[CHL_RESOURCE_COMPUTE] + needs_s[CHL_RESOURCE_OVERHEAD];
    const double moving_s = fmax(needs_s[CHL_RESOURCE_DISK], needs_s[CHL_RESOURCE_LINK]);
    forecast.time_s =
        needs_s[CHL_RESOURCE_SERIAL] + needs_s[CHL_RESOURCE_LATENCY] +
        (job->exchange_bytes > 0 ? computing_s + moving_s : fmax(computing_s, moving_s));
    return forecast;
}
