#include "support.h"

typedef struct {
    xco_waiter_t on_cancel;
    xco_task_t task;
    xco_group_attach_t slot;
} member_t;

static xco_task_group_t *group_new(void) {
    xco_task_group_t *group = NEW(xco_task_group_t);
    xco_task_group_init(group);
    return group;
}

static member_t *attach(xco_task_group_t *group) {
    member_t *member = NEW(member_t);
    xco_task_init(&member->task, NULL);
    xco_task_group_attach(group, &member->task, &member->slot);
    return member;
}

static void finish_and_free(member_t *member) {
    xco_task_done(&member->task, 0);
    FREE(member);
}

static void finish_context(probe_t *self) {
    finish_and_free(self->context);
}

static void on_cancel(member_t *member, char name, void (*then)(probe_t *), void *context) {
    park_then(xco_cancel_event(xco_task_cancel(&member->task)), name, then, context);
}

TEST(task_reports_its_first_result) {
    xco_mach_t *machine = &machine_new(NULL, 'm')->base;
    xco_task_t *task = NEW(xco_task_t);
    xco_task_init(task, machine);
    CHECK_EQ(xco_task_mach(task), machine);
    CHECK(!xco_task_finished(task));
    probe_t *joiner = park(xco_task_done_event(task), 'j');
    xco_task_done(task, 5);
    xco_task_done(task, 6);
    CHECK(xco_task_finished(task));
    CHECK(!xco_task_is_cancelled(task));
    CHECK_EQ(joiner->value, 5);
    CHECK_EQ(ready_value(xco_task_done_event(task)), 5);
}

TEST(task_cancel_only_notifies) {
    xco_task_t *task = NEW(xco_task_t);
    xco_task_init(task, &machine_new(NULL, 'm')->base);
    xco_cancel_set(xco_task_cancel(task));
    CHECK(xco_task_is_cancelled(task));
    CHECK(!xco_task_finished(task));
    CHECK_STR(trace(), "");
}

TEST(group_joins_when_its_last_task_finishes) {
    xco_task_group_t *group = group_new();
    probe_t *joiner = park(xco_task_group_join_event(group), 'j');
    member_t *first = attach(group);
    member_t *middle = attach(group);
    member_t *last = attach(group);
    CHECK_EQ(group->pending.remaining, 3);
    CHECK_EQ(first->slot.task, &first->task);
    CHECK_EQ(first->slot.group, group);
    finish_and_free(middle);
    CHECK_EQ(group->head, &first->slot);
    CHECK_EQ(first->slot.next, &last->slot);
    CHECK_EQ(last->slot.prev, &first->slot);
    finish_and_free(last);
    CHECK_EQ(group->tail, &first->slot);
    CHECK_EQ(joiner->fired, 0);
    finish_and_free(first);
    CHECK_EQ(joiner->value, 0);
    CHECK_EQ(group->head, NULL);
    CHECK_EQ(group->tail, NULL);
    CHECK(!xco_cancel_is_set(xco_task_group_cancel_handle(group)));
}

TEST(group_is_armed_again_by_a_later_attach) {
    xco_task_group_t *group = group_new();
    finish_and_free(attach(group));
    CHECK(is_ready(xco_task_group_join_event(group)));
    member_t *member = attach(group);
    park(xco_task_group_join_event(group), 'j');
    finish_and_free(member);
    CHECK_STR(trace(), "j");
}

TEST(group_lets_a_finished_task_leave_at_once) {
    xco_task_group_t *group = group_new();
    member_t *finished = NEW(member_t);
    xco_task_init(&finished->task, NULL);
    xco_task_done(&finished->task, 0);
    xco_task_group_attach(group, &finished->task, &finished->slot);
    CHECK(is_ready(xco_task_group_join_event(group)));
    CHECK_EQ(group->head, NULL);

    member_t *running = attach(group);
    xco_task_group_attach(group, &finished->task, &finished->slot);
    CHECK(!is_ready(xco_task_group_join_event(group)));
    CHECK_EQ(group->pending.remaining, 1);
    CHECK_EQ(group->tail, &running->slot);
}

TEST(group_shares_a_task_with_another) {
    xco_task_group_t *first = group_new();
    xco_task_group_t *second = group_new();
    member_t *member = attach(first);
    xco_task_group_attach(second, &member->task, NEW(xco_group_attach_t));
    finish_and_free(member);
    CHECK(is_ready(xco_task_group_join_event(first)));
    CHECK(is_ready(xco_task_group_join_event(second)));
}

TEST(group_cancels_its_tasks_in_order_and_then_itself) {
    xco_task_group_t *group = group_new();
    park(xco_cancel_event(xco_task_group_cancel_handle(group)), 'G');
    park(xco_task_group_join_event(group), 'J');
    member_t *first = attach(group);
    member_t *second = attach(group);
    on_cancel(first, 'a', NULL, NULL);
    on_cancel(second, 'b', NULL, NULL);
    xco_task_group_cancel(group);
    xco_task_group_cancel(group);
    CHECK_STR(trace(), "abG");
    CHECK_EQ(group->head, &first->slot);
    CHECK_EQ(group->tail, &second->slot);
    finish_and_free(first);
    finish_and_free(second);
    CHECK_STR(trace(), "abGJ");
}

TEST(group_that_never_had_a_task_does_not_join_on_cancel) {
    xco_task_group_t *group = group_new();
    xco_task_group_cancel(group);
    CHECK(xco_cancel_is_set(&group->cancel));
    CHECK(!is_ready(xco_task_group_join_event(group)));
}

static member_t *latecomer;

static void attach_latecomer(probe_t *self) {
    latecomer = attach(self->context);
}

TEST(group_cancel_reaches_only_the_tasks_attached_at_that_moment) {
    xco_task_group_t *group = group_new();
    on_cancel(attach(group), 'a', attach_latecomer, group);
    on_cancel(attach(group), 'b', NULL, NULL);
    xco_task_group_cancel(group);
    member_t *afterwards = attach(group);
    CHECK_STR(trace(), "ab");
    CHECK(!xco_task_is_cancelled(&latecomer->task));
    CHECK(!xco_task_is_cancelled(&afterwards->task));
    xco_task_group_cancel(group);
    CHECK(xco_task_is_cancelled(&latecomer->task));
    CHECK(xco_task_is_cancelled(&afterwards->task));
}

TEST(group_cancel_survives_any_task_leaving_during_the_walk) {
    enum { COUNT = 4 };
    for (int actor = 0; actor < COUNT; actor++) {
        for (int leaver = 0; leaver < COUNT; leaver++) {
            xco_task_group_t *group = group_new();
            member_t *members[COUNT];
            for (int i = 0; i < COUNT; i++) {
                members[i] = attach(group);
            }
            on_cancel(members[actor], 'a', finish_context, members[leaver]);
            xco_task_group_cancel(group);
            CHECK_EQ(group->pending.remaining, COUNT - 1);
            for (int i = 0; i < COUNT; i++) {
                if (i != leaver) {
                    CHECK(xco_task_is_cancelled(&members[i]->task));
                    finish_and_free(members[i]);
                }
            }
            CHECK(is_ready(xco_task_group_join_event(group)));
            CHECK_EQ(group->head, NULL);
        }
    }
}

TEST(group_joins_only_after_its_cancel_is_set) {
    xco_task_group_t *group = group_new();
    park_then(xco_task_group_join_event(group), 'J', free_context, group);
    park(xco_cancel_event(&group->cancel), 'G');
    for (int i = 0; i < 2; i++) {
        member_t *member = attach(group);
        on_cancel(member, (char)('a' + i), finish_context, member);
    }
    xco_task_group_cancel(group);
    CHECK_STR(trace(), "abGJ");
}

static void cancel_context(probe_t *self) {
    xco_task_group_cancel(self->context);
}

TEST(group_may_be_cancelled_again_during_the_walk) {
    xco_task_group_t *group = group_new();
    park(xco_task_group_join_event(group), 'J');
    member_t *first = attach(group);
    member_t *second = attach(group);
    on_cancel(first, 'a', cancel_context, group);
    on_cancel(second, 'b', finish_context, second);
    xco_task_group_cancel(group);
    CHECK_STR(trace(), "ab");
    CHECK_EQ(group->head, &first->slot);
    CHECK_EQ(group->tail, &first->slot);
    finish_and_free(first);
    CHECK_STR(trace(), "abJ");
}

static void finish_on_cancel(xco_waiter_t *waiter, uintptr_t value) {
    xco_task_done(&((member_t *)waiter)->task, value);
}

/* A walk that started over after each departure would take 10^11 steps. */
TEST(group_cancel_is_linear_with_a_million_tasks) {
    enum { COUNT = 1000000 };
    xco_task_group_t *group = group_new();
    member_t *members = pages_new(COUNT * sizeof *members);
    for (size_t i = 0; i < COUNT; i++) {
        xco_task_init(&members[i].task, NULL);
        xco_task_group_attach(group, &members[i].task, &members[i].slot);
        if (i % 2) {
            xco_waiter_init(&members[i].on_cancel, finish_on_cancel);
            xco_event_poll(&members[i].task.cancel.base, NULL, &members[i].on_cancel);
        }
    }
    xco_task_group_cancel(group);
    CHECK_EQ(group->pending.remaining, COUNT / 2);
}
