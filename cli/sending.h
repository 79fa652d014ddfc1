/* What the commands that send packets show of it. */
#ifndef CHL_CLI_SENDING_H
#define CHL_CLI_SENDING_H

#include "command.h"

void print_sending(const json_t *result, FILE *out);

#endif
