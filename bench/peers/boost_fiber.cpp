// Boost.Fiber with its default scheduler. Its default stacks come from malloc, without a guard.
#include <array>
#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/operations.hpp>
#include <boost/fiber/pooled_fixedsize_stack.hpp>
#include <boost/fiber/unbuffered_channel.hpp>
#include <deque>
#include <thread>
#include <vector>

#include "bench.h"

using boost::fibers::channel_op_status;
using boost::fibers::fiber;
using Buffered = boost::fibers::buffered_channel<uint64_t>;
using Rendezvous = boost::fibers::unbuffered_channel<uint64_t>;

// The manual's advice for fibers that come and go.
static boost::fibers::pooled_fixedsize_stack stack_pool;

static void join_all(std::vector<fiber> &fibers) {
    for (fiber &each : fibers) {
        each.join();
    }
}

// Passes each value from one channel to the next, plus one.
template <typename Channel> static void relay(Channel &from, Channel &to) {
    uint64_t value;
    while (from.pop(value) == channel_op_status::success) {
        REQUIRE(to.push(value + 1) == channel_op_status::success);
    }
    to.close();
}

static void produce(Buffered &to, size_t count) {
    for (uint64_t value = 0; value < count; value++) {
        REQUIRE(to.push(value) == channel_op_status::success);
    }
    to.close();
}

static uint64_t consume(Buffered &from) {
    uint64_t sum = 0;
    uint64_t value;
    while (from.pop(value) == channel_op_status::success) {
        sum += value;
    }
    return sum;
}

static void run_yield(size_t size, size_t iterations) {
    bench_turns_t turns;
    bench_turns_init(&turns, size, iterations);
    std::vector<fiber> fibers;
    for (size_t id = 0; id < size; id++) {
        fibers.emplace_back([&turns, id] {
            while (bench_turn(&turns, id)) {
                boost::this_fiber::yield();
            }
        });
    }
    join_all(fibers);
    bench_turns_report(&turns);
}

static void run_ping_pong(size_t, size_t iterations) {
    Rendezvous out;
    Rendezvous back;
    fiber pong([&] { relay(out, back); });
    uint64_t value = 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        REQUIRE(out.push(value) == channel_op_status::success);
        REQUIRE(back.pop(value) == channel_op_status::success);
    }
    uint64_t elapsed = bench_now() - started;
    out.close();
    pong.join();
    REQUIRE(value == iterations);
    bench_report("time", elapsed, iterations);
}

static void run_pipeline(size_t size, size_t iterations) {
    std::deque<Buffered> channels;
    for (size_t i = 0; i <= PIPELINE_RELAYS; i++) {
        channels.emplace_back(size);
    }
    std::vector<fiber> stages;
    stages.emplace_back([&] { produce(channels.front(), iterations); });
    for (size_t i = 0; i < PIPELINE_RELAYS; i++) {
        stages.emplace_back([&channels, i] { relay(channels[i], channels[i + 1]); });
    }
    uint64_t started = bench_now();
    uint64_t sum = consume(channels.back());
    uint64_t elapsed = bench_now() - started;
    join_all(stages);
    REQUIRE(sum == bench_sum_below(iterations) + PIPELINE_RELAYS * iterations);
    bench_report("time", elapsed, iterations);
}

static void run_spawn(size_t, size_t iterations) {
    uint64_t value = 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        fiber(std::allocator_arg, stack_pool, [&value] { value++; }).join();
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(value == iterations);
    bench_report("time", elapsed, iterations);
}

static void count_leaves(size_t leaves, size_t *total) {
    if (leaves <= 1) {
        ++*total;
        return;
    }
    std::array<fiber, TREE_FAN_OUT> children;
    for (fiber &child : children) {
        child = fiber(std::allocator_arg, stack_pool, count_leaves, leaves / TREE_FAN_OUT, total);
    }
    for (fiber &child : children) {
        child.join();
    }
}

static void run_tree(size_t size, size_t iterations) {
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        size_t total = 0;
        fiber(std::allocator_arg, stack_pool, count_leaves, size, &total).join();
        REQUIRE(total == size);
    }
    bench_report("time", bench_now() - started, size * iterations);
}

static void run_idle(size_t size, size_t) {
    Rendezvous never;
    size_t waiting = 0;
    bench_memory_t before = bench_memory();
    for (size_t i = 0; i < size; i++) {
        fiber([&] {
            uint64_t unused;
            waiting++;
            never.pop(unused);
            waiting--;
        }).detach();
    }
    boost::this_fiber::yield();
    REQUIRE(waiting == size);
    bench_report_memory(before, size);
    never.close();
    while (waiting > 0) {
        boost::this_fiber::yield();
    }
}

static void run_stream(size_t size, size_t iterations) {
    Buffered channel(size);
    uint64_t sum = 0;
    std::thread far_thread([&] {
        bench_pin(1);
        sum = consume(channel);
    });
    bench_pin(0);
    uint64_t started = bench_now();
    produce(channel, iterations);
    far_thread.join();
    uint64_t elapsed = bench_now() - started;
    REQUIRE(sum == bench_sum_below(iterations));
    bench_report("time", elapsed, iterations);
}

static void run_wake(size_t size, size_t iterations) {
    Buffered out(size);
    Buffered back(size);
    std::thread far_thread([&] {
        bench_pin(1);
        relay(out, back);
    });
    bench_pin(0);
    uint64_t value = 0;
    uint64_t travelling = 0;
    for (size_t i = 0; i < iterations; i++) {
        bench_spin(FALL_ASLEEP_NS);
        uint64_t sent_at = bench_now();
        REQUIRE(out.push(value) == channel_op_status::success);
        REQUIRE(back.pop(value) == channel_op_status::success);
        travelling += bench_now() - sent_at;
    }
    out.close();
    far_thread.join();
    REQUIRE(value == iterations);
    bench_report("time", travelling, iterations);
}

template <bool yields> static void run_contend(size_t size, size_t iterations) {
    boost::fibers::mutex mutex;
    uint64_t count = 0;
    size_t turns = iterations / (2 * size) + 1;
    auto count_up = [&] {
        for (size_t left = turns; left > 0; left--) {
            std::lock_guard<boost::fibers::mutex> held(mutex);
            count++;
            if (yields) {
                boost::this_fiber::yield();
            }
        }
    };
    auto run_thread = [&](int processor) {
        bench_pin(processor);
        std::vector<fiber> fibers;
        for (size_t i = 0; i < size; i++) {
            fibers.emplace_back(count_up);
        }
        join_all(fibers);
    };
    uint64_t started = bench_now();
    std::thread far_thread(run_thread, 1);
    run_thread(0);
    far_thread.join();
    uint64_t elapsed = bench_now() - started;
    REQUIRE(count == 2 * size * turns);
    bench_report("time", elapsed, count);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"yield", run_yield},
        {"ping-pong", run_ping_pong},
        {"pipeline", run_pipeline},
        {"spawn", run_spawn},
        {"tree", run_tree},
        {"idle", run_idle},
        {"stream", run_stream},
        {"wake", run_wake},
        {"contend", run_contend<false>},
        {"hold", run_contend<true>},
        {nullptr, nullptr},
    };
    return bench_main(argc, argv, workloads);
}
