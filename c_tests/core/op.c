#include "support.h"

static xco_op_t *submit(xco_runtime_t *rt, char kind) {
    xco_op_t *op = NEW(xco_op_t);
    op->kind = (uint32_t)kind;
    xco_op_submit(rt, op);
    return op;
}

static void check_batch(xco_runtime_t *rt, const char *kinds) {
    xco_op_t *tail = NEW(xco_op_t);
    xco_op_t *previous = NULL;
    for (xco_op_t *op = xco_rt_take_ops(rt, &tail); op; op = op->next) {
        CHECK_EQ(op->kind, *kinds++);
        CHECK_EQ(op->prev, previous);
        previous = op;
    }
    CHECK_STR(kinds, "");
    CHECK_EQ(tail, previous);
    CHECK_EQ(rt->op_head, NULL);
    CHECK_EQ(rt->op_tail, NULL);
}

TEST(op_goes_from_pending_to_in_flight_to_resolved) {
    xco_runtime_t *rt = runtime_new();
    xco_op_t *op = submit(rt, 'a');
    probe_t *probe = park(&op->done.base, 'p');
    CHECK(!op->cancel_requested);
    xco_rt_run(rt, 0);
    CHECK(xco_op_is_pending(op));
    CHECK_EQ(xco_rt_take_ops(rt, NULL), op);
    CHECK(!xco_op_is_pending(op));
    CHECK_EQ(op->rt, rt);
    CHECK_EQ(probe->fired, 0);
    xco_op_complete(op, XCO_OP_COMPLETED);
    CHECK_EQ(probe->value, XCO_OP_COMPLETED);
}

TEST(op_that_was_never_submitted_is_not_pending) {
    xco_op_t op = {0};
    CHECK(!xco_op_is_pending(&op));
}

TEST(ops_are_taken_in_submission_order) {
    xco_runtime_t *rt = runtime_new();
    submit(rt, 'a');
    submit(rt, 'b');
    submit(rt, 'c');
    check_batch(rt, "abc");
    CHECK(xco_op_is_pending(submit(rt, 'd')));
    check_batch(rt, "d");
}

TEST(take_ops_bumps_the_epoch_of_an_empty_list) {
    xco_runtime_t *rt = runtime_new();
    CHECK_EQ(rt->op_epoch, 0);
    check_batch(rt, "");
    CHECK_EQ(rt->op_epoch, 1);
    CHECK_EQ(submit(rt, 'a')->epoch, 1);
}

TEST(submit_and_take_ops_do_not_walk_the_batch) {
    xco_runtime_t *rt = runtime_new();
    xco_op_t *first = submit(rt, 'a');
    xco_op_t *middle = submit(rt, 'b');
    submit(rt, 'c');
    FREE(middle);
    xco_op_t *last = submit(rt, 'd');
    xco_op_t *tail = NULL;
    CHECK_EQ(xco_rt_take_ops(rt, &tail), first);
    CHECK_EQ(tail, last);
}

TEST(op_cancelled_while_pending_leaves_the_list) {
    static const char *const remaining[] = {"bc", "ac", "ab"};
    for (size_t i = 0; i < COUNT_OF(remaining); i++) {
        xco_runtime_t *rt = runtime_new();
        xco_op_t *ops[3];
        for (size_t j = 0; j < COUNT_OF(ops); j++) {
            ops[j] = submit(rt, (char)('a' + j));
        }
        probe_t *probe = park_then(&ops[i]->done.base, 'p', free_context, ops[i]);
        xco_op_cancel(ops[i]);
        CHECK_EQ(probe->value, XCO_OP_CANCELLED);
        check_batch(rt, remaining[i]);
    }
}

TEST(op_completed_while_pending_leaves_the_list) {
    xco_runtime_t *rt = runtime_new();
    xco_op_t *op = submit(rt, 'a');
    xco_op_complete(op, XCO_OP_COMPLETED);
    CHECK(!xco_op_is_pending(op));
    submit(rt, 'b');
    xco_op_complete(op, XCO_OP_COMPLETED);
    xco_op_cancel(op);
    check_batch(rt, "b");
}

TEST(op_in_flight_is_only_asked_to_cancel_and_keeps_the_hosts_links) {
    xco_runtime_t *rt = runtime_new();
    xco_op_t *op = submit(rt, 'a');
    xco_rt_take_ops(rt, NULL);
    submit(rt, 'b');
    xco_op_t *hosts_own = NEW(xco_op_t);
    FREE(hosts_own);
    op->next = hosts_own;
    op->prev = hosts_own;
    xco_op_cancel(op);
    xco_op_cancel(op);
    CHECK(op->cancel_requested);
    CHECK(!op->done.set);
    xco_op_complete(op, XCO_OP_CANCELLED);
    CHECK_EQ(ready_value(&op->done.base), XCO_OP_CANCELLED);
    CHECK_EQ(op->next, hosts_own);
    CHECK_EQ(op->prev, hosts_own);
    check_batch(rt, "b");
}

TEST(op_that_is_resolved_keeps_its_status) {
    xco_runtime_t *rt = runtime_new();
    xco_op_t *op = submit(rt, 'a');
    xco_rt_take_ops(rt, NULL);
    xco_op_complete(op, XCO_OP_COMPLETED);
    xco_op_cancel(op);
    xco_op_complete(op, XCO_OP_CANCELLED);
    CHECK(!op->cancel_requested);
    CHECK_EQ(ready_value(&op->done.base), XCO_OP_COMPLETED);
}

static void submit_context_again(probe_t *self) {
    xco_op_t *op = self->context;
    xco_op_submit(op->rt, op);
}

TEST(op_may_be_submitted_again_by_its_callback) {
    xco_runtime_t *rt = runtime_new();
    xco_op_t *op = submit(rt, 'a');
    submit(rt, 'b');
    park_then(&op->done.base, 'p', submit_context_again, op);
    xco_op_cancel(op);
    check_batch(rt, "ba");

    park_then(&op->done.base, 'p', submit_context_again, op);
    xco_op_cancel(op);
    xco_op_complete(op, XCO_OP_CANCELLED);
    CHECK(xco_op_is_pending(op));
    CHECK(!op->cancel_requested);
    check_batch(rt, "a");
}
