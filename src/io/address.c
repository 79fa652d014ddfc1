#include "io/address.h"

#include <ctype.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool chl_address_is_url(const char *text) {
    size_t letters = 0;
    while (isalnum((unsigned char)text[letters]))
        letters++;
    return letters > 0 && !strncmp(text + letters, "://", 3);
}

static chl_status parse_query(const char *query, chl_address *address, chl_error *error) {
    const bool tcp = address->transport == CHL_TRANSPORT_TCP;
    const size_t prefix = strlen("interface=");
    if (tcp && (!strcasecmp(query, "listen") || !strcasecmp(query, "connect")))
        address->listens = !strcasecmp(query, "listen");
    else if (!tcp && !strncasecmp(query, "interface=", prefix) && query[prefix] &&
             strlen(query + prefix) < sizeof address->interface)
        snprintf(address->interface, sizeof address->interface, "%s", query + prefix);
    else
        return chl_fail(error, CHL_INVALID, "expected %s after the port, found ?%s",
                        tcp ? "?listen or ?connect" : "?interface=NAME", query);
    return CHL_OK;
}

static chl_status parse_network(const char *rest, chl_address *address, chl_error *error) {
    const bool bracketed = *rest == '[';
    const char *host = rest + bracketed;
    const size_t length = strcspn(host, bracketed ? "]" : ":?/");
    const char *colon = host + length + (bracketed && host[length]);
    if (*colon != ':')
        return chl_fail(error, CHL_INVALID, "expected HOST:PORT, found no port");
    if (!bracketed && strchr(colon + 1, ':'))
        return chl_fail(error, CHL_INVALID, "an IPv6 address needs brackets, as in [::1]:4991");
    if (length >= sizeof address->host)
        return chl_fail(error, CHL_INVALID, "expected a host of under %zu characters",
                        sizeof address->host);
    memcpy(address->host, host, length);

    char *end;
    const long port = strtol(colon + 1, &end, 10);
    if (*end == '/')
        end++;
    if (!isdigit((unsigned char)colon[1]) || port < 1 || port > UINT16_MAX || (*end && *end != '?'))
        return chl_fail(error, CHL_INVALID, "expected a port from 1 to 65535, found \"%s\"",
                        colon + 1);
    address->port = (int)port;
    if (*end)
        CHL_TRY(parse_query(end + 1, address, error));
    if (!length && !address->listens)
        return chl_fail(error, CHL_INVALID, "expected a host before the port, such as 127.0.0.1");
    return CHL_OK;
}

chl_status chl_address_parse(const char *text, bool receiving, chl_address *address,
                             chl_error *error) {
    *address = (chl_address){.text = text, .listens = receiving};
    if (!*text)
        return chl_fail(error, CHL_INVALID, "expected an address or a file, found nothing");
    const bool udp = !strncasecmp(text, "udp://", 6), tcp = !strncasecmp(text, "tcp://", 6);
    if (!udp && !tcp) {
        address->transport = strcmp(text, "-") ? CHL_TRANSPORT_FILE : CHL_TRANSPORT_STANDARD;
        if (chl_address_is_url(text))
            return chl_fail(error, CHL_INVALID,
                            "%s: expected udp://HOST:PORT, tcp://HOST:PORT, a file or -", text);
        return CHL_OK;
    }
    address->transport = udp ? CHL_TRANSPORT_UDP : CHL_TRANSPORT_TCP;
    const chl_status status = parse_network(text + 6, address, error);
    if (status != CHL_OK)
        chl_error_prefix(error, "%s", text);
    return status;
}

static bool is_multicast(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return IN_MULTICAST(ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr));
    return IN6_IS_ADDR_MULTICAST(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

chl_status chl_address_resolve(const chl_address *address, chl_endpoint *endpoint,
                               chl_error *error) {
    *endpoint = (chl_endpoint){0};
    if (*address->interface && !(endpoint->interface = if_nametoindex(address->interface)))
        return chl_fail(error, CHL_INVALID, "%s: this machine has no network interface called %s",
                        address->text, address->interface);
    const struct addrinfo hints = {
        .ai_flags = AI_NUMERICSERV | (address->listens ? AI_PASSIVE : 0),
        .ai_socktype = address->transport == CHL_TRANSPORT_UDP ? SOCK_DGRAM : SOCK_STREAM,
    };
    char port[16];
    snprintf(port, sizeof port, "%d", address->port);
    struct addrinfo *found = NULL;
    const int cause = getaddrinfo(*address->host ? address->host : NULL, port, &hints, &found);
    if (cause)
        return chl_fail(error, cause == EAI_MEMORY ? CHL_FAILED : CHL_INVALID,
                        "%s: cannot find the host %s: %s", address->text, address->host,
                        gai_strerror(cause));
    const struct addrinfo *best = found;
    for (const struct addrinfo *item = found->ai_next; item; item = item->ai_next)
        if (item->ai_family == AF_INET && best->ai_family != AF_INET)
            best = item;
    memcpy(&endpoint->address, best->ai_addr, best->ai_addrlen);
    endpoint->length = best->ai_addrlen;
    endpoint->multicast = is_multicast(best->ai_addr);
    freeaddrinfo(found);
    return CHL_OK;
}

bool chl_is_capture(const void *bytes, size_t size) {
    /* pcap in microseconds and in nanoseconds, and pcapng's section header. */
    static const uint32_t magics[] = {0xa1b2c3d4, 0xa1b23c4d, 0x0a0d0d0a};
    uint32_t magic;
    if (size < sizeof magic)
        return false;
    memcpy(&magic, bytes, sizeof magic);
    for (size_t i = 0; i < CHL_COUNT(magics); i++)
        if (magic == magics[i] || __builtin_bswap32(magic) == magics[i])
            return true;
    return false;
}
