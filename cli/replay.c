#include "sending.h"

static void print(const json_t *result, FILE *out) {
    const double channels = number_at(result, "channels");
    fprintf(out, "Played %.0f samples in %.0f channel%s of %s; %.2f s in all\n",
            number_at(result, "samples"), channels, channels == 1 ? "" : "s",
            text_at(result, "input"), number_at(result, "elapsed_s"));
    print_sending(result, out);
}

const command replay_command = {
    .job = &chl_replay_job,
    .summary = "Send a recording as DCA1000, DIFI or raw packets, in real time.",
    .usage = "FILE ADDRESS --protocol NAME [OPTIONS]",
    .example = "run.sigmf-meta udp://127.0.0.1:4991 --protocol difi",
    .arguments = {"input", "output"},
    .print = print,
};
