#pragma once

/* FETCH_IMAGE in fetch_protocol.h. Returns the exit status. */
int supply_main(void);
