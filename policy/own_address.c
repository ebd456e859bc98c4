/* Asking the kernel whether an address is this machine's. */
#include <linux/rtnetlink.h>

#include "base/io.h"
#include "policy/host.h"

/* By the route, as a list of the devices' addresses would miss a range that is routed as local. */
bool address_is_own(const struct address *address)
{
    const size_t size = address_is_v4(address) ? 4 : 16;
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint8_t bytes[16];
    } message = {
        {.nlmsg_len = (uint32_t)(sizeof message - 16 + size), RTM_GETROUTE, NLM_F_REQUEST},
        {.rtm_family = size == 4 ? AF_INET : AF_INET6, .rtm_dst_len = (uint8_t)(8 * size)},
        {(uint16_t)RTA_LENGTH(size), RTA_DST},
        {0},
    };
    auto_fd kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    int error;

    memcpy(message.bytes, &address->bytes.s6_addr[16 - size], size);
    if (kernel < 0 || send(kernel, &message, message.header.nlmsg_len, 0) < 0 ||
        recv(kernel, &message, sizeof message, MSG_DONTWAIT) != sizeof message)
        return true;
    if (message.header.nlmsg_type != NLMSG_ERROR)
        return message.route.rtm_type != RTN_UNICAST;
    memcpy(&error, NLMSG_DATA(&message.header), sizeof error);
    return error != -ENETUNREACH && error != -EHOSTUNREACH && error != -EOPNOTSUPP;
}
