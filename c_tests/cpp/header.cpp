// xco.hpp. Each case runs as the first fiber of a scheduler on the virtual clock.
#include "xco.hpp"

#include <stdexcept>
#include <string>
#include <vector>

#define _Noreturn __attribute__((noreturn))
extern "C" {
#include "test.h"
}

// The harness's own CHECK_EQ is written in C only.
#undef CHECK_EQ
#define CHECK_EQ(actual, expected)                                                                 \
    test_check_eq(__FILE__, __LINE__, #actual, intmax_t(actual), intmax_t(expected))

#define FIBER_TEST(name)                                                                           \
    static void name##_case();                                                                     \
    TEST(name) {                                                                                   \
        xco_sched_options_t options{};                                                             \
        options.size = sizeof options;                                                             \
        options.clock = XCO_CLOCK_VIRTUAL;                                                         \
        CHECK_EQ(xco::run(name##_case, 1, &options), 0);                                           \
    }                                                                                              \
    static void name##_case()

namespace {

uint64_t now() {
    return xco_fiber_deadline(0);
}

template <class Body> std::string thrown_by(Body body) {
    try {
        body();
    } catch (const std::exception &error) {
        return error.what();
    }
    return "nothing";
}

auto throw_after(uint64_t delay, const char *what) {
    return [=] {
        xco_fiber_sleep(delay);
        throw std::runtime_error(what);
    };
}

} // namespace

FIBER_TEST(destructor_waits_for_members_that_use_local_variables) {
    std::vector<int> order;
    {
        xco::scope scope;
        for (int delay : {30, 10, 20}) {
            CHECK_EQ(scope.spawn([&, delay] {
                xco_fiber_sleep(delay);
                order.push_back(delay);
            }), 0);
        }
    }
    CHECK(order == std::vector<int>({10, 20, 30}));
}

FIBER_TEST(close_returns_the_first_failure_and_then_the_scope_takes_no_member) {
    xco::scope scope;
    scope.spawn([] { return xco_fiber_sleep(100); });
    scope.spawn([] { return -EIO; });
    CHECK_EQ(scope.close(), -EIO);
    CHECK_EQ(now(), 0);
    CHECK_EQ(scope.spawn([] { FAIL("it ran"); }), -EINVAL);
    scope.cancel();
    CHECK_EQ(scope.close(), 0);
}

FIBER_TEST(close_throws_the_first_exception_after_it_has_cancelled_the_others) {
    int slept = 0;
    xco::scope scope;
    scope.spawn(throw_after(100, "second"));
    scope.spawn(throw_after(10, "first"));
    scope.spawn([&] { slept = xco_fiber_sleep(100); });
    CHECK_STR(thrown_by([&] { scope.close(); }).c_str(), "first");
    CHECK_EQ(slept, -ECANCELED);
    CHECK_EQ(now(), 10);
    CHECK_EQ(scope.close(), 0);
}

FIBER_TEST(exception_keeps_its_type_and_is_not_hidden_by_an_earlier_failure) {
    xco::scope scope;
    scope.spawn([] { return -EIO; });
    scope.spawn([] { throw 42; });
    try {
        scope.close();
        FAIL("nothing was thrown");
    } catch (int number) {
        CHECK_EQ(number, 42);
    }
}

FIBER_TEST(exception_climbs_through_the_destructors_of_nested_scopes) {
    std::string what = thrown_by([] {
        xco::scope outer;
        outer.spawn([] {
            xco::scope inner;
            inner.spawn(throw_after(10, "deep"));
        });
    });
    CHECK_STR(what.c_str(), "deep");
}

FIBER_TEST(exception_of_the_opener_cancels_the_members_and_wins_over_theirs) {
    std::string what = thrown_by([] {
        xco::scope scope;
        scope.spawn(throw_after(100, "member"));
        throw_after(10, "opener")();
    });
    CHECK_STR(what.c_str(), "opener");
    CHECK_EQ(now(), 10);
}

FIBER_TEST(exception_in_flight_on_one_fiber_does_not_cancel_a_scope_of_another) {
    xco::scope outer;
    outer.spawn([] {
        thrown_by([] {
            xco::scope unwinding;
            unwinding.spawn([] {
                xco::shield shield;
                xco_fiber_sleep(100);
            });
            throw_after(5, "in flight from 5 to 100")();
        });
    });
    int slept = -1;
    {
        xco::scope calm;
        calm.spawn([&] { slept = xco_fiber_sleep(20); });
        xco_fiber_sleep(10);
    }
    CHECK_EQ(slept, 0);
}

FIBER_TEST(body_that_can_only_be_moved_is_destroyed_on_its_own_fiber) {
    xco_fiber_t *ran_on = nullptr, *destroyed_on = nullptr;
    auto record = [](xco_fiber_t **where) { *where = xco_fiber_self(); };
    std::unique_ptr<xco_fiber_t *, decltype(record)> owned(&destroyed_on, record);
    xco::scope scope;
    scope.spawn([&, owned = std::move(owned)] { ran_on = xco_fiber_self(); });
    CHECK_EQ(scope.close(), 0);
    CHECK(ran_on && ran_on == destroyed_on);
}

FIBER_TEST(body_that_never_runs_is_destroyed) {
    auto counted = std::make_shared<int>();
    auto body = [counted] { FAIL("it ran"); };
    xco_fiber_options_t no_such_stack{};
    no_such_stack.stack_size = SIZE_MAX / 2;
    xco::scope scope;
    int spawned = scope.spawn(body, no_such_stack);
    scope.cancel();
    CHECK_EQ(scope.spawn(body), -ECANCELED);
    int closed = scope.close();
    CHECK_EQ(spawned + closed, -ENOMEM);
    CHECK_EQ(counted.use_count(), 2);
}

FIBER_TEST(members_spawn_while_the_scope_closes_and_the_limit_holds) {
    xco::scope scope(2, XCO_FIBER_KEEP_GOING);
    scope.spawn([&] {
        for (int i = 0; i < 6; i++) {
            CHECK_EQ(scope.spawn([] { return xco_fiber_sleep(10); }), 0);
        }
        return -EIO;
    });
    CHECK_EQ(scope.close(), -EIO);
    CHECK_EQ(now(), 30);
}

FIBER_TEST(deadline_and_shield_last_as_long_as_their_objects) {
    thrown_by([] {
        xco::deadline deadline(10);
        CHECK_EQ(xco_fiber_sleep(100), -ETIMEDOUT);
        {
            xco::shield shield;
            CHECK_EQ(xco_fiber_sleep(5), 0);
        }
        CHECK_EQ(xco_fiber_sleep(100), -ETIMEDOUT);
        throw std::runtime_error("leaving");
    });
    CHECK_EQ(xco_fiber_sleep(100), 0);
    CHECK_EQ(now(), 115);
}

FIBER_TEST(deadline_that_is_popped_early_tells_whether_it_ended_a_call) {
    xco::deadline unused(1000), reached(10);
    CHECK_EQ(xco_fiber_sleep(100), -ETIMEDOUT);
    CHECK(reached.pop());
    CHECK(reached.pop());
    CHECK_EQ(xco_fiber_sleep(100), 0);
    CHECK(!unused.pop());
}

FIBER_TEST(lock_guard_waits_through_a_cancel_and_a_lock_with_a_deadline_does_not) {
    xco::mutex mutex;
    uint64_t locked_at = 0;
    std::unique_lock held(mutex);
    xco::scope scope;
    scope.spawn([&] {
        CHECK(!mutex.try_lock());
        CHECK_EQ(mutex.lock(5), -ETIMEDOUT);
        std::lock_guard guard(mutex);
        locked_at = now();
        CHECK_EQ(xco_fiber_yield(), -ECANCELED);
    });
    xco_fiber_sleep(10);
    scope.cancel();
    xco_fiber_sleep(10);
    held.unlock();
    scope.close();
    CHECK_EQ(locked_at, 20);
    CHECK(held.try_lock());
}

FIBER_TEST(condition_variable_waits_until_its_test_is_met_or_its_wait_fails) {
    xco::mutex mutex;
    xco::condition_variable changed;
    int count = 0;
    xco::scope scope;
    scope.spawn([&] {
        for (int i = 0; i < 3; i++) {
            xco_fiber_sleep(10);
            std::lock_guard guard(mutex);
            count++;
            i == 0 ? changed.notify_all() : changed.notify_one();
        }
    });
    std::unique_lock lock(mutex);
    CHECK_EQ(changed.wait(lock), 0);
    CHECK_EQ(count, 1);
    CHECK_EQ(changed.wait(lock, [&] { return count == 3; }), 0);
    CHECK_EQ(now(), 30);
    CHECK_EQ(changed.wait(lock, [&] { return count == 4; }, 50), -ETIMEDOUT);
    CHECK_EQ(now(), 50);
    CHECK(!mutex.try_lock());
}

FIBER_TEST(semaphore_starts_with_the_permits_that_it_is_given) {
    xco::semaphore permits(2);
    CHECK_EQ(permits.acquire(), 0);
    CHECK_EQ(permits.acquire(), 0);
    CHECK_EQ(permits.acquire(10), -ETIMEDOUT);
    permits.release();
    CHECK_EQ(permits.acquire(0), 0);
    CHECK_EQ(permits.acquire(0), -ETIMEDOUT);
}

TEST(scoped_lock_takes_two_mutexes_in_either_order_on_two_threads) {
    xco::mutex mutexes[2];
    int total = 0;
    auto body = [&] {
        for (int i = 0; i < 1000; i++) {
            std::scoped_lock both(mutexes[xco_sched_index()], mutexes[1 - xco_sched_index()]);
            int before = total;
            xco_fiber_yield();
            total = before + 1;
        }
    };
    CHECK_EQ(xco::run(body, 2), 0);
    CHECK_EQ(total, 2000);
}

TEST(run_returns_a_failure_and_throws_an_exception_from_any_thread) {
    CHECK_EQ(xco::run([] { return -EIO; }), -EIO);
    std::atomic<int> cancelled{0};
    auto body = [&] {
        if (xco_sched_index() == 2) {
            throw std::runtime_error("third thread");
        }
        cancelled += xco_fiber_sleep(30 * UINT64_C(1000000000)) == -ECANCELED;
    };
    CHECK_STR(thrown_by([&] { xco::run(body, 3); }).c_str(), "third thread");
    CHECK_EQ(cancelled.load(), 2);
}

TEST(scope_outside_a_fiber_throws_its_error) {
    try {
        xco::scope scope;
        FAIL("it opened");
    } catch (const std::system_error &error) {
        CHECK(error.code() == std::errc::operation_not_permitted);
    }
}
