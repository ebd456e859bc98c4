/* The courier: answers one depot worker's requests, with no privilege, until one fails. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "confinement.h"
#include "courier.h"
#include "io.h"
#include "programs.h"

static courier_verb *const verbs[] = {
    [COURIER_PUT] = objects_put,    [COURIER_GET] = objects_get,
    [COURIER_LIST] = objects_list,  [COURIER_REMOVE] = objects_remove,
    [COURIER_PACK] = packing_serve, [COURIER_UNPACK] = unpacking_serve,
};

static int serve(struct err *e)
{
    static struct s3 s3;
    auto_buf struct buf input = {0};
    struct wire_frame request;

    if (wire_receive(COURIER_FD, COURIER_MAX_FRAME, &input, &request) < 0)
        return err_sys(e, "the courier cannot read its settings");
    s3_open(&s3, &request);
    if (confine(CONFINE_COURIER, e) < 0)
        return -1;
    while (wire_receive(COURIER_FD, COURIER_MAX_FRAME, &input, &request) == 0) {
        auto_buf struct buf reply = {0};

        if (request.type >= COUNT(verbs) || !verbs[request.type])
            return err_set(e, EINVAL, "the courier refuses a request with a bad verb");
        wire_begin(&reply, COURIER_DONE);
        if (verbs[request.type](&s3, &request, &reply, e) < 0)
            return -1;
        wire_end(&reply, 0);
        io_write_all(COURIER_FD, reply.data, reply.size);
    }
    return 0;
}

int main(void)
{
    auto_buf struct buf failure = {0};
    struct err e = {0};

    if (fcntl(COURIER_FD, F_GETFD) < 0 || geteuid() == 0) {
        fputs(PROGRAM_COURIER " is started by sandboxd, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    /* It is about to hold the store's credentials. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, PROGRAM_COURIER);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    if (serve(&e) == 0)
        return EXIT_SUCCESS;
    wire_begin(&failure, COURIER_FAILED);
    wire_put_u32(&failure, (uint32_t)e.code);
    wire_put_text(&failure, e.text);
    wire_end(&failure, 0);
    io_write_all(COURIER_FD, failure.data, failure.size);
    return EXIT_FAILURE;
}
