/*
 * sandboxd's own conditions, for `struct err`. They lie above every errno value, so that a failed
 * system call is never taken for one. A condition that errno has a word for uses that: EINVAL for
 * bad input, ENOENT for a name that nothing has, ETIME for a time limit.
 */
#pragma once

enum err_code {
    /* No room: within a tenant's ceilings, or on the host. */
    TENANT_FULL = 4096,
    HOST_FULL,

    /* Why a sandbox stopped, or cannot serve a request. */
    SANDBOX_ASKED_TO_STOP,
    SANDBOX_BUDGET_SPENT,
    SANDBOX_START_FAILED,
    SANDBOX_HOOK_FAILED,
    SANDBOX_FINISH_FAILED,
    SANDBOX_DIED,
    SANDBOX_NOT_RUNNING,

    SNAPSHOT_NEEDLESS, /* it would be the same as the last */

    /* Inside a sandbox. */
    FILE_NOT_FOUND,
    FILE_WRONG_TYPE,
    PORT_CLOSED,
    PROGRAM_FAILED, /* it ran, and ended with a status or a signal */

    /* The object store. */
    STORE_UNAVAILABLE, /* or etcd; trying again may work */
    STORE_WRONG_KEY,
    OBJECT_MISSING,
    OBJECT_CORRUPT,
    LAYER_NOT_STORED, /* it is neither here nor in the store yet */
    LAYER_GONE,       /* it was removed before it could be uploaded */

    /* The fleet. */
    FLEET_UNAVAILABLE,  /* for want of etcd, the store or another host */
    FLEET_HOST_DOWN,    /* a sandbox's newest files are only on a host that is down */
    DIRECTORY_CONFLICT, /* another host changed the entry first */
    LEASE_EXPIRED,

    /* The daemon's answers to the command line: a 404, and any other refusal. */
    CLIENT_NOT_FOUND,
    CLIENT_REFUSED,

    /* An image registry. */
    HTTP_NOT_TLS,
    HTTP_BROKEN_OFF,

    IMAGE_FAILED, /* for its Dockerfile, its archive or its registry */
};
