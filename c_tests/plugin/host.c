/* A program that knows nothing of xco, and unloads a plugin that used it. PLUGIN is its path. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test.h"

static void *use_and_unload(void *unused) {
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    CHECK(plugin != NULL);
    uintptr_t (*plugin_double)(uintptr_t) = (uintptr_t(*)(uintptr_t))dlsym(plugin, "plugin_double");
    CHECK(plugin_double != NULL);
    CHECK_EQ(plugin_double(21), 42);
    CHECK_EQ(dlclose(plugin), 0);
    return unused;
}

TEST(a_thread_can_end_after_it_has_unloaded_the_plugin) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, use_and_unload, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static volatile sig_atomic_t caught;

static void count(int number) {
    caught += number == SIGSEGV;
}

TEST(the_programs_fault_handler_is_reached_after_each_unloading) {
    CHECK_EQ(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = count}, NULL), 0);
    for (int round = 1; round <= 3; round++) {
        use_and_unload(NULL);
        CHECK_EQ(raise(SIGSEGV), 0);
        CHECK_EQ(caught, round);
    }
}

TEST(the_program_can_fork_after_unloading_the_plugin) {
    int status;
    use_and_unload(NULL);
    pid_t child = fork();
    if (child == 0) {
        _exit(7);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

TEST(a_signal_that_the_plugin_caught_still_arrives_after_unloading) {
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    CHECK(plugin != NULL);
    int signals = ((int (*)(int))dlsym(plugin, "plugin_catch"))(SIGUSR1);
    CHECK_EQ(dlclose(plugin), 0);
    CHECK_EQ(raise(SIGUSR1), 0);
    char number;
    CHECK_EQ(read(signals, &number, 1), 1);
    CHECK_EQ(number, SIGUSR1);
}

#ifdef __GLIBC__
TEST(a_plugin_that_made_no_scheduler_is_really_unloaded) {
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    CHECK(plugin != NULL);
    CHECK_EQ(dlclose(plugin), 0);
    CHECK_EQ(dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD), NULL);
}
#endif
