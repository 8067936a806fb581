/* xco for C++17: lambdas as fibers, objects that end a scope, a deadline or a shield, and locks.
 *
 *     xco::run([] {
 *         xco::scope scope;
 *         for (int ms : {200, 100}) {
 *             scope.spawn([ms] { return xco_fiber_sleep(ms * 1000000); });
 *         }
 *         return scope.close();
 *     });
 *
 * A fiber's body takes no arguments. It returns nothing, or an int of which a negative one is a
 * failure. A body that throws has failed too, and its exception is thrown again to whoever waits
 * for it. For everything else, make the calls of xco_sched.h, which this header includes.
 * Since 1.1. */

#ifndef XCO_HPP
#define XCO_HPP

#if __cplusplus < 201703L
#error "xco.hpp needs C++17"
#endif

#include <atomic>
#include <cerrno>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <system_error>
#include <type_traits>
#include <utility>

#include "xco_sched.h"

namespace xco {

namespace detail {

/* Keeps the first exception that leaves any of several bodies, which may be on several threads. */
class first_exception {
public:
    template <class Body> int call(Body &body) noexcept {
        using result = std::invoke_result_t<Body &>;
        static_assert(std::is_void_v<result> || std::is_same_v<result, int>,
                      "a fiber's body returns void or int");
        try {
            if constexpr (std::is_void_v<result>) {
                body();
                return 0;
            } else {
                return body();
            }
        } catch (...) {
            if (!taken_.exchange(true)) {
                exception_ = std::current_exception();
            }
            return -ENOTRECOVERABLE;
        }
    }

    /* Requires: every body has returned. */
    void rethrow() {
        if (exception_) {
            std::rethrow_exception(std::exchange(exception_, nullptr));
        }
    }

private:
    std::atomic<bool> taken_{false};
    std::exception_ptr exception_;
};

} // namespace detail

/* xco_sched_main: calls `body` as a fiber on each of `threads` new schedulers, and returns when
 * they have nothing left to do. If a call of `body` threw, it throws the first such exception. */
template <class Body>
int run(Body &&body, size_t threads = 1, const xco_sched_options_t *options = nullptr) {
    detail::first_exception thrown;
    auto call = [&] { return thrown.call(body); };
    auto start = [](void *arg) { return (*static_cast<decltype(call) *>(arg))(); };
    int result = xco_sched_main(start, &call, threads, options);
    thrown.rethrow();
    return result;
}

/* An xco_fiber_scope_t. Declare it after the variables that its members use, so that it is closed
 * before those are destroyed. */
class scope {
public:
    /* `limit` and `flags` are those of xco_fiber_scope_options_t. Throws std::system_error if the
     * scope cannot be opened, as outside a fiber. */
    explicit scope(size_t limit = 0, uint64_t flags = 0) {
        xco_fiber_scope_options_t options{};
        options.size = sizeof options;
        options.limit = limit;
        options.flags = flags;
        if (int error = xco_fiber_scope_open(&scope_, &options); error < 0) {
            throw std::system_error(-error, std::generic_category(), "xco_fiber_scope_open");
        }
    }

    scope(const scope &) = delete;
    scope &operator=(const scope &) = delete;

    /* Calls close and drops its result, so it may throw a member's exception. If the opener is
     * already leaving by an exception, the members are cancelled first, and theirs is dropped. */
    ~scope() noexcept(false) {
        if (std::uncaught_exceptions() > exceptions_at_open_) {
            cancel();
            wait_for_members();
        } else {
            close();
        }
    }

    /* Copies or moves `body` into a new member, which destroys the copy when it ends. Returns what
     * xco_fiber_scope_spawn does, or -EINVAL once the scope is closed. `options.size` need not be
     * set, and `options.discard` is not used. */
    template <class Body> int spawn(Body &&body, xco_fiber_options_t options = {}) {
        struct member {
            detail::first_exception &thrown;
            std::decay_t<Body> body;
        };
        if (!scope_) {
            return -EINVAL;
        }
        std::unique_ptr<member> made(new (std::nothrow) member{thrown_, std::forward<Body>(body)});
        if (!made) {
            return -ENOMEM;
        }
        auto start = [](void *arg) {
            std::unique_ptr<member> self(static_cast<member *>(arg));
            return self->thrown.call(self->body);
        };
        options.size = sizeof options;
        options.discard = [](uintptr_t arg) { delete reinterpret_cast<member *>(arg); };
        int result = xco_fiber_scope_spawn(scope_, start, made.get(), &options);
        if (result == 0) {
            made.release();
        }
        return result;
    }

    /* Cancels the members. Does nothing once the scope is closed. */
    void cancel() noexcept {
        if (scope_) {
            xco_fiber_scope_cancel(scope_);
        }
    }

    /* Waits until every member has ended. If any threw, it throws the first such exception, and
     * otherwise returns what xco_fiber_scope_close does. A second call returns 0. */
    int close() {
        int result = wait_for_members();
        thrown_.rethrow();
        return result;
    }

private:
    /* `scope_` stays set during the wait, since members may still spawn and cancel. */
    int wait_for_members() noexcept {
        int result = scope_ ? xco_fiber_scope_close(scope_) : 0;
        scope_ = nullptr;
        return result;
    }

    xco_fiber_scope_t *scope_ = nullptr;
    detail::first_exception thrown_;
    int exceptions_at_open_ = std::uncaught_exceptions();
};

/* A pushed deadline, which bounds all that the fiber does while this object exists. */
class deadline {
public:
    explicit deadline(uint64_t time) noexcept {
        xco_fiber_push_deadline(&frame_, time);
    }

    deadline(const deadline &) = delete;
    deadline &operator=(const deadline &) = delete;

    ~deadline() {
        pop();
    }

    /* Ends the deadline early, and returns whether it has ended a call. A second call returns the
     * same. */
    bool pop() noexcept {
        if (std::exchange(is_pushed_, false)) {
            has_ended_a_call_ = xco_fiber_pop_deadline(&frame_);
        }
        return has_ended_a_call_;
    }

private:
    xco_fiber_deadline_t frame_;
    bool is_pushed_ = true, has_ended_a_call_ = false;
};

/* Hides cancellation, and the deadlines pushed so far, while this object exists. */
class shield {
public:
    shield() noexcept {
        xco_fiber_shield();
    }

    shield(const shield &) = delete;
    shield &operator=(const shield &) = delete;

    ~shield() {
        xco_fiber_unshield();
    }
};

/* An xco_sched_mutex_t, for std::lock_guard, std::unique_lock and std::scoped_lock. */
class mutex {
public:
    constexpr mutex() noexcept = default;
    mutex(const mutex &) = delete;
    mutex &operator=(const mutex &) = delete;

    /* It cannot report a failure, so it waits behind a shield. */
    void lock() noexcept {
        shield hidden;
        xco_sched_mutex_lock(&mutex_, XCO_FOREVER);
    }

    /* Returns what xco_sched_mutex_lock does. */
    [[nodiscard]] int lock(uint64_t deadline) noexcept {
        return xco_sched_mutex_lock(&mutex_, deadline);
    }

    bool try_lock() noexcept {
        return lock(0) == 0;
    }

    void unlock() noexcept {
        xco_sched_mutex_unlock(&mutex_);
    }

    xco_sched_mutex_t *native_handle() noexcept {
        return &mutex_;
    }

private:
    xco_sched_mutex_t mutex_{};
};

/* An xco_sched_cond_t. */
class condition_variable {
public:
    constexpr condition_variable() noexcept = default;
    condition_variable(const condition_variable &) = delete;
    condition_variable &operator=(const condition_variable &) = delete;

    /* Returns what xco_sched_cond_wait does, always with the mutex held. */
    [[nodiscard]] int wait(std::unique_lock<mutex> &lock, uint64_t deadline = XCO_FOREVER) noexcept {
        return xco_sched_cond_wait(&cond_, lock.mutex()->native_handle(), deadline);
    }

    /* Waits until `is_met` returns true, and then returns 0. Otherwise it returns the error of the
     * wait that failed. */
    template <class Test, class = std::enable_if_t<std::is_invocable_r_v<bool, Test &>>>
    [[nodiscard]] int wait(std::unique_lock<mutex> &lock, Test is_met,
                           uint64_t deadline = XCO_FOREVER) {
        for (int error = 0; !is_met(); error = wait(lock, deadline)) {
            if (error < 0) {
                return error;
            }
        }
        return 0;
    }

    void notify_one() noexcept {
        xco_sched_cond_signal(&cond_);
    }

    void notify_all() noexcept {
        xco_sched_cond_broadcast(&cond_);
    }

private:
    xco_sched_cond_t cond_{};
};

/* An xco_sched_semaphore_t. */
class semaphore {
public:
    explicit semaphore(size_t permits = 0) noexcept {
        release(permits);
    }

    semaphore(const semaphore &) = delete;
    semaphore &operator=(const semaphore &) = delete;

    /* Returns what xco_sched_semaphore_acquire does. */
    [[nodiscard]] int acquire(uint64_t deadline = XCO_FOREVER) noexcept {
        return xco_sched_semaphore_acquire(&semaphore_, deadline);
    }

    void release(size_t permits = 1) noexcept {
        xco_sched_semaphore_release(&semaphore_, permits);
    }

private:
    xco_sched_semaphore_t semaphore_{};
};

} // namespace xco

#endif /* XCO_HPP */
