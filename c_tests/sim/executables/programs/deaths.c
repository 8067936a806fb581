/* The acts that end in a fatal signal. */
#include "actor.h"

static void write_to(volatile int *place) {
    *place = 1;
}

ACT(segfault) {
    write_to(NULL);
}

ACT(abort) {
    abort();
}

ACT(abort_in_handler) {
    signal(SIGSEGV, (void (*)(int))act_abort);
    act_segfault();
}

static void *recurse(void *arg) {
    char frame[256];
    return zero ? arg : recurse(frame);
}

ACT(overflow) {
    recurse(NULL);
}

ACT(overflow_thread) {
    in_thread(recurse);
    stay();
}

/* There is no room for the handler's frame. */
ACT(overflow_handled) {
    signal(SIGSEGV, catch);
    recurse(NULL);
}

ACT(lose_stack) {
    signal(SIGSEGV, catch);
    __asm__ volatile("xor %esp, %esp; ret");
}

ACT(divide) {
    zero = getpid() / zero;
}

ACT(trap) {
    __builtin_trap();
}

ACT(breakpoint) {
    __asm__ volatile("int3");
}

ACT(call_null) {
    ((void (*)(void))(intptr_t)zero)();
}

ACT(past_the_file) {
    char *pages = mmap(NULL, 1 << 30, PROT_READ, MAP_PRIVATE, open("/etc/passwd", O_RDONLY), 0);
    zero = pages[1 << 29];
}

ACT(broken_pipe) {
    int ends[2];
    assert(pipe(ends) == 0 && close(ends[0]) == 0);
    assert(write(ends[1], "", 1) == 1);
}

ACT(alarm) {
    alarm(1);
    stay();
}

ACT(kill_self) {
    kill(getpid(), SIGKILL);
}

ACT(read_into_constant) {
    static const char constant[8] = "fixed";
    char *volatile place = (char *)constant;
    exit(read(open("/dev/zero", O_RDONLY), place, 1) < 0 ? errno : 0);
}
