#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>

/* Set by the last case, which then passes only by an undefined instruction. */
extern bool board_expects_fault;

/* The SysTick handler. */
void board_tick(void);

#endif
