/* What the tests of real libraries share. tests/full/hook-libraries.sh starts their servers. */
#ifndef HOOK_LIBRARIES_COMMON_H
#define HOOK_LIBRARIES_COMMON_H

#include "hook/fixtures.h"

#include <openssl/ssl.h>

/* A variable that the suite has set. */
const char *setting(const char *name);

/* Runs `body` in `count` fibers, and prints how long they took. Each calls begin_call and end_call
 * around a call that waits. The case fails unless all of them were in that call at once. */
void run_crowd(const char *what, int count, void (*body)(void));
void begin_call(void);
void end_call(void);

/* Runs `body` in one fiber that is cancelled, and in one whose pushed deadline passes, and checks
 * that neither leaves a descriptor open. The body calls interrupt_soon just before a call that
 * would take far longer than the case may. That returns the errno that a blocking read will
 * give. After end_interruption, the fiber's calls may wait again. */
void interrupt_both_ways(void (*body)(void));
int interrupt_soon(void);
void end_interruption(void);

/* Runs `body`, prints how much stack it used, and checks that this is under half of the default. */
void check_stack(const char *what, void (*body)(void));

/* They use the suite's certificate, which is for server.test and 127.0.0.1. */
SSL_CTX *tls_server_context(void);
SSL_CTX *tls_client_context(void);

#endif
