#include "support.h"

TEST(platform_alignments_are_16) {
    CHECK_EQ(XCO_ALIGN, 16);
    CHECK_EQ(XCO_STACK_ALIGN, 16);
    CHECK_EQ(_Alignof(xco_coro_t), 16);
    CHECK_EQ(sizeof(xco_coro_t), 16 + XCO_SIZE);
    CHECK(XCO__CTX_SIZE <= XCO_SIZE);
    CHECK(XCO__CTX_ALIGN <= XCO_ALIGN);
}

/* Copy relocations give a program its own vtables, which the shared library must then use. */
TEST(vtables_have_one_address_in_program_and_library) {
    CHECK_EQ(latch_new()->base.vt, &xco__latch_vt);
    CHECK_EQ(notify_new()->base.vt, &xco__notify_vt);
    CHECK_EQ(semaphore_new(0)->acquire.vt, &xco__semaphore_acquire_vt);
    CHECK_EQ(queue_new(0, XCO_QUEUE_BLOCK)->recv.vt, &xco__queue_recv_vt);
    CHECK_EQ(heap_new()->vt, &xco__pairing_heap_vt);

    xco_broadcast_t broadcast;
    xco_broadcast_init(&broadcast);
    CHECK_EQ(broadcast.base.vt, &xco__broadcast_vt);

    xco_ticker_t ticker;
    xco_ticker_init(&ticker, heap_new(), 1, 1);
    CHECK_EQ(ticker.base.vt, &xco__ticker_vt);
    CHECK_EQ(ticker.timer.done.base.vt, &xco__latch_vt);

    xco_task_group_t group;
    xco_task_group_init(&group);
    CHECK_EQ(group.cancel.base.vt, &xco__latch_vt);
}

TEST(callbacks_have_one_address_in_program_and_library) {
    CHECK(machine_new(NULL, 'm')->waker.base.fire == xco__waker_fire);
    xco_queue_send_op_t op;
    xco_queue_send_op_init(&op, queue_new(0, XCO_QUEUE_BLOCK), 1);
    CHECK(op.qsw.sw.base.fire == xco__queue_send_op_fire);
}
