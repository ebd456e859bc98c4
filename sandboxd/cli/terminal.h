/* The caller's own terminal, if it has one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* 24 by 80 without one. */
void terminal_size(uint32_t *rows, uint32_t *columns);
/* Has standard input pass every key on as it is. False if that is no terminal. */
bool terminal_make_raw(void);
/* Gives it its settings back. Any thread may call this, and so may a signal's handler. */
void terminal_restore(void);
