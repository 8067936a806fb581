/* Three jobs in a task group share one time limit. Those that miss it are cancelled, clean up and
 * are joined. The core has no clock: main jumps from one deadline to the next. */
#include <inttypes.h>
#include <stdio.h>
#include <xco.h>

enum { JOBS = 3, TIME_LIMIT = 50, STACK_SIZE = 64 * 1024 };

typedef struct {
    const char *name;
    uint64_t duration;
    xco_cotask_t cotask;
    xco_group_attach_t membership;
} job_t;

static xco_runtime_t rt;
static xco_pairing_heap_t timers;

static uint64_t now(void) {
    return xco_timers_now(&timers.base);
}

static uintptr_t work(xco_task_t *self, uintptr_t arg) {
    const job_t *job = (const job_t *)arg;
    xco_timer_t timer;

    xco_timer_init(&timer, &timers.base, now() + job->duration);
    bool finished = xco_await_or_cancel(&rt, xco_timer_event(&timer), xco_task_cancel(self), NULL);
    xco_timer_deinit(&timer); /* nothing on this stack may stay linked after we return */

    printf("t=%" PRIu64 " %s %s\n", now(), job->name, finished ? "finished" : "cancelled");
    return finished;
}

static uintptr_t supervise(uintptr_t unused) {
    (void)unused;
    static _Alignas(XCO_STACK_ALIGN) char stacks[JOBS][STACK_SIZE];
    static job_t jobs[JOBS] = {
        {.name = "cache", .duration = 10},
        {.name = "disk", .duration = 30},
        {.name = "network", .duration = 200},
    };

    xco_task_group_t group;
    xco_task_group_init(&group);
    for (int i = 0; i < JOBS; i++) {
        job_t *job = &jobs[i];
        xco_cotask_spawn(&job->cotask, work, stacks[i], STACK_SIZE, (uintptr_t)job);
        xco_task_group_attach(&group, &job->cotask.task, &job->membership);
    }

    xco_timeout_t limit;
    xco_timeout_init(&limit, &timers.base, now() + TIME_LIMIT);
    if (!xco_await_or_cancel(&rt, xco_task_group_join_event(&group), &limit.cancel, NULL)) {
        printf("t=%" PRIu64 " time is up\n", now());
        xco_task_group_cancel(&group);
        xco_await(&rt, xco_task_group_join_event(&group)); /* cancelling only asks */
    }
    xco_timeout_deinit(&limit);

    printf("t=%" PRIu64 " all joined\n", now());
    return 0;
}

int main(void) {
    static _Alignas(XCO_STACK_ALIGN) char stack[STACK_SIZE];
    xco_coro_t supervisor;

    xco_rt_init(&rt);
    xco_pairing_heap_init(&timers);
    xco_rt_attach_timers(&rt, &timers.base);

    xco_spawn(&supervisor, supervise, stack, sizeof stack, 0);
    while (xco_mach_status(&supervisor.base) != XCO_STEP_DEAD) {
        xco_rt_run(&rt, xco_timers_peek(&timers.base));
    }
    return 0;
}
