/* Frames go into a recording, and the read stage must give the same frames back. */
#include "check.h"

#include "core/memory.h"
#include "io/disk_rate.h"
#include "io/page_ahead.h"
#include "io/reader.h"
#include "io/recorder.h"
#include "jobs/stage_read.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PADDING = 24, MAX_MARKS = 8 };

/* A stream whose bytes depend only on their place. */
typedef struct stream {
    chl_port port;
    chl_recorder *recorder;
    chl_frame frame;
    chl_mark marks[MAX_MARKS];
    float gain[64];
} stream;

/* Small bytes make finite floats. */
static char byte_at(int64_t row, size_t place) {
    return (char)((row * 7 + (int64_t)place * 3 + (int64_t)place / 61) % 61 + 1);
}

static chl_status try_begin(stream *self, const char *path, chl_array shape, chl_write_mode mode) {
    *self = (stream){.port = {.fields = {shape}, .length = CHL_ENDLESS, .batch = 1}};
    self->port.grid.time_step_s = 1e-3;
    chl_array *samples = self->frame.fields;
    *samples = shape;
    samples->row_bytes = (int64_t)chl_array_used_row_bytes(&shape) + (shape.columns > 1) * PADDING;
    self->frame.marks = self->marks;
    samples->data = calloc((size_t)shape.rows + 1, (size_t)samples->row_bytes);
    return chl_recorder_open_port(path, &self->port, mode, NULL, &self->recorder, &last_error);
}

static void begin(stream *self, const char *path, chl_array shape) {
    assert_ok(try_begin(self, path, shape, CHL_WRITE_AUTO));
}

/* Sends the next frame, with whatever marks it has been given. */
static chl_status send_frame(stream *self) {
    chl_frame *frame = &self->frame;
    const chl_array *samples = frame->fields;
    for (int64_t row = 0; row < samples->rows; row++)
        for (size_t i = 0, size = chl_array_used_row_bytes(samples); i < size; i++)
            ((char *)chl_array_row(samples, row))[i] = byte_at(frame->first_row + row, i);
    const chl_status status = chl_recorder_take(self->recorder, frame, &last_error);
    frame->first_row += samples->rows;
    frame->mark_count = frame->skipped = 0;
    frame->gap = false;
    return status;
}

static void mark(stream *self, chl_mark_kind kind, int channel, int64_t first, int64_t count) {
    self->marks[self->frame.mark_count++] = (chl_mark){kind, channel, first, count};
}

static void abandon(stream *self) {
    chl_recorder_close(self->recorder);
    free(self->frame.fields->data);
}

static void finish(stream *self) {
    assert_ok(chl_recorder_commit(self->recorder, &last_error));
    abandon(self);
}

/* The read stage, driven as the runtime drives it. */
typedef struct player {
    chl_options *options;
    void *config, *plan, *state;
    chl_layout layout;
    chl_frame frame;
} player;

static chl_status try_play(player *self, const char *path, const char *settings) {
    const chl_operator *op = chl_read_stage.op;
    *self = (player){.options = options_from(settings),
                     .config = calloc(1, chl_read_stage.config_bytes),
                     .plan = calloc(1, op->plan_bytes)};
    CHL_TRY(chl_options_set(self->options, "input", path, &last_error));
    CHL_TRY(chl_read_stage.open(self->options, NULL, self->config, &last_error));
    CHL_TRY(op->plan(self->config, NULL, self->plan, &self->layout, &last_error));
    self->frame.marks = calloc((size_t)self->layout.max_marks + 1, sizeof(chl_mark));
    for (int i = 0; i <= CHL_FIELD_GAIN; i++) {
        chl_array *field = &self->frame.fields[i];
        *field = self->layout.out->fields[i];
        field->data = calloc((size_t)field->rows + 1, (size_t)field->row_bytes + 1);
        field->rows = 0;
    }
    return op->cpu->create(self->plan, NULL, &self->state, &last_error);
}

static const chl_frame *next_frame(player *self) {
    chl_frame *frame = &self->frame;
    frame->first_row += chl_rows_of(frame);
    frame->mark_count = 0;
    frame->gap = false;
    chl_set_rows(frame->fields, chl_capacity_of(self->layout.out));
    assert_ok(chl_read_stage.op->cpu->read(self->state, NULL, frame, &last_error));
    return frame;
}

static void stop(player *self) {
    chl_free(self->state);
    chl_read_stage.close(self->config);
    for (int i = 0; i <= CHL_FIELD_GAIN; i++)
        free(self->frame.fields[i].data);
    free(self->frame.marks);
    free(self->plan);
    free(self->config);
    chl_options_destroy(self->options);
}

static void assert_sent(const chl_frame *frame, bool widened) {
    const chl_array *samples = frame->fields;
    const size_t size = chl_array_used_row_bytes(samples) / (widened ? 2 : 1);
    for (int64_t row = 0; row < samples->rows; row++) {
        const void *got = chl_array_row(samples, row);
        for (size_t i = 0; i < size; i++)
            require((widened ? ((const int16_t *)got)[i] : ((const char *)got)[i]) ==
                        byte_at(frame->first_row + row, i),
                    "row %ld differs at %zu", (long)(frame->first_row + row), i);
    }
}

static bool is_zero(const chl_array *packed) {
    const char *bytes = packed->data;
    return !*bytes && !memcmp(bytes, bytes + 1, (size_t)(packed->rows * packed->row_bytes) - 1);
}

/* Checks every sample, and returns the rows. */
static int64_t rows_intact(const char *path, bool widened) {
    player play;
    assert_ok(try_play(&play, path, ""));
    while (!play.frame.end)
        assert_sent(next_frame(&play), widened);
    const int64_t rows = play.layout.out->length;
    stop(&play);
    return rows;
}

static void assert_mark(const chl_frame *frame, int index, chl_mark expected) {
    require(index < frame->mark_count, "there are only %ld marks", (long)frame->mark_count);
    const chl_mark *found = &frame->marks[index];
    assert_int_equal(found->kind, expected.kind);
    assert_int_equal(found->channel, expected.channel);
    assert_int_equal(found->first, expected.first);
    assert_int_equal(found->count, expected.count);
}

static chl_array shape_of(chl_type type, int64_t rows, int64_t channels, int64_t columns) {
    return (chl_array){NULL, type, rows, channels, columns, 0};
}

static void every_shape_comes_back(void **state) {
    (void)state;
    static const chl_type types[] = {CHL_CI8, CHL_CI16, CHL_CF32, CHL_F32};
    static const int64_t channels[] = {1, 2, 3, 4, 12}, columns[] = {1, 37, 9001};
    const char *path = scratch_path("a.sigmf-meta");
    for (size_t i = 0; i < CHL_COUNT(types) * CHL_COUNT(channels) * CHL_COUNT(columns); i++) {
        stream out;
        begin(&out, path, shape_of(types[i % 4], 3, channels[i / 4 % 5], columns[i / 20]));
        assert_ok(send_frame(&out));
        chl_set_rows(out.frame.fields, 2);
        assert_ok(send_frame(&out));
        abandon(&out);
        assert_int_equal(rows_intact(path, types[i % 4] == CHL_CI8), 5);
    }
}

static void marks_and_gaps_come_back_in_their_frames(void **state) {
    (void)state;
    const char *path = scratch_path("a.sigmf-meta");
    stream out;
    begin(&out, path, shape_of(CHL_CI16, 4, 2, 10));
    mark(&out, CHL_MARK_LOST, 1, 35, 5);
    mark(&out, CHL_MARK_LOST, 0, 3, 2); /* out of order */
    assert_ok(send_frame(&out));
    mark(&out, CHL_MARK_LOST, 1, 40, 7);
    mark(&out, CHL_MARK_RESTART, -1, 60, 0);
    assert_ok(send_frame(&out));
    out.frame.first_row += 4;
    out.frame.skipped = 1;
    out.frame.gap = true;
    assert_ok(send_frame(&out));
    assert_ok(send_frame(&out));
    json_t *summary = json_object();
    chl_recorder_summarise(out.recorder, summary);
    assert_int_equal(json_integer_value(json_object_get(summary, "annotations")), 5);
    assert_int_equal(json_integer_value(json_object_get(summary, "lost_samples")), 14);
    json_decref(summary);
    finish(&out);

    player play;
    assert_ok(try_play(&play, path, "repeat=2"));
    assert_near(play.layout.out->grid.time_step_s, 1e-3, 0);
    for (int64_t start = 0; start < 400; start += 200) {
        const chl_frame *frame = next_frame(&play);
        assert_mark(frame, 0, (chl_mark){CHL_MARK_LOST, 0, start + 3, 2});
        assert_mark(frame, 1, (chl_mark){CHL_MARK_LOST, 1, start + 35, 5});
        assert_mark(next_frame(&play), 0, (chl_mark){CHL_MARK_LOST, 1, start + 40, 7});
        assert_mark(frame, 1, (chl_mark){CHL_MARK_RESTART, -1, start + 60, 0});
        assert_mark(next_frame(&play), 0, (chl_mark){CHL_MARK_LOST, -1, start + 80, 40});
        assert_true(is_zero(frame->fields));
        assert_true(next_frame(&play)->gap && !frame->mark_count);
        assert_true(!next_frame(&play)->gap && !frame->mark_count);
        assert_int_equal(frame->end, start > 0);
    }
    stop(&play);
}

static void a_radar_cuts_a_flat_recording_and_its_marks(void **state) {
    (void)state;
    static const char radar[] = "waveform: fmcw\nstart_hz: 77e9\nchirp_rate_hz_per_s: 60e12\n"
                                "sample_rate_hz: 2.5e6\nchirp_period_s: 92e-6\nsamples: 16\n"
                                "loops: 4\nreceivers: 2\n";
    char settings[300];
    snprintf(settings, sizeof settings, "radar=%s", scratch_file("r.yaml", radar, strlen(radar)));
    const char *path = scratch_path("a.sigmf-meta");
    stream out;
    begin(&out, path, shape_of(CHL_CI16, 140, 1, 1));
    mark(&out, CHL_MARK_LOST, -1, 20, 82);
    assert_ok(send_frame(&out));
    finish(&out);
    player play;
    assert_ok(try_play(&play, path, settings));
    const chl_frame *frame = next_frame(&play);
    assert_true(frame->end && chl_rows_of(frame) == 4 && frame->fields->channels == 2);
    assert_int_equal(((const char *)frame->fields->data)[4 * 127], byte_at(127, 0));
    assert_mark(frame, 0, (chl_mark){CHL_MARK_LOST, 1, 4, 12});
    assert_mark(frame, 1, (chl_mark){CHL_MARK_LOST, -1, 16, 32});
    assert_mark(frame, 2, (chl_mark){CHL_MARK_LOST, 0, 48, 6});
    stop(&play);
}

static void gain_comes_back_exactly(void **state) {
    (void)state;
    const char *path = scratch_path("a.sigmf-meta");
    stream out;
    begin(&out, path, shape_of(CHL_CI8, 64, 1, 5));
    out.frame.fields[CHL_FIELD_GAIN] = chl_array_view(out.gain, CHL_F32, 64, 1);
    uint64_t seed = 1;
    for (int i = 0; i < 64; i++)
        out.gain[i] = i < 3 ? 1 : i % 4 ? (float)exp(20 * random_signed(&seed)) : out.gain[i - 1];
    mark(&out, CHL_MARK_LOST, -1, 52, 9);
    assert_ok(send_frame(&out));
    finish(&out);
    player play;
    assert_ok(try_play(&play, path, ""));
    assert_memory_equal(next_frame(&play)->fields[CHL_FIELD_GAIN].data, out.gain, sizeof out.gain);
    stop(&play);
}

static int64_t notes_in(const char *path, chl_note *last) {
    chl_reader *reader;
    assert_ok(chl_reader_open_stream(path, NULL, 0, &reader, &last_error));
    const chl_reader_info *info = chl_reader_describe(reader);
    const int64_t count = info->note_count;
    if (count)
        *last = info->notes[count - 1];
    chl_reader_close(reader);
    return count;
}

static void notes_are_on_the_disk_at_once_and_bounded(void **state) {
    (void)state;
    const char *path = scratch_path("a.sigmf-meta");
    stream out;
    begin(&out, path, shape_of(CHL_CI16, 16, 1, 1));
    chl_note last = {0};
    const int64_t frames = CHL_MAX_NOTES / MAX_MARKS + 10;
    for (int64_t i = 0; i < frames; i++) {
        for (int64_t j = 0; j < MAX_MARKS; j++)
            mark(&out, j ? CHL_MARK_LOST : CHL_MARK_RESTART, -1, 16 * i + 2 * j, j > 0);
        assert_ok(send_frame(&out));
        if (i < 40)
            assert_int_equal(notes_in(path, &last), (i + 1) * MAX_MARKS);
    }
    assert_int_equal(notes_in(path, &last), CHL_MAX_NOTES);
    assert_int_equal(last.kind, CHL_NOTE_GAP);
    assert_int_equal(last.first + last.count, 16 * frames - 1);
    out.frame.fields[CHL_FIELD_GAIN] = chl_array_view(out.gain, CHL_F32, 16, 1);
    assert_int_equal(send_frame(&out), CHL_FAILED);
    assert_non_null(strstr(last_error.message, "changes of gain; the first"));
    abandon(&out);
}

/* The files are in /dev/shm, and open at every step though they have a margin. */
static void a_ram_disk_is_written_ahead(void **state) {
    (void)state;
    char folder[] = "/dev/shm/chirpline-test-XXXXXX", path[64], data[64];
    if (!mkdtemp(folder))
        skip();
    snprintf(path, sizeof path, "%s/a.sigmf-meta", folder);
    snprintf(data, sizeof data, "%s/a.sigmf-data", folder);
    stream out;
    assert_ok(try_begin(&out, path, shape_of(CHL_CI16, 100, 3, 1000), CHL_WRITE_FAST));
    for (int i = 0; i < 2; i++)
        assert_ok(send_frame(&out));
    struct stat facts;
    assert_int_equal(stat(data, &facts), 0);
    assert_int_equal(rows_intact(path, false), 200);
    json_t *summary = json_object();
    chl_recorder_summarise(out.recorder, summary);
    const json_int_t helped_bytes = json_integer_value(json_object_get(summary, "helped_bytes"));
    json_decref(summary);
    assert_int_equal(facts.st_size, 2400000 + (helped_bytes ? CHL_AHEAD_BYTES : 0));

    /* A hole of 1.2 GB takes the helpers past all that they have mapped. */
    out.frame.first_row = 100000;
    for (int i = 0; i < 3; i++)
        assert_ok(send_frame(&out));
    finish(&out);
    chl_reader *reader;
    assert_ok(chl_reader_open(path, NULL, 0, &reader, &last_error));
    static int16_t row[3 * 1000 * 2];
    const chl_array lines = chl_array_view(row, CHL_CI16, 3, 1000);
    assert_int_equal(chl_reader_describe(reader)->rows, 3 * 100300);
    assert_ok(chl_reader_read(reader, 3 * INT64_C(100299), 0, &lines, &last_error));
    assert_sent(&(chl_frame){.first_row = 100299, .fields = {{row, CHL_CI16, 1, 3, 1000, 0}}},
                false);
    chl_reader_close(reader);
    assert_int_equal(unlink(path) | unlink(data) | rmdir(folder), 0);
}

/* Rows are no multiple of a block, so each gap is zeros, a hole, and zeros again. */
static void a_disk_is_written_behind(void **state) {
    (void)state;
    const char *path = scratch_path("a.sigmf-meta");
    stream out;
    assert_ok(try_begin(&out, path, shape_of(CHL_CI16, 99, 3, 1001), CHL_WRITE_FAST));
    assert_ok(send_frame(&out));
    assert_in_range(rows_intact(path, false), 1, 99);
    const int64_t resumed = 20 * INT64_C(99);
    out.frame.first_row = resumed;
    assert_ok(send_frame(&out));
    out.frame.first_row += 99;
    assert_ok(send_frame(&out));
    finish(&out);
    player play;
    assert_ok(try_play(&play, path, ""));
    while (!play.frame.end)
        if (!next_frame(&play)->gap)
            assert_sent(&play.frame, false);
        else
            assert_true(is_zero(play.frame.fields));
    assert_true(!play.frame.gap && play.frame.first_row == resumed + 198);
    stop(&play);
}

static void a_size_limit_keeps_whole_rows(void **state) {
    (void)state;
    const char *path = scratch_path("a.sigmf-meta");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (int trial = 0; trial < 4; trial++) {
        const int64_t channels = 2 + trial % 2;
        stream out;
        assert_ok(try_begin(&out, path, shape_of(CHL_CI16, 64, channels, 100),
                            trial < 2 ? CHL_WRITE_AUTO : CHL_WRITE_FAST));
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){500001, usual.rlim_max});
        chl_status status = CHL_OK;
        for (int64_t i = 0; i < 20 && status == CHL_OK; i++) {
            mark(&out, CHL_MARK_LOST, -1, i * 6400 + 10, 6390);
            status = send_frame(&out);
        }
        if (status == CHL_OK)
            status = chl_recorder_commit(out.recorder, &last_error);
        setrlimit(RLIMIT_FSIZE, &usual);
        const int64_t rows = 500001 / (channels * 400);
        char words[64];
        snprintf(words, sizeof words, "the first %ld samples", (long)rows * 100);
        require(status == CHL_FAILED && strstr(last_error.message, words), "%s",
                last_error.message);
        abandon(&out);
        assert_int_equal(rows_intact(path, false), rows);
    }
}

/* Whichever allocation fails, the name holds the earlier recording or the new one. */
static void an_earlier_recording_stays_until_a_sample_comes(void **state) {
    (void)state;
    const char *path = scratch_path("a.sigmf-meta");
    stream out;
    begin(&out, path, shape_of(CHL_CI16, 7, 1, 1));
    assert_ok(send_frame(&out));
    finish(&out);
    begin(&out, path, shape_of(CHL_CF32, 0, 2, 1));
    assert_ok(send_frame(&out));
    finish(&out);
    for (long count = 0, left = -1; left < 0; count++) {
        chl_alloc_fail_after(count);
        bool sent = false;
        if (try_begin(&out, path, shape_of(CHL_CF32, 9, 2, 1), CHL_WRITE_PLAIN) == CHL_OK)
            sent = send_frame(&out) == CHL_OK;
        if (sent)
            chl_recorder_commit(out.recorder, &last_error);
        abandon(&out);
        left = chl_alloc_fail_after(-1);
        assert_int_equal(rows_intact(path, false), sent ? 9 : 7);
    }
}

static void reading_survives_any_failed_allocation(void **state) {
    (void)state;
    for (long count = 0, left = -1; left < 0; count++) {
        player play;
        chl_alloc_fail_after(count + 1); /* the first makes the options */
        const chl_status status = try_play(&play, FIXTURES "/stream-v1.sigmf-meta", "");
        left = chl_alloc_fail_after(-1);
        assert_int_equal(status == CHL_OK, left >= 0);
        stop(&play);
    }
}

static void a_disk_has_a_rate(void **state) {
    (void)state;
    double rate = 0;
    assert_ok(chl_disk_rate(scratch_path("."), 0, 0, &rate, &last_error));
    assert_true(rate > 0 && isfinite(rate));
    assert_refused(chl_disk_rate(scratch_path("absent"), 0, 0, &rate, &last_error), "folder");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_shape_comes_back),
        cmocka_unit_test(marks_and_gaps_come_back_in_their_frames),
        cmocka_unit_test(a_radar_cuts_a_flat_recording_and_its_marks),
        cmocka_unit_test(gain_comes_back_exactly),
        cmocka_unit_test(notes_are_on_the_disk_at_once_and_bounded),
        cmocka_unit_test(a_ram_disk_is_written_ahead),
        cmocka_unit_test(a_disk_is_written_behind),
        cmocka_unit_test(a_size_limit_keeps_whole_rows),
        cmocka_unit_test(an_earlier_recording_stays_until_a_sample_comes),
        cmocka_unit_test(reading_survives_any_failed_allocation),
        cmocka_unit_test(a_disk_has_a_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
