// Threads, thread-local objects and exceptions of C++. It succeeds if they work.
#include <atomic>
#include <cassert>
#include <chrono>
#include <future>
#include <iostream>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

static std::atomic<int> total;

struct Tally {
    int count = 0;
    ~Tally() { total += count; }
};

static thread_local Tally tally;

static void count_exceptions(int id, std::mutex &output) {
    for (int round = 0; round < 10; round++) {
        try {
            throw id;
        } catch (int) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            try {
                throw;
            } catch (int again) {
                tally.count += again == id;
            }
        }
        std::lock_guard<std::mutex> guard(output);
        std::cout << id << " has " << tally.count << " at " << &tally << std::endl;
    }
    assert(tally.count == 10);
}

int main() {
    std::mutex output;
    std::vector<std::thread> threads;
    for (int id = 0; id < 4; id++) {
        threads.emplace_back(count_exceptions, id, std::ref(output));
    }
    for (auto &thread : threads) {
        thread.join();
    }
    assert(total == 40 && tally.count == 0);
    try {
        std::async(std::launch::async, [] { throw std::runtime_error("far away"); }).get();
    } catch (const std::runtime_error &) {
        return 0;
    }
    return 1;
}
