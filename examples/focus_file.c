/* Focuses a file of echoes through the library, and prints the job's JSON summary.
 *
 *     cc focus_file.c $(pkg-config --cflags --libs chirpline) -o focus_file
 *     ./focus_file echoes.npy radar.yaml image.png
 */
#include <chirpline/job.h>

#include <stdio.h>

static void show_warning(void *user, const char *text) {
    (void)user;
    fprintf(stderr, "warning: %s\n", text);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: focus_file ECHOES RADAR_FILE IMAGE\n", stderr);
        return CHL_INVALID;
    }
    /* Every flag of `chirpline focus` is an option of the same name. */
    const char *const names[] = {"input", "radar", "output"};
    const chl_observer observer = {.warning = show_warning};
    chl_options *options = NULL;
    char *summary = NULL;
    chl_error error;

    chl_status status = chl_options_create(&options, &error);
    for (int i = 0; i < 3 && status == CHL_OK; i++)
        status = chl_options_set(options, names[i], argv[i + 1], &error);
    if (status == CHL_OK)
        status = chl_job_run("focus", options, &observer, &summary, &error);

    if (status == CHL_OK)
        puts(summary);
    else
        fprintf(stderr, "focus_file: %s\n", error.message);
    chl_job_free(summary);
    chl_options_destroy(options);
    return (int)status;
}
