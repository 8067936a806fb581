/* Bodies for functions that are declared above and run once or more per operation. They serve
 * only for inlining: an address, or a call that is not inlined, is the library's function. */
#ifdef __GNUC__
#define XCO__INLINE extern inline __attribute__((__gnu_inline__))

#ifdef XCO__SWITCH
extern inline __attribute__((__gnu_inline__)) uintptr_t xco_suspend(uintptr_t value) {
    uintptr_t switched, status, unused = 0;
    XCO__SWITCH("suspend", switched, value, status, unused);
    if (__builtin_expect(switched == 0, 0)) {
        __typeof__(xco_suspend) *volatile library = xco_suspend;
        return library(value);
    }
    return value;
}
#endif

XCO__INLINE xco_step_result_t xco_step(xco_mach_t *mach, uintptr_t value) {
    xco_step_result_t result;
#ifdef XCO__SWITCH
    uintptr_t switched;
    xco_mach_t *clobbered = mach;
    XCO__SWITCH("step", switched, value, result.status, clobbered);
    if (__builtin_expect(switched != 0, 1)) {
        result.value = value; /* the coroutine has recorded its own status */
        return result;
    }
#endif
    result = mach->step(mach, value);
    mach->status = result.status;
    return result;
}

XCO__INLINE xco_mach_status_t xco_mach_status(const xco_mach_t *mach) {
    return mach->status;
}

XCO__INLINE xco_step_result_t xco_spawn(xco_coro_t *coro, xco_fn fn, void *stack_base,
                                        size_t stack_len, uintptr_t arg) {
    xco_init(coro, fn, stack_base, stack_len);
    return xco_step(&coro->base, arg);
}

XCO__INLINE bool xco_event_poll(xco_event_t *event, uintptr_t *out, xco_waiter_t *waiter) {
    return event->vt->poll(event, out, waiter);
}

XCO__INLINE void xco_event_unpark(xco_event_t *event, xco_waiter_t *waiter) {
    event->vt->unpark(event, waiter);
}

XCO__INLINE void xco_waiter_init(xco_waiter_t *waiter, void (*fire)(xco_waiter_t *, uintptr_t)) {
    waiter->fire = fire;
    waiter->next = waiter->prev = NULL;
#ifdef XCO_MT
    waiter->value = 0;
    waiter->home = NULL;
#endif
}

XCO__INLINE void xco_waker_init(xco_waker_t *waker, xco_runtime_t *rt, xco_mach_t *mach) {
    waker->mach = mach;
    waker->rt = rt;
    waker->resume_value = 0;
    xco_waiter_init(&waker->base, xco__waker_fire);
#ifdef XCO_MT
    if (rt != NULL) {
        waker->base.home = rt->thread;
    }
#endif
}

XCO__INLINE void xco_rt_enqueue(xco_runtime_t *rt, xco_waiter_t *waiter) {
    xco_waiter_t *last = rt->tail;
    waiter->next = NULL;
    rt->tail = waiter;
    if (last == NULL) {
        rt->head = waiter;
    } else {
        last->next = waiter;
    }
}

/* A frame that is open across a switch costs a mispredicted return, so the waits are inline too.
 * Outside a coroutine they call the library, which reports the misuse. */
#define XCO__FROM_LIBRARY(function) __typeof__(function) *volatile library = function

XCO__INLINE void xco_yield(xco_runtime_t *rt) {
    xco_coro_t *coro = xco_self();
    if (coro == NULL) {
        XCO__FROM_LIBRARY(xco_yield);
        library(rt);
        return;
    }
    xco_waker_t turn;
    xco_waker_init(&turn, rt, &coro->base);
    xco_rt_enqueue(rt, &turn.base);
    xco_suspend(0);
}

XCO__INLINE uintptr_t xco_await(xco_runtime_t *rt, xco_event_t *event) {
    xco_coro_t *coro = xco_self();
    if (coro == NULL) {
        XCO__FROM_LIBRARY(xco_await);
        return library(rt, event);
    }
    uintptr_t payload;
    xco_waker_t turn;
    xco_waker_init(&turn, rt, &coro->base);
    return xco_event_poll(event, &payload, &turn.base) ? payload : xco_suspend(0);
}

XCO__INLINE bool xco_await_or_cancel(xco_runtime_t *rt, xco_event_t *event, xco_cancel_t *cancel,
                                     uintptr_t *out) {
    xco_coro_t *coro = xco_self();
    if (coro == NULL) {
        XCO__FROM_LIBRARY(xco_await_or_cancel);
        return library(rt, event, cancel, out);
    }
    xco_event_t *const sources[] = {event, &cancel->base};
    xco_select_input_t inputs[2];
    xco_select_event_t race;
    xco_select_event_init(&race, inputs, 2, sources);
    if (!race.done.set) {
        xco_waker_t turn;
        xco_waker_init(&turn, rt, &coro->base);
        xco_event_poll(&race.done.base, NULL, &turn.base);
        xco_suspend(0);
        xco_select_event_deinit(&race);
    }
    bool fired = race.done.set && race.done.value == XCO_WAIT_OK;
    if (fired && out != NULL) {
        *out = inputs[0].value;
    }
    return fired;
}

#undef XCO__FROM_LIBRARY

XCO__INLINE void xco_mutex_release(xco_mutex_t *mutex) {
    xco_semaphore_release(mutex, 1);
}

XCO__INLINE void xco_latch_init(xco_latch_t *latch) {
    xco_latch_t unset = {{&xco__latch_vt}, false, 0, NULL};
    *latch = unset;
}

XCO__INLINE xco_event_t *xco_notify_event(xco_notify_t *notify) {
    return &notify->base;
}

XCO__INLINE xco_event_t *xco_semaphore_event(xco_semaphore_t *semaphore) {
    return &semaphore->acquire;
}

XCO__INLINE xco_event_t *xco_mutex_event(xco_mutex_t *mutex) {
    return &mutex->acquire;
}

XCO__INLINE xco_event_t *xco_broadcast_event(xco_broadcast_t *broadcast) {
    return &broadcast->base;
}

XCO__INLINE xco_event_t *xco_cancel_event(xco_cancel_t *cancel) {
    return &cancel->base;
}

XCO__INLINE xco_event_t *xco_queue_recv_event(xco_queue_t *queue) {
    return &queue->recv;
}

XCO__INLINE void xco_queue_send_waiter_init(xco_queue_send_waiter_t *sender, xco_runtime_t *rt,
                                            xco_mach_t *mach) {
    sender->delivered = false;
    sender->value = 0;
    xco_waker_init(&sender->sw, rt, mach);
}

XCO__INLINE xco_event_t *xco_chan_recv_event(xco_chan_t *chan) {
    return &chan->recv;
}

XCO__INLINE xco_recv_status_t xco_chan_recv(xco_chan_t *chan, uintptr_t *out) {
    return xco_queue_recv(chan, out);
}

XCO__INLINE void xco_chan_send_waiter_init(xco_chan_send_waiter_t *sender, xco_runtime_t *rt,
                                           xco_mach_t *mach) {
    xco_queue_send_waiter_init(sender, rt, mach);
}

XCO__INLINE xco_chan_send_status_t xco_chan_send_poll(xco_chan_t *chan, uintptr_t value,
                                                      xco_chan_send_waiter_t *sender) {
    return xco_queue_send_poll(chan, value, sender);
}

XCO__INLINE void xco_timers_advance(xco_timers_t *timers, uint64_t now) {
    if (now > timers->now) {
        timers->now = now;
    }
    timers->vt->advance(timers, timers->now);
}

XCO__INLINE void xco_timer_init(xco_timer_t *timer, xco_timers_t *timers, uint64_t deadline) {
    timer->src = timers;
    timer->deadline = deadline;
    timer->child = timer->prev = timer->next = NULL;
    timer->in_heap = false;
    xco_latch_init(&timer->done);
    timers->vt->insert(timers, timer);
}

XCO__INLINE void xco_timer_deinit(xco_timer_t *timer) {
    if (timer->in_heap) {
        timer->src->vt->cancel(timer->src, timer);
    }
}

XCO__INLINE xco_event_t *xco_timer_event(xco_timer_t *timer) {
    return &timer->done.base;
}

XCO__INLINE xco_event_t *xco_ticker_event(xco_ticker_t *ticker) {
    return &ticker->base;
}

#undef XCO__INLINE
#endif /* __GNUC__ */
