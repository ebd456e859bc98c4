/* Hosts and addresses. Each is parsed once, and the same value is then checked and dialled. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/err.h"

#define HOST_MAX_LENGTH 253

/* IPv4 is kept in its IPv6-mapped form. */
struct address {
    struct in6_addr bytes;
};

struct host {
    /* Lower-case labels with no final dot, or an address as inet_ntop() writes it. */
    char text[HOST_MAX_LENGTH + 1];
    bool is_address;
    struct address address;
};

struct hosts {
    struct host *items;
    size_t count;
};

/* Refuses all that another parser might read differently, such as "0x7f.1". No brackets. */
int host_parse(struct span text, struct host *host, struct err *e);
/* As in a Host header: IPv6 is in brackets, and `*port` stays if it has none. */
int host_parse_authority(struct span text, struct host *host, uint16_t *port, struct err *e);
/* The other way round; a `port` of 0 is left out. The caller frees it. */
char *host_authority(const struct host *host, uint16_t port);
void host_from_address(const struct address *address, struct host *host);
/* False unless it is IPv4 or IPv6. */
bool address_from_socket(const struct sockaddr *socket, struct address *address);
/* Decimal, from 1 to 65535. */
bool port_parse(struct span text, uint16_t *port);

static inline bool address_is_v4(const struct address *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->bytes);
}

/* `bits` counts from the start of the IPv6 form. A range holds addresses of one version only. */
bool address_in_range(const struct address *address, const struct address *base, unsigned bits);

struct special_use {
    const char *kind; /* such as "a private address"; NULL for one on the public internet */
    unsigned bits;    /* of the block that it lies in */
};

struct special_use address_special_use(const struct address *address);
/* Whether packets for it would stay on this machine. In doubt, yes. */
bool address_is_own(const struct address *address);
