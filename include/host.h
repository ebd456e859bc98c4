/* Hosts and addresses. Each is parsed once, and the same value is then checked and dialled. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "buf.h"
#include "err.h"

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

/* Refuses all that another parser might read differently, such as "0x7f.1". No brackets. */
int host_parse(struct span text, struct host *host, struct err *e);
/* "HOST" or "HOST:PORT", as in a Host header, with IPv6 in brackets. `*port` stays if it has none.
 */
int host_parse_authority(struct span text, struct host *host, uint16_t *port, struct err *e);
void host_from_address(const struct address *address, struct host *host);
/* False unless it is IPv4 or IPv6. */
bool address_from_socket(const struct sockaddr *socket, struct address *address);

/* What kind of address it is, such as "a private address"; NULL for one on the public internet. */
const char *address_special_use(const struct address *address);
