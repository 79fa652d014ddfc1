/* The DCA1000's control protocol, on UDP. */
#ifndef CHL_IO_SENSOR_CARD_H
#define CHL_IO_SENSOR_CARD_H

#include "core/error.h"

#include <netinet/in.h>
#include <stdbool.h>

typedef struct chl_card {
    int socket; /* -1 when closed */
    struct sockaddr_in peer;
    char name[280]; /* HOST:PORT */
    double timeout_s;
    bool armed;
    unsigned events; /* status bits that the card has sent unasked, and nobody has taken */
} chl_card;

/* Checks the form of HOST[:PORT], without looking it up. */
chl_status chl_card_check(const char *address, chl_error *error);

/* Makes sure that a card answers there. Close it even if this fails. */
chl_status chl_card_open(chl_card *card, const char *address, double timeout_s, chl_error *error);

/* After this the card sends whatever its LVDS lanes bring. */
chl_status chl_card_arm(chl_card *card, int lanes, int bits, double packet_delay_s,
                        chl_error *error);

/* Does nothing unless it may be armed. */
chl_status chl_card_disarm(chl_card *card, chl_error *error);

/* Takes one of the faults that the card has reported, or returns NULL. It does not wait. */
const char *chl_card_next_fault(chl_card *card);

#endif
