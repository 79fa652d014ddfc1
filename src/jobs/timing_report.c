#include "jobs/timing_report.h"

#include "io/atomic_file.h"
#include "jobs/timing_check.h"

#include <stdlib.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=viewport content='width=device-width'>\n<style>\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:900px;"
    "margin:2em auto;padding:0 1em}\n"
    "h2{margin-top:2em;border-bottom:1px solid #ccd}h3{margin:1.6em 0 .3em}\n"
    "table{border-collapse:collapse;margin:.8em 0;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:.2em .7em;text-align:right;border-bottom:1px solid #e4e7ee}\n"
    "td+td{white-space:nowrap}th:first-child,td:first-child{text-align:left;padding-left:0}\n"
    ".yes{color:#14733c}.no{color:#b3261e}\n"
    "svg{width:100%;font-size:13px}.grid{stroke:#dde1e8}\n"
    "path.deadline{stroke:#b3261e;stroke-width:2;stroke-dasharray:5 3}text.deadline{fill:#b3261e}\n"
    "path.bound{stroke:#1c2430;stroke-width:2}.seen{fill:#0072b233;stroke:#0072b2}\n"
    ".work{--c:#0072b2}.waking{--c:#56b4e9}.workers{--c:#e69f00}.cores{--c:#d55e00}"
    ".gpu{--c:#009e73}.queue{--c:#cc79a7}.release{--c:#d9c93a}.host{--c:#8a909b}\n"
    "rect{fill:var(--c)}.key{font-size:13px}.key span{white-space:nowrap;margin-right:1em;"
    "border-left:1em solid var(--c);padding-left:.35em}\n</style>\n";

static const char key[] =
    "<p class=key><span class=work>its own work</span> <span class=waking>waking or "
    "launching</span> "
    "<span class=workers>waiting for a worker</span> <span class=cores>for a core</span> "
    "<span class=gpu>for the GPU</span> <span class=queue>for earlier frames</span> "
    "<span class=release>for its frame</span> <span class=host>the host</span></p>\n";

void chl_html_open(FILE *out, const char *title) {
    fprintf(out, "%s<title>%s</title>\n", head, title);
}

void chl_html_text(FILE *out, const char *text) {
    for (; text && *text; text++)
        if (*text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\'')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
}

void chl_html_member(FILE *out, const json_t *object, const char *name) {
    chl_html_text(out, json_string_value(json_object_get(object, name)));
}

static void time_cell(FILE *out, const json_t *object, const char *name) {
    const double time_s = chl_json_number(object, name);
    fprintf(out, "<td>%s", isnan(time_s) ? "&ndash;" : chl_phrase_time(time_s).text);
}

static void number_cell(FILE *out, double number, int decimals, const char *unit) {
    if (isnan(number))
        fputs("<td>&ndash;", out);
    else
        fprintf(out, "<td>%.*f%s", decimals, number, unit);
}

static void write_summary(FILE *out, const json_t *pipelines) {
    size_t i, j;
    const json_t *pipeline, *end;
    fputs("<table><tr><th>pipeline and end<th>period<th>deadline<th>bound<th>slack<th>worst seen"
          "<th>verdict\n",
          out);
    json_array_foreach(pipelines, i, pipeline) {
        json_array_foreach(json_object_get(pipeline, "ends"), j, end) {
            const json_t *meets = json_object_get(end, "meets");
            fputs("<tr><td>", out);
            chl_html_member(out, pipeline, "name");
            fputs(" &rarr; ", out);
            chl_html_member(out, end, "stage");
            time_cell(out, end, "period_s");
            time_cell(out, end, "deadline_s");
            time_cell(out, end, "bound_s");
            time_cell(out, end, "slack_s");
            time_cell(out, json_object_get(end, "latency_s"), "max");
            fputs(json_is_true(meets)    ? "<td class=yes>meets it\n"
                  : json_is_false(meets) ? "<td class=no>can miss it\n"
                                         : "<td>no deadline\n",
                  out);
        }
    }
    fputs("</table>\n", out);
}

static void write_end(FILE *out, const json_t *end) {
    const json_t *seen = json_object_get(end, "latency_s");
    fputs("<h3>To ", out);
    chl_html_member(out, end, "stage");
    fputs("</h3>\n", out);
    if (json_is_string(json_object_get(end, "reason"))) {
        const bool fails = json_is_false(json_object_get(end, "meets"));
        const bool advised = fails || chl_json_number(end, "period_s") > 0;
        fputs(fails ? "<p class=no>Why: " : "<p>Note: ", out);
        chl_html_member(out, end, "reason");
        fputs(advised ? ".<br>Hint: " : "", out);
        chl_html_member(out, advised ? end : NULL, "advice");
        fputs(".</p>\n", out);
    }
    if (json_array_size(json_object_get(end, "path"))) {
        fputs("<p>The timeline of the slowest frame that the analysis allows, along its critical "
              "path:</p>\n",
              out);
        chl_chart_timeline(out, end);
        fputs(key, out);
    }
    if (chl_json_number(seen, "count") > 0) {
        fprintf(out, "<p>The distribution of latency in a trial run of %.0f frame%s:</p>\n",
                chl_json_number(seen, "count"), chl_json_number(seen, "count") > 1 ? "s" : "");
        chl_chart_latency(out, end);
    }
}

static void write_stages(FILE *out, json_t *stages) {
    const char *name;
    json_t *stage;
    fputs("<h3>Stages</h3>\n", out);
    chl_chart_stages(out, stages);
    fputs("<table><tr><th>stage<th>group<th>median<th>slowdown<th>on the CPU<th>with one worker"
          "<th>on the GPU<th>of its period\n",
          out);
    json_object_foreach(stages, name, stage) {
        fputs("<tr><td>", out);
        chl_html_text(out, name);
        fputs(json_is_true(json_object_get(stage, "stated")) ? " (stated)<td>" : "<td>", out);
        chl_html_member(out, stage, "group");
        time_cell(out, json_object_get(stage, "service_s"), "p50");
        number_cell(out, chl_json_number(stage, "slowdown"), 2, "");
        time_cell(out, stage, "host_s");
        time_cell(out, stage, "serial_s");
        time_cell(out, stage, "gpu_s");
        number_cell(out, 100 * chl_json_number(stage, "load"), 1, "%");
        fputc('\n', out);
    }
    fputs(
        "</table>\n<p>The median is as measured. The other times are the worst, with the slowdown "
        "beside other work and the margin.</p>\n",
        out);
}

static void write_crossings(FILE *out, const json_t *crossings) {
    size_t i;
    const json_t *crossing;
    if (!json_array_size(crossings))
        return;
    fputs("<h3>Between ranks</h3>\n<table><tr><th>crossing<th>from rank<th>to rank<th>bytes"
          "<th>transfer<th>pauses<th>credit back by\n",
          out);
    json_array_foreach(crossings, i, crossing) {
        fputs("<tr><td>", out);
        chl_html_member(out, crossing, "from");
        fputs(" &rarr; ", out);
        chl_html_member(out, crossing, "to");
        number_cell(out, chl_json_number(crossing, "from_rank"), 0, "");
        number_cell(out, chl_json_number(crossing, "to_rank"), 0, "");
        number_cell(out, chl_json_number(crossing, "bytes"), 0, "");
        time_cell(out, crossing, "transfer_s");
        time_cell(out, crossing, "pause_s");
        time_cell(out, crossing, "credited_s");
        fputc('\n', out);
    }
    fputs("</table>\n", out);
}

static void write_monitors(FILE *out, const json_t *monitors) {
    size_t i;
    const json_t *monitor;
    if (!json_array_size(monitors))
        return;
    fputs("<h2>Monitors</h2>\n<table><tr><th>pipeline<th>monitor<th>every<th>rate"
          "<th>detection within\n",
          out);
    json_array_foreach(monitors, i, monitor) {
        fputs("<tr><td>", out);
        chl_html_member(out, monitor, "pipeline");
        fputs("<td>", out);
        chl_html_member(out, monitor, "stage");
        number_cell(out, chl_json_number(monitor, "every"), 0, "");
        number_cell(out, chl_json_number(monitor, "rate_hz"), 2, " Hz");
        time_cell(out, monitor, "detection_s");
        fputc('\n', out);
    }
    fputs("</table>\n", out);
}

static void write_list(FILE *out, const json_t *sentences) {
    size_t i;
    const json_t *sentence;
    json_array_foreach(sentences, i, sentence) {
        fputs("<li>", out);
        chl_html_text(out, json_string_value(sentence));
        fputc('\n', out);
    }
}

static void write_machine(FILE *out, const json_t *machine, const json_t *origin) {
    static const char *const rows[][2] = {{"handoff_s", "a worker goes on to its next stage"},
                                          {"spin_s", "a polling worker starts"},
                                          {"wake_s", "a sleeping thread starts"},
                                          {"timer_s", "a timed sleep ends late"},
                                          {"dispatch_s", "the GPU starts"},
                                          {"notice_s", "a sleeping thread hears from the GPU"},
                                          {"poll_s", "a polling one does"},
                                          {"stall_s", "the host stalls"}};
    fputs("<h2>The machine</h2>\n<p>", out);
    chl_html_member(out, origin, "cpu");
    fputs(json_is_string(json_object_get(origin, "gpu")) ? "; " : "", out);
    chl_html_member(out, origin, "gpu");
    fputs("</p>\n<table>\n", out);
    for (size_t i = 0; i < CHL_COUNT(rows); i++)
        if (chl_json_number(machine, rows[i][0]) > 0) {
            fprintf(out, "<tr><td>%s", rows[i][1]);
            time_cell(out, machine, rows[i][0]);
        }
    fputs("</table>\n", out);
}

static void write_page(FILE *out, const json_t *result) {
    size_t i, j;
    const json_t *pipelines = json_object_get(result, "pipelines"), *pipeline, *end;
    const json_t *origin = json_object_get(result, "origin");
    bool any = false;
    json_array_foreach(pipelines, i, pipeline) {
        any |= json_is_boolean(json_object_get(pipeline, "meets"));
    }
    chl_html_open(out, "Chirpline timing");
    fputs(!any ? "<h1>No deadline is given</h1>\n"
          : json_is_true(json_object_get(result, "meets"))
              ? "<h1 class=yes>Every deadline is met</h1>\n"
              : "<h1 class=no>A deadline can be missed</h1>\n",
          out);
    write_summary(out, pipelines);
    write_monitors(out, json_object_get(result, "monitors"));
    fputs("<h2>Assumptions</h2>\n<ul>\n", out);
    write_list(out, json_object_get(result, "assumptions"));
    write_list(out, json_object_get(origin, "caveats"));
    fputs("</ul>\n", out);
    json_array_foreach(pipelines, i, pipeline) {
        fputs("<h2>", out);
        chl_html_member(out, pipeline, "name");
        fputs("</h2>\n", out);
        json_array_foreach(json_object_get(pipeline, "ends"), j, end) {
            write_end(out, end);
        }
        write_stages(out, json_object_get(pipeline, "stages"));
        write_crossings(out, json_object_get(pipeline, "crossings"));
    }
    write_machine(out, json_object_get(result, "machine"), origin);
    fputs("</html>\n", out);
}

chl_status chl_timing_report_write(const json_t *result, const char *path, chl_error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out)
        write_page(out, result);
    const chl_status status = out && fclose(out) == 0
                                  ? chl_file_write(path, text, size, error)
                                  : chl_fail(error, CHL_FAILED, "out of memory");
    free(text);
    return status;
}
