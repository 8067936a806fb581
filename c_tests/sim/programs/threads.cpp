// The threads of C++ in a simulation. It is also built with jemalloc, shared and linked in.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <latch>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "xco_sim.h"

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (std::fprintf(stderr, "line %d failed\n", __LINE__), std::abort()))

using namespace std::chrono_literals;

static std::atomic<int> destroyed;

struct Counted {
    int value = 0;
    ~Counted() {
        std::this_thread::sleep_for(1ms);
        destroyed += value;
    }
};

static thread_local Counted own;

static void each_thread_has_its_variables_and_exceptions() {
    std::latch all(3);
    std::vector<std::jthread> threads;
    for (int number : {1, 10, 100}) {
        threads.emplace_back([&all, number] {
            own.value = number;
            try {
                throw number;
            } catch (int) {
                all.arrive_and_wait();
                try {
                    throw;
                } catch (int again) {
                    REQUIRE(again == number && own.value == number);
                }
            }
        });
    }
    threads.clear();
    REQUIRE(destroyed.exchange(0) == 111);
}

static void future_waits_on_simulated_time() {
    auto start = std::chrono::steady_clock::now();
    auto answer = std::async(std::launch::async, [] { return std::this_thread::sleep_for(60s), 7; });
    REQUIRE(answer.wait_for(59s) == std::future_status::timeout);
    REQUIRE(answer.get() == 7);
    REQUIRE(std::chrono::steady_clock::now() - start < 61s);
}

static void next_caller_initialises_after_a_throw() {
    std::once_flag once;
    std::atomic<int> tries = 0;
    auto initialise = [&] {
        try {
            std::call_once(once, [&] {
                std::this_thread::sleep_for(1ms);
                if (tries++ == 0) {
                    throw std::runtime_error("not yet");
                }
            });
        } catch (const std::runtime_error &) {
        }
    };
    {
        std::jthread threads[] = {std::jthread(initialise), std::jthread(initialise),
                                  std::jthread(initialise)};
    }
    REQUIRE(tries == 2);
}

static void exit_and_cancel_run_destructors() {
    std::thread exits([] {
        Counted local{1};
        pthread_exit(nullptr);
    });
    std::thread cancelled([] {
        Counted local{10};
        pause();
    });
    pthread_cancel(cancelled.native_handle());
    exits.join();
    cancelled.join();
    REQUIRE(destroyed.exchange(0) == 11);
}

static int allocate_for_ever(void *) {
    auto churn = [] {
        own.value = 1000;
        for (std::vector<std::vector<char>> blocks(200);; std::this_thread::sleep_for(1ms)) {
            for (auto &block : blocks) {
                block = std::vector<char>(xco_sim_random() % 5000);
            }
        }
    };
    std::jthread one(churn), other(churn);
    return pause();
}

static void killed_threads_run_no_destructors() {
    xco_sim_host("busy", allocate_for_ever, nullptr);
    for (int boots = 0; boots < 3; boots++) {
        std::this_thread::sleep_for(5ms);
        REQUIRE(xco_sim_kill("busy") == 0 && xco_sim_restart("busy") == 0);
    }
    REQUIRE(destroyed == 0);
}

static int test(void *) {
    each_thread_has_its_variables_and_exceptions();
    future_waits_on_simulated_time();
    next_caller_initialises_after_a_throw();
    exit_and_cancel_run_destructors();
    killed_threads_run_no_destructors();
    return 0;
}

int main() {
    REQUIRE(xco_sim_explore(test, nullptr, nullptr, 50, nullptr) == 0);
    REQUIRE(xco_sim_run(test, nullptr, nullptr, nullptr) == 0);
}
