#include "cluster/ranks.h"
#include "core/numeric.h"
#include "split/dealer.h"
#include "stream/basic.h"

#include <inttypes.h>
#include <string.h>

/* How often a hand that waits looks at its context. */
#define STOP_CHECK_S 0.01

enum { OLDEST = -1 };

/* Beside a CPU that computes, a GPU has four threads, of which one reads and launches. */
enum { MOST_WRITERS = 3 };

/* A GPU makes samples faster than one thread stores them. A CPU's threads are all computing. */
static int writers_for(const chl_device *device) {
    return device->gpu ? (int)chl_min(device->threads, MOST_WRITERS) : 1;
}

void *chl_hand_run(void *hand) {
    chl_hand *self = hand;
    chl_dealer *dealer = self->dealer;
    const chl_split *split = dealer->split;
    chl_error error = {"a device failed"};
    chl_status status =
        self->device.gpu ? self->device.gpu->select(self->device.index, &error) : CHL_OK;
    if (status == CHL_OK)
        status = chl_store_create_writers(&dealer->store, writers_for(&self->device),
                                          &self->writers, &error);
    if (status == CHL_OK)
        status = split->work(split->user, self, &self->device, self->report, &error);
    chl_context_destroy(&self->writers);
    if (status == CHL_OK && split->fixed && (self->held_count || self->next_owned < split->count))
        status = chl_fail(&error, CHL_FAILED, "a rank stopped before its last piece");
    pthread_mutex_lock(&dealer->lock);
    chl_dealer_fail(dealer, status, &error);
    chl_dealer_say(dealer, (chl_word){.kind = CHL_WORD_LEFT, .hand = self->index});
    pthread_mutex_unlock(&dealer->lock);
    return NULL;
}

static void ask(chl_hand *self) {
    chl_dealer *dealer = self->dealer;
    if (self->asking)
        return;
    self->asking = true;
    if (!dealer->split->fixed) {
        chl_dealer_say(dealer, (chl_word){.kind = CHL_WORD_ASK, .hand = self->index});
        return;
    }
    for (; self->given < 0 && self->next_owned < dealer->split->count;
         self->next_owned += chl_ranks_now().count)
        if (!dealer->deal.pieces[self->next_owned].done)
            self->given = self->next_owned;
}

/* Returns whether a piece has come, and there is room for it. */
static bool await_piece(chl_hand *self, const chl_context *context) {
    chl_dealer *dealer = self->dealer;
    ask(self);
    if (dealer->split->fixed && self->given < 0)
        return false;
    bool stopping = false;
    while (!dealer->over && !stopping && (self->given < 0 || self->held_count == CHL_MAX_HELD)) {
        chl_dealer_wait(dealer, &dealer->answered, STOP_CHECK_S);
        pthread_mutex_unlock(&dealer->lock);
        stopping = context && chl_context_stopping(context);
        pthread_mutex_lock(&dealer->lock);
    }
    return !dealer->over && !stopping;
}

chl_status chl_hand_take_in(chl_hand *hand, const chl_context *context, int64_t *piece,
                            chl_error *error) {
    chl_dealer *dealer = hand->dealer;
    *piece = -1;
    pthread_mutex_lock(&dealer->lock);
    hand->overlaps |= hand->held_count > 0;
    if (await_piece(hand, context)) {
        *piece = hand->given;
        hand->held[hand->held_count++] = (chl_held){.piece = *piece};
        hand->given = -1;
        hand->asking = false;
    }
    const chl_status status = dealer->status;
    if (status != CHL_OK && error)
        *error = dealer->error;
    pthread_mutex_unlock(&dealer->lock);
    return status;
}

chl_status chl_hand_take(chl_hand *hand, int64_t *piece, chl_error *error) {
    return chl_hand_take_in(hand, NULL, piece, error);
}

bool chl_hand_is_overtaken(chl_hand *hand, int64_t piece) {
    return hand->dealer->over || hand->dealer->overtaken[piece];
}

/* NULL if the hand does not hold the piece. It needs the lock. */
static chl_held *find_held(chl_hand *self, int64_t piece) {
    for (chl_held *held = self->held; held < self->held + self->held_count; held++)
        if (held->piece == piece)
            return held;
    return NULL;
}

/* A copy of what the hand knows of a piece, or of its oldest for OLDEST. */
static bool look_up(chl_hand *self, int64_t piece, chl_held *copy) {
    pthread_mutex_lock(&self->dealer->lock);
    const chl_held *held =
        piece == OLDEST && self->held_count ? self->held : find_held(self, piece);
    if (held)
        *copy = *held;
    pthread_mutex_unlock(&self->dealer->lock);
    return held != NULL;
}

static void update(chl_hand *self, const chl_held *copy) {
    pthread_mutex_lock(&self->dealer->lock);
    chl_held *held = find_held(self, copy->piece);
    if (held)
        *held = *copy;
    pthread_mutex_unlock(&self->dealer->lock);
}

static void let_go(chl_hand *self, chl_word_kind how, int64_t piece, int64_t tally) {
    chl_dealer *dealer = self->dealer;
    pthread_mutex_lock(&dealer->lock);
    chl_held *held = find_held(self, piece);
    if (held) {
        memmove(held, held + 1, (size_t)(self->held + --self->held_count - held) * sizeof *held);
        chl_dealer_say(dealer, (chl_word){how, self->index, piece, tally});
        pthread_cond_broadcast(&dealer->answered);
    }
    pthread_mutex_unlock(&dealer->lock);
}

void chl_hand_drop(chl_hand *hand, int64_t piece) {
    let_go(hand, CHL_WORD_DROPPED, piece, 0);
}

/* A hand that takes its pieces one after another asks for the next before it writes the last rows
 * of this one, so that the answer travels meanwhile. */
static void ask_ahead(chl_hand *self) {
    pthread_mutex_lock(&self->dealer->lock);
    if (!self->overlaps && chl_ranks_now().rank > 0)
        ask(self);
    pthread_mutex_unlock(&self->dealer->lock);
}

static chl_status check_fit(const chl_array *shape, chl_rectangle place, const chl_held *held,
                            const chl_array *rows, chl_error *error) {
    const int64_t missing = place.rows - held->rows;
    if (rows->type == shape->type && rows->channels == shape->channels &&
        rows->columns == place.columns && rows->rows >= 0 && rows->rows <= missing)
        return CHL_OK;
    return chl_fail(error, CHL_FAILED,
                    "piece %" PRId64 ": expected up to %" PRId64 " x %" PRId64 " %s, found %" PRId64
                    " x %" PRId64 " %s",
                    held->piece, missing, place.columns, chl_type_name(shape->type), rows->rows,
                    rows->columns, chl_type_name(rows->type));
}

/* A piece that was overtaken is not written, but still finishes, which times the hand. Two hands
 * may also both write one, taking turns if they share a mapping. Either's samples will do; a
 * mixture only fails its checksum. */
chl_status chl_hand_put(chl_hand *hand, int64_t piece, const chl_array *rows, chl_error *error) {
    const chl_split *split = hand->dealer->split;
    chl_store *store = &hand->dealer->store;
    chl_held held;
    if (piece < 0 || !look_up(hand, piece, &held))
        return chl_fail(error, CHL_FAILED, "piece %" PRId64 " is not in hand", piece);
    const chl_rectangle place = split->place(split->user, piece);
    const bool is_empty = !place.rows || !place.columns;
    const bool is_last = is_empty || held.rows + rows->rows == place.rows;
    if (!is_empty)
        CHL_TRY(check_fit(&split->shape, place, &held, rows, error));
    if (is_last)
        ask_ahead(hand);
    if (!is_empty && !chl_hand_is_overtaken(hand, piece)) {
        pthread_mutex_t *turn = &hand->dealer->writing[piece % CHL_COUNT(hand->dealer->writing)];
        if (store->map)
            pthread_mutex_lock(turn);
        const chl_status status =
            chl_store_write(store, &hand->writers, place.first_row + held.rows, place.first_column,
                            rows, &held.sums, error);
        if (store->map)
            pthread_mutex_unlock(turn);
        CHL_TRY(status);
        if (is_last)
            CHL_TRY(chl_store_note(store, place, held.sums.checksum, error));
    }
    held.rows += rows->rows;
    if (is_last)
        let_go(hand, CHL_WORD_FINISHED, piece, held.sums.tally);
    else
        update(hand, &held);
    return CHL_OK;
}

static chl_status plan_sink(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                            chl_error *error) {
    (void)in, (void)layout, (void)error;
    memcpy(plan, config, sizeof(chl_hand_sink_config));
    return CHL_OK;
}

static chl_status put_frame(void *state, chl_context *context, const chl_frame *in,
                            const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)out, (void)parameters;
    const chl_hand_sink_config *config = state;
    const chl_split *split = config->hand->dealer->split;
    chl_array rows = in->fields[CHL_FIELD_SAMPLES];
    chl_held held;
    if (!rows.rows || !look_up(config->hand, OLDEST, &held))
        return CHL_OK;
    const chl_rectangle place = split->place(split->user, held.piece);
    rows.data = (char *)rows.data + (size_t)config->first_column * chl_type_bytes(rows.type);
    rows.columns = chl_min(rows.columns - config->first_column, place.columns);
    rows.rows = chl_min(rows.rows, place.rows - held.rows);
    return chl_hand_put(config->hand, held.piece, &rows, error);
}

static const chl_backend sink_cpu = {.create = chl_create_stateless, .execute = put_frame};

const chl_operator chl_hand_sink_operator = {
    CHL_OPERATOR("write"), CHL_SINK_PORTS,
    .blocking = true,      .plan_bytes = sizeof(chl_hand_sink_config),
    .plan = plan_sink,     .cpu = &sink_cpu};
