/* A key-value store that cuts.c puts through power cuts. */
#ifndef STORE_H
#define STORE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct store store_t;

typedef struct {
    char key[16];
    char value[6000];
    size_t size;
} row_t;

/* The power stays on while the store has this set. */
extern bool store_must_not_be_cut;

/* Opens what earlier boots have left. `variant` is the program's first argument. */
store_t *store_open(const char *variant, bool syncs);

/* Writes both rows or neither. */
void store_commit(store_t *store, const row_t rows[2]);

/* Fills in the value for the row's key. False if there is none. */
bool store_get(store_t *store, row_t *row);

__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

#endif
