/* resolver.c is a shared library that stands between the hooks and libc, so that no test can send a
 * DNS query. It answers 127.0.0.1 for "server.test", the same for "slow.test" once the gate is
 * open, and knows no other name. */
#ifndef HOOK_RESOLVER_H
#define HOOK_RESOLVER_H

#include <stdatomic.h>

extern atomic_bool resolver_gate_is_open;
/* The look-ups of "slow.test" that have begun, and that have ended. */
extern atomic_int resolver_begun, resolver_ended;

#endif
