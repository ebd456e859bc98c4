/* See fetch_protocol.h. */
#include <signal.h>
#include <stdio.h>

#include "fetch_protocol.h"
#include "programs.h"
#include "supply.h"
#include "tunnel.h"

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    unsetenv("SSLKEYLOGFILE");
    if (argc == 2 && strcmp(argv[1], FETCH_TUNNEL) == 0)
        return tunnel_main();
    if (argc == 2 && strcmp(argv[1], FETCH_IMAGE) == 0)
        return supply_main();
    fputs(PROGRAM_FETCH " is started by sandboxd, not by hand\n", stderr);
    return 2;
}
