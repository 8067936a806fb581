/* What a library keeps for each thread, and each fiber has for itself. */
#include "fixtures.h"

#include "programs/per_thread.h"

#include <dlfcn.h>
#include <threads.h>

static per_thread_t *library;
static void *handle;
static _Thread_local int programs_own;

static void log_destructor(const char *what, long value) {
    CHECK_EQ(usleep(1), 0);
    note("%s:%ld", what, value);
}

/* `kind` is one of the builds that tests/programs.mk describes. */
static void load(const char *kind) {
    char path[512];
    snprintf(path, sizeof path, "%s/libper-thread-%s.so", getenv("TEST_LIBRARIES"), kind);
    handle = dlopen(path, RTLD_NOW);
    CHECK(handle != NULL);
    library = dlsym(handle, "per_thread");
    library->log = log_destructor;
}

static pthread_t thread, identities[3];

FIBER(use_own_identity) {
    identities[arg] = pthread_self();
    CHECK_EQ(usleep(1), 0);
    CHECK(thrd_equal(thrd_current(), identities[arg]));
    CHECK_EQ(pthread_setname_np(pthread_self(), "renamed"), 0);

    pthread_attr_t attributes;
    void *stack;
    size_t size;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    CHECK_EQ(pthread_attr_getstack(&attributes, &stack, &size), 0);
    CHECK((size_t)((char *)__builtin_frame_address(0) - (char *)stack) < size && size < MIB);
    CHECK_EQ(pthread_attr_destroy(&attributes), 0);
}

static void compare_identities(void) {
    CHECK_EQ(pthread_self(), thread);
    for (int i = 0; i < 3; i++) {
        join(spawn(use_own_identity, i));
        CHECK(identities[i] != thread && (i == 0 || identities[i] != identities[i - 1]));
    }
}

TEST(each_fiber_has_its_own_pthread_self_which_stands_for_its_thread) {
    thread = pthread_self();
    run_hooked(compare_identities);
    char name[16];
    CHECK_EQ(pthread_getname_np(identities[0], name, sizeof name), 0);
    CHECK_STR(name, "renamed");
    CHECK_EQ(pthread_kill(identities[1], 0), 0);
}

FIBER(use_own_state) {
    CHECK_EQ(*library->variable(), 7);
    CHECK_EQ((uintptr_t)library->aligned() % 256 + library->aligned()[999], 0);
    CHECK(!pthread_getspecific(library->key) && !pthread_getspecific(library->key_to_free));
    *library->variable() = library->aligned()[999] = 10 * arg;
    library->destroy_at_exit();
    CHECK_EQ(pthread_setspecific(library->key, (void *)arg), 0);
    CHECK_EQ(tss_set(library->key_to_free, malloc(1)), thrd_success);
    programs_own++;
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), 0);
    CHECK_EQ(*library->variable(), 10 * arg);
    CHECK_EQ(tss_get(library->key), arg);
}

static void use_state_on_two_fibers(void) {
    CHECK_EQ(*library->variable(), 1);
    CHECK_EQ(pthread_getspecific(library->key), 1);
    xco_fiber_t *fibers[] = {spawn(use_own_state, 2), spawn(use_own_state, 9)};
    CHECK_EQ(xco_fiber_yield(), 0);
    for (int i = 0; i < 2; i++) {
        CHECK(xco_fiber_wake(fibers[i]));
        join(fibers[i]);
    }
    *library->variable() = 3;
}

TEST(each_fiber_but_the_first_has_its_own_variables_and_keys_with_their_destructors) {
    load("plain");
    *library->variable() = 1;
    CHECK_EQ(pthread_setspecific(library->key, (void *)1), 0);
    run_hooked(use_state_on_two_fibers);
    CHECK_STR(notes(), "variable:20 key:2 key:1 variable:90 key:9 key:8 key:7 key:6");
    CHECK_EQ(*library->variable(), 3);
    CHECK_EQ(programs_own, 2);
}

FIBER(use_shared_state) {
    CHECK_EQ(++*library->variable(), arg);
    CHECK_EQ(pthread_getspecific(library->key), arg == 8 ? 0 : 8);
    CHECK_EQ(pthread_setspecific(library->key, (void *)arg), 0);
}

static const char *bound_kind;

static void share_state_between_two_fibers(void) {
    load(bound_kind);
    join(spawn(use_shared_state, 8));
    join(spawn(use_shared_state, 9));
    CHECK_STR(notes(), "");
    CHECK_EQ(usleep(1), 0);
}

static void share_state_with_the_switch_on(void) {
    CHECK_EQ(setenv("XCO_HOOK_DEBUG", "1", 1), 0);
    run_hooked(share_state_between_two_fibers);
}

TEST(variables_that_cannot_be_separated_stay_with_the_thread_as_their_keys_do_and_are_named) {
    const char *kinds[][2] = {{"exported", "exported.so, because it exports one"},
                              {"descriptors", "descriptors.so, because it uses TLS descriptors"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        bound_kind = kinds[i][0];
        test_child_t child = test_run_child(share_state_with_the_switch_on);
        CHECK_CONTAINS(child.errors, kinds[i][1]);
        CHECK_EQ(child.exit_code, 0);
    }
}

static pthread_key_t key;

FIBER(check_the_key) {
    CHECK_EQ(pthread_getspecific(key), arg);
    CHECK_EQ(pthread_setspecific(key, (void *)5), 0);
}

static void never_called(void *value) {
    FAIL("the destructor got %p", value);
}

HOOKED(a_key_whose_destructor_may_free_the_programs_variables_stays_with_the_thread) {
    CHECK_EQ(pthread_key_create(&key, never_called), 0);
    join(spawn(check_the_key, 0));
    join(spawn(check_the_key, 5));
    CHECK_EQ(pthread_key_delete(key) | pthread_key_create(&key, NULL), 0);
    join(spawn(check_the_key, 0));
    join(spawn(check_the_key, 0));
}

FIBER(load_again_and_again) {
    for (int round = 0; round < 3; round++) {
        load("plain");
        CHECK_EQ(++*library->variable(), 8);
        CHECK_EQ(pthread_getspecific(library->key), NULL);
        CHECK_EQ(pthread_setspecific(library->key, (void *)1) | dlclose(handle), 0);
    }
    load("plain");
    library->destroy_at_exit();
    CHECK_EQ(dlclose(handle), 0);
}

HOOKED(a_library_that_is_loaded_again_starts_afresh_and_stays_for_its_destructors) {
    join(spawn(load_again_and_again, 0));
    CHECK_STR(notes(), "variable:7");
}

FIBER(use_state_and_stay) {
    *library->variable() = 1;
    CHECK_EQ(pthread_setspecific(library->key, (void *)1), 0);
    xco_fiber_park(XCO_FOREVER);
}

TEST(a_fiber_that_is_abandoned_runs_no_destructor) {
    load("plain");
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn(return_arg, 0);
    spawn(use_state_and_stay, 0);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_sched_free(sched);
    CHECK_STR(notes(), "");
    CHECK_EQ(*library->variable(), 7);
}
