/* Two flows of control for differential.c: fibers with -DON_FIBERS, and otherwise threads. */
#ifndef PARTNER_H
#define PARTNER_H

#include <stdint.h>
#include <stdlib.h>

static void (*partner_body)(int);

static void unless_zero_abort(int error) {
    if (error != 0) {
        abort();
    }
}

#ifdef ON_FIBERS

#include "xco_hook.h"

static xco_fiber_t *partner;

static uintptr_t be_partner(xco_task_t *task, uintptr_t fd) {
    (void)task;
    partner_body((int)fd);
    return 0;
}

static void start_partner(void (*body)(int), int fd) {
    partner_body = body;
    unless_zero_abort(xco_sched_spawn(xco_sched_self(), be_partner, fd, &partner));
}

static void join_partner(void) {
    unless_zero_abort(xco_fiber_join(partner, NULL, XCO_FOREVER));
    xco_fiber_release(partner);
}

static void run_first(void (*body)(int)) {
    xco_sched_t *sched;
    partner_body = body;
    unless_zero_abort(xco_sched_new(&sched, NULL) || xco_hook_enable(sched) ||
                      xco_sched_spawn(sched, be_partner, 0, NULL) || xco_sched_run(sched));
    xco_sched_free(sched);
}

#else

#include <pthread.h>

static pthread_t partner;

static void *be_partner(void *fd) {
    partner_body((int)(intptr_t)fd);
    return NULL;
}

static void start_partner(void (*body)(int), int fd) {
    partner_body = body;
    unless_zero_abort(pthread_create(&partner, NULL, be_partner, (void *)(intptr_t)fd));
}

static void join_partner(void) {
    unless_zero_abort(pthread_join(partner, NULL));
}

static void run_first(void (*body)(int)) {
    body(0);
}

#endif
#endif
