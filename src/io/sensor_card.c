/* A command is four or more little-endian 16-bit words: a head, a code, the bytes of data, the data
 * and a foot. A reply has a status in place of the length and data. The codes are those of TI's
 * DCA1000 command-line tool. */
#include "io/sensor_card.h"

#include "core/report.h"
#include "io/file.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { HEAD = 0xA55A, FOOT = 0xEEAA, DEFAULT_PORT = 4096, TRIES = 3 };
enum { RESET = 1, CONFIGURE = 3, START = 5, STOP = 6, CONNECT = 9, EVENT = 10, PACKETS = 11 };
enum { DATA_BYTES = 6, HOST_BYTES = 256, MAX_WAITING = 64 };

#define FPGA_TICK_S 8e-9

static const char *const command_names[] = {
    [RESET] = "reset FPGA", [CONFIGURE] = "configure FPGA", [START] = "start recording",
    [CONNECT] = "connect",  [STOP] = "stop recording",      [PACKETS] = "configure packets"};

/* By status bit. The others are no faults: a record's end, and news of the SD card. */
static const char *const faults[] = {
    [0] = "no LVDS data came from the sensor; check the ribbon cable, and lvdsStreamCfg",
    [1] = "it found no header in the LVDS data",
    [2] = "its EEPROM has failed",
    [6] = "its mode could not be configured",
    [7] = "its memory is full, so samples are lost; lower packet_delay_s or the sensor's data rate",
    [9] = "its LVDS buffer is full, so samples are lost; lower the sensor's data rate",
};

static chl_status split(const char *address, char host[HOST_BYTES], int *port, chl_error *error) {
    const char *text = strncmp(address, "udp://", 6) ? address : address + 6;
    const size_t length = strcspn(text, ":/ ");
    char *end = NULL;
    const long number = text[length] == ':' ? strtol(text + length + 1, &end, 10) : DEFAULT_PORT;
    if (!length || length >= HOST_BYTES || (end ? *end : text[length]) || number < 1 ||
        number > UINT16_MAX)
        return chl_fail(error, CHL_INVALID,
                        "control: expected the card's IPv4 address or name, as HOST or HOST:PORT, "
                        "found '%.200s'",
                        address);
    snprintf(host, HOST_BYTES, "%.*s", (int)length, text);
    *port = (int)number;
    return CHL_OK;
}

chl_status chl_card_check(const char *address, chl_error *error) {
    char host[HOST_BYTES];
    int port;
    return split(address, host, &port, error);
}

static bool is_loopback(const struct sockaddr_in *address) {
    return ntohl(address->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* The address of ours that faces the card. Connecting a UDP socket sends nothing. */
static chl_status find_local(const chl_card *card, struct sockaddr_in *local, chl_error *error) {
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof *local;
    const bool found = probe >= 0 &&
                       !connect(probe, (const struct sockaddr *)&card->peer, sizeof card->peer) &&
                       !getsockname(probe, (struct sockaddr *)local, &size);
    const int cause = errno;
    chl_file_close(&probe);
    return found ? CHL_OK
                 : chl_fail(error, CHL_FAILED, "cannot reach the DCA1000 at %s: %s", card->name,
                            strerror(cause));
}

/* A card replies to its own control port's number, whichever port asked, and from another. So the
 * socket takes that number, and stays unconnected. A stand-in on this machine may hold the number
 * itself, and then has to reply to whoever asked. */
static chl_status listen_for_replies(chl_card *card, chl_error *error) {
    struct sockaddr_in local = {0};
    CHL_TRY(find_local(card, &local, error));
    card->socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (card->socket < 0)
        return chl_fail(error, CHL_FAILED, "cannot open a socket: %s", strerror(errno));
    local.sin_port = card->peer.sin_port;
    if (local.sin_addr.s_addr == card->peer.sin_addr.s_addr ||
        !bind(card->socket, (const struct sockaddr *)&local, sizeof local) ||
        is_loopback(&card->peer))
        return CHL_OK;
    return chl_fail(error, CHL_FAILED,
                    "cannot listen on UDP port %d for the DCA1000's replies: %s; close any other "
                    "program that controls the card",
                    ntohs(local.sin_port), strerror(errno));
}

/* Takes one datagram, or returns false. `*code` is 0 if it is no reply of the card's. */
static bool take_reply(chl_card *card, int *code, int *status) {
    uint16_t words[8];
    struct sockaddr_in from = {0};
    socklen_t size = sizeof from;
    const ssize_t bytes =
        recvfrom(card->socket, words, sizeof words, 0, (struct sockaddr *)&from, &size);
    *code = 0;
    const bool from_card = from.sin_addr.s_addr == card->peer.sin_addr.s_addr ||
                           (is_loopback(&from) && is_loopback(&card->peer));
    if (bytes >= 8 && from_card && words[0] == HEAD && words[3] == FOOT) {
        *code = words[1];
        *status = words[2];
        if (*code == EVENT)
            card->events |= words[2];
    }
    return bytes >= 0;
}

/* The status of the reply to `code`, or -1 if none comes. */
static int await_reply(chl_card *card, int code, double wait_s) {
    const double end_s = chl_now_s() + wait_s;
    double left_s;
    while ((left_s = end_s - chl_now_s()) > 0) {
        poll(&(struct pollfd){card->socket, POLLIN, 0}, 1, (int)ceil(left_s * 1e3));
        int answered, status;
        if (take_reply(card, &answered, &status) && answered == code)
            return status;
    }
    return -1;
}

/* `data` is DATA_BYTES long, or NULL. */
static chl_status command(chl_card *card, int code, const void *data, chl_error *error) {
    const size_t data_words = data ? DATA_BYTES / 2 : 0;
    uint16_t words[4 + DATA_BYTES / 2] = {HEAD, (uint16_t)code, (uint16_t)(2 * data_words)};
    if (data)
        memcpy(words + 3, data, DATA_BYTES);
    words[3 + data_words] = FOOT;
    for (int try = 0; try < TRIES; try++) {
        if (sendto(card->socket, words, 2 * (4 + data_words), 0,
                   (const struct sockaddr *)&card->peer, sizeof card->peer) < 0)
            return chl_fail(error, CHL_FAILED, "cannot reach the DCA1000 at %s: %s", card->name,
                            strerror(errno));
        const int status = await_reply(card, code, card->timeout_s / TRIES);
        if (status == 0)
            return CHL_OK;
        if (status > 0)
            return chl_fail(error, CHL_FAILED, "the DCA1000 at %s refused '%s', with status %d",
                            card->name, command_names[code], status);
    }
    return chl_fail(error, CHL_FAILED,
                    "the DCA1000 at %s did not answer '%s' in %d tries over %g s; check its power "
                    "and cable, that this machine has the address that the card sends to, and that "
                    "no firewall blocks UDP port %d",
                    card->name, command_names[code], TRIES, card->timeout_s,
                    ntohs(card->peer.sin_port));
}

chl_status chl_card_open(chl_card *card, const char *address, double timeout_s, chl_error *error) {
    *card = (chl_card){.socket = -1, .timeout_s = timeout_s};
    char host[HOST_BYTES];
    int port;
    CHL_TRY(split(address, host, &port, error));
    snprintf(card->name, sizeof card->name, "%s:%d", host, port);
    struct addrinfo *found;
    const int failure = getaddrinfo(
        host, NULL, &(struct addrinfo){.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM}, &found);
    if (failure)
        return chl_fail(error, CHL_INVALID, "control: cannot find '%s': %s", host,
                        gai_strerror(failure));
    memcpy(&card->peer, found->ai_addr, sizeof card->peer);
    freeaddrinfo(found);
    card->peer.sin_port = htons((uint16_t)port);
    CHL_TRY(listen_for_replies(card, error));
    return command(card, CONNECT, NULL, error);
}

chl_status chl_card_arm(chl_card *card, int lanes, int bits, double packet_delay_s,
                        chl_error *error) {
    enum { RAW = 1, FOUR_LANES = 1, TWO_LANES = 2, CAPTURE = 1, ETHERNET = 2, LVDS_TIMEOUT = 30 };
    enum { PACKET_BYTES = 1470 };
    const uint8_t format = bits == 12 ? 1 : bits == 14 ? 2 : 3;
    const uint8_t mode[DATA_BYTES] = {
        RAW, lanes == 4 ? FOUR_LANES : TWO_LANES, CAPTURE, ETHERNET, format, LVDS_TIMEOUT};
    const uint16_t packets[DATA_BYTES / 2] = {PACKET_BYTES,
                                              (uint16_t)lround(packet_delay_s / FPGA_TICK_S)};
    CHL_TRY(command(card, RESET, NULL, error));
    CHL_TRY(command(card, CONFIGURE, mode, error));
    CHL_TRY(command(card, PACKETS, packets, error));
    card->armed = true; /* even if only the reply is lost */
    return command(card, START, NULL, error);
}

chl_status chl_card_disarm(chl_card *card, chl_error *error) {
    if (!card->armed)
        return CHL_OK;
    card->armed = false;
    return command(card, STOP, NULL, error);
}

const char *chl_card_next_fault(chl_card *card) {
    int code, status;
    for (int i = 0; card->socket >= 0 && i < MAX_WAITING && take_reply(card, &code, &status); i++)
        continue;
    for (unsigned bit = 0; bit < CHL_COUNT(faults); bit++)
        if (faults[bit] && card->events >> bit & 1) {
            card->events &= ~(1U << bit);
            return faults[bit];
        }
    return NULL;
}
