/* What a process has below libc: signal frames, registers, threads and memory. Each case passes on
 * Linux, and as a simulated host. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "test.h"

#define CHECK_ERRNO(call, error) (CHECK_EQ(call, -1), CHECK_EQ(errno, error))

enum { PAGE = 4096 };

static volatile int calls;
static siginfo_t last;
static _Thread_local volatile bool was_here;
static sigjmp_buf way_out;
static int ends[2];

static void record(int number, siginfo_t *cause, void *context) {
    (void)number, (void)context;
    last = *cause;
    was_here = true;
    calls++;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK_EQ(sigaction(number, &action, NULL), 0);
}

static sigset_t mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK_EQ(pthread_sigmask(how, &set, NULL), 0);
    return set;
}

static pthread_t start(void *(*body)(void *), void *arg) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, arg), 0);
    return thread;
}

static void *join(pthread_t thread) {
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return result;
}

static char *map(size_t size, int access) {
    char *pages = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static void tick_each_millisecond(void) {
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL), 0);
}

TEST(a_handler_runs_before_kill_returns) {
    handle(SIGUSR1, record, 0);
    CHECK_EQ(kill(getpid(), SIGUSR1), 0);
    CHECK_EQ(calls, 1);
    CHECK_EQ(last.si_code, SI_USER);
    CHECK_EQ(last.si_pid, getpid());
}

TEST(a_blocked_signal_waits_and_counts_once) {
    handle(SIGUSR1, record, 0);
    sigset_t pending = mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    raise(SIGUSR1);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1) && calls == 0);
    mask(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQ(calls, 1);
}

TEST(sigsuspend_puts_the_mask_back) {
    sigset_t set;
    handle(SIGUSR1, record, 0);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    sigemptyset(&set);
    CHECK_ERRNO(sigsuspend(&set), EINTR);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, SIGUSR1) && calls == 1);
}

TEST(a_signal_descriptor_takes_a_blocked_signal) {
    sigset_t set = mask(SIG_BLOCK, SIGALRM);
    struct pollfd wanted = {signalfd(-1, &set, 0), POLLIN, 0};
    struct signalfd_siginfo found;
    tick_each_millisecond();
    CHECK_EQ(poll(&wanted, 1, -1), 1);
    CHECK_EQ(read(wanted.fd, &found, sizeof found), sizeof found);
    CHECK_EQ(found.ssi_signo, SIGALRM);
}

TEST(a_timer_interrupts_a_read) {
    CHECK_EQ(pipe(ends), 0);
    handle(SIGALRM, record, 0);
    tick_each_millisecond();
    CHECK_ERRNO(read(ends[0], &(char){0}, 1), EINTR);
}

static void write_at_third_call(int number, siginfo_t *cause, void *context) {
    record(number, cause, context);
    CHECK(calls != 3 || write(ends[1], "", 1) == 1);
}

TEST(sa_restart_makes_a_read_go_on) {
    CHECK_EQ(pipe(ends), 0);
    handle(SIGALRM, write_at_third_call, SA_RESTART);
    tick_each_millisecond();
    CHECK_EQ(read(ends[0], &(char){0}, 1), 1);
}

static void *await_signal(void *arg) {
    sigset_t none;
    sigemptyset(&none);
    sigsuspend(&none);
    return was_here ? arg : NULL;
}

TEST(a_signal_goes_to_the_thread_that_does_not_block_it) {
    handle(SIGUSR1, record, 0);
    mask(SIG_BLOCK, SIGUSR1);
    pthread_t thread = start(await_signal, ends);
    kill(getpid(), SIGUSR1);
    CHECK(join(thread) == ends && !was_here);
}

static void unprotect(int number, siginfo_t *cause, void *context) {
    record(number, cause, context);
    mprotect(cause->si_addr, 1, PROT_READ | PROT_WRITE);
}

TEST(a_handler_mends_a_fault) {
    volatile char *page = map(PAGE, PROT_NONE);
    handle(SIGSEGV, unprotect, 0);
    *page = 5;
    CHECK(calls == 1 && *page == 5);
    CHECK(last.si_addr == page && last.si_code == SEGV_ACCERR);
}

static void skip_instruction(int number, siginfo_t *cause, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    record(number, cause, context);
    registers[REG_RIP] += 2;
    registers[REG_RAX] = 42;
    __asm__ volatile("pxor %%xmm7, %%xmm7" ::: "xmm7");
    CHECK_EQ(fegetround(), FE_TONEAREST);
}

TEST(a_handler_changes_the_registers_that_it_asks_to_and_no_others) {
    long changed = 0, kept = 7;
    handle(SIGILL, skip_instruction, 0);
    fesetround(FE_UPWARD);
    __asm__ volatile("movq %1, %%xmm7; ud2; movq %%xmm7, %1" : "+a"(changed), "+r"(kept)::"xmm7");
    CHECK(changed == 42 && kept == 7 && fegetround() == FE_UPWARD);
}

static void jump_out(int number, siginfo_t *cause, void *context) {
    stack_t stack;
    record(number, cause, context);
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
    siglongjmp(way_out, 1);
}

static void *recurse(void *arg) {
    char frame[256];
    return calls ? arg : recurse(frame);
}

static void *survive_overflow(void *arg) {
    stack_t stack = {.ss_sp = map(16 * PAGE, PROT_READ | PROT_WRITE), .ss_size = 16 * PAGE};
    CHECK_EQ(sigaltstack(&stack, NULL), 0);
    return sigsetjmp(way_out, true) ? arg : recurse(NULL);
}

TEST(a_signal_stack_catches_an_overflow) {
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    CHECK(join(start(survive_overflow, ends)) == ends);
}

static void *keep_rounding(void *mode) {
    fesetround((int)(intptr_t)mode);
    for (int i = 0; i < 20; i++) {
        usleep(1);
        CHECK_EQ(fegetround(), mode);
    }
    return NULL;
}

TEST(each_thread_has_its_own_floating_point_state) {
    pthread_t thread = start(keep_rounding, (void *)FE_UPWARD);
    keep_rounding((void *)FE_DOWNWARD);
    join(thread);
}

static void *sleep_on(void *arg) {
    pause();
    return arg;
}

TEST(a_sleeping_thread_can_be_cancelled) {
    pthread_t thread = start(sleep_on, NULL);
    usleep(1000);
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK(join(thread) == PTHREAD_CANCELED);
}

static void *lock(void *mutex) {
    CHECK_EQ(pthread_mutex_lock(mutex), 0);
    return NULL;
}

TEST(a_robust_mutex_tells_of_its_owners_end) {
    pthread_mutex_t mutex;
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &robust);
    join(start(lock, &mutex));
    CHECK_EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
}

TEST(the_first_thread_finds_its_stack) {
    pthread_attr_t attributes;
    void *start;
    size_t size;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, &start, &size);
    CHECK((uintptr_t)&size - (uintptr_t)start < size);
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

TEST(time_passes_for_a_loop_that_polls_a_clock) {
    int64_t start = nanoseconds();
    while (nanoseconds() < start + 2000000) {
    }
    for (uint64_t first = __rdtsc(); __rdtsc() < first + 100000;) {
    }
    CHECK(nanoseconds() > start + 2000000);
}

TEST(a_mapping_keeps_its_contents_when_it_moves) {
    char *pages = map(3 * PAGE, PROT_READ | PROT_WRITE);
    pages[0] = 1;
    CHECK_ERRNO((intptr_t)mremap(pages, PAGE, 2 * PAGE, 0), ENOMEM);
    char *moved = mremap(pages, PAGE, 64 * PAGE, MREMAP_MAYMOVE);
    CHECK(moved != MAP_FAILED && moved != pages && moved[0] == 1 && moved[63 * PAGE] == 0);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    CHECK_ERRNO((intptr_t)mmap(moved, PAGE, PROT_READ, flags, -1, 0), EEXIST);
    CHECK(mmap(pages, PAGE, PROT_READ, flags, -1, 0) == pages && pages[0] == 0);
}

TEST(a_bad_pointer_gives_efault) {
    FILE *file = tmpfile();
    int udp = socket(AF_INET, SOCK_DGRAM, 0), type;
    char *gone = map(PAGE, PROT_READ);
    CHECK_EQ(munmap(gone, PAGE), 0);
    const uintptr_t pointers[] = {8, (uintptr_t)gone, UINT64_C(1) << 60, UINTPTR_MAX - PAGE};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        CHECK_ERRNO(syscall(SYS_uname, pointers[i]), EFAULT);
        CHECK_ERRNO(syscall(SYS_openat, AT_FDCWD, pointers[i], O_RDONLY), EFAULT);
        CHECK_ERRNO(syscall(SYS_read, open("/etc/passwd", O_RDONLY), pointers[i], 1), EFAULT);
        CHECK_ERRNO(syscall(SYS_ioctl, udp, FIONBIO, pointers[i]), EFAULT);
        CHECK_ERRNO(syscall(SYS_getsockopt, udp, SOL_SOCKET, SO_TYPE, &type, pointers[i]), EFAULT);
        CHECK_ERRNO(syscall(SYS_sendmsg, udp, pointers[i], 0), EFAULT);
        CHECK_ERRNO(syscall(SYS_write, fileno(file), pointers[i], 1), EFAULT);
        CHECK_EQ(lseek(fileno(file), 0, SEEK_END), 0);
    }
}
