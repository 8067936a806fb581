/* resolver.c replaces getaddrinfo in the whole test program, so that no case can send a DNS query.
 * Only "localhost" and numeric addresses reach the system's. The other names are:
 *
 *     two.test      ::1, then 127.0.0.1
 *     many.test     ::ffff:127.0.0.1 to ::ffff:127.0.0.10, then 127.0.0.11 and 127.0.0.12
 *     slow.test     127.0.0.1, once the gate is open
 *     flaky.test    a temporary failure
 *     the rest      unknown
 *
 * The only services are http, for streams, and tftp, for datagrams.
 */
#ifndef IO_RESOLVER_H
#define IO_RESOLVER_H

#include <stdatomic.h>

/* Entries that getaddrinfo has returned and freeaddrinfo has not yet been given. */
extern atomic_int unfreed_answers;
extern atomic_int resolver_calls;

#endif
