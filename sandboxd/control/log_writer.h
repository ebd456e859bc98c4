#pragma once

/* Hands the log to a thread, so that a reader that stalls costs lines and never a lease. */
void log_writer_start(void);
