#pragma once

/* Returns the exit status. */
int tunnel_main(void);
