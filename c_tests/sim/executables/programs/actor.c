/* An ordinary program, which does what its first argument names. It knows nothing of xco. */
#include "actor.h"

static struct {
    const char *name;
    void (*run)(void);
} acts[64], *end_of_acts = acts;

/* Those after the name of the act. */
static char **words;
static volatile sig_atomic_t caught;
volatile int zero;

void offer(const char *name, void (*run)(void)) {
    assert(end_of_acts < acts + sizeof acts / sizeof acts[0]);
    end_of_acts->name = name;
    end_of_acts++->run = run;
}

void catch(int number) {
    caught = number;
}

void in_thread(void *(*body)(void *)) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, body, NULL) == 0);
}

void stay(void) {
    for (;;) {
        pause();
    }
}

ACT(stay) {
    stay();
}

ACT(exit) {
    exit(atoi(words[0]));
}

/* The first word lists the other words, the environment and the working directory. */
ACT(expect) {
    char found[1024] = "";
    for (char **word = words + 1; *word; word++) {
        strcat(strcat(found, *word), ",");
    }
    for (char **variable = environ; *variable; variable++) {
        strcat(strcat(found, *variable), ",");
    }
    puts(strcat(found, get_current_dir_name()));
    assert(strcmp(found, words[0]) == 0);
}

ACT(expect_time) {
    assert(labs(time(NULL) - atol(words[0])) <= 1);
}

/* Counts the clients of port 7 in a global, the heap, a thread-local and a file, and tells each. */
ACT(count) {
    static int global;
    static _Thread_local int local;
    int *heap = sbrk(sizeof *heap), listener = socket(AF_INET, SOCK_STREAM, 0);
    int file = open("count", O_WRONLY | O_CREAT | O_APPEND | O_SYNC, 0600);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7)};
    assert(fsync(open(".", O_RDONLY)) == 0);
    assert(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    assert(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 8) == 0);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        assert(write(file, "+", 1) == 1);
        dprintf(client, "%d %d %d %ld", ++global, ++*heap, ++local, lseek(file, 0, SEEK_END));
    }
}

/* A static executable would load a resolver at run time, and the linker warns of that. */
ACT(call) {
#ifndef NO_RESOLVER
    struct addrinfo *found, wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    assert(getaddrinfo(words[0], "7", &wanted, &found) == 0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char reply[5] = "";
    assert(connect(fd, found->ai_addr, found->ai_addrlen) == 0 && write(fd, "ping", 4) == 4);
    assert(recv(fd, reply, 4, MSG_WAITALL) == 4 && strcmp(reply, "ping") == 0);
#else
    abort();
#endif
}

static void *churn(void *arg) {
    for (;; usleep(10)) {
        char *volatile block = malloc(256 << 10);
        block[0] = 1;
        close(open("/etc/passwd", O_RDONLY));
        free(block);
    }
    return arg;
}

ACT(churn) {
    in_thread(churn);
    churn(NULL);
}

ACT(spin) {
    while (!zero) {
    }
}

ACT(compute) {
    static _Thread_local volatile char locals[4096];
    for (int round = 0; round < 2000; round++) {
        for (size_t i = 0; i < sizeof locals; i++) {
            assert(locals[i] == 0);
        }
    }
}

ACT(print) {
    puts("to the output");
    fputs("to the errors\nin two", stderr);
    fputs(" parts\nwithout an end", stderr);
    _exit(1);
}

static void *print_addresses(void *arg) {
    static _Thread_local int local;
    void *mapped = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("addresses %p %p %p %p %p %p %p\n", (void *)&arg, (void *)&local, (void *)&words,
           (void *)stdout, malloc(1), sbrk(0), mapped);
    return arg;
}

/* Prints what differs between two runs on Linux. */
ACT(reveal) {
    uint64_t *at_start = (uint64_t *)getauxval(AT_RANDOM), drawn;
    unsigned core;
    assert(getrandom(&drawn, sizeof drawn, 0) == sizeof drawn);
    printf("AT_RANDOM %lx %lx\ngetrandom %lx\n", at_start[0], at_start[1], drawn);
    printf("rdtsc %llu %llu\n", __rdtsc(), __rdtscp(&core));
    printf("process %d on core %u at %ld\n", getpid(), core, time(NULL));
    in_thread(print_addresses);
    print_addresses(NULL);
    pthread_exit(NULL);
}

static void *outlive(void *arg) {
    sleep(1);
    signal(SIGUSR1, catch);
    kill(getpid(), SIGUSR1);
    exit(caught);
    return arg;
}

ACT(leave_a_thread) {
    in_thread(outlive);
    pthread_exit(NULL);
}

ACT(run_the_stack) {
    unsigned char only_a_return[] = {0xC3};
    ((void (*)(void))only_a_return)();
}

ACT(leave) {
    assert(fork() == -1 && errno == ENOSYS);
    assert(vfork() == -1 && errno == ENOSYS);
    assert(execl("/bin/false", "false", (char *)NULL) == -1 && errno == ENOSYS);
    assert(syscall(9999) == -1 && errno == ENOSYS);
}

ACT(open) {
    exit(open(words[0], O_RDONLY) < 0 ? errno : 0);
}

ACT(find) {
    static char text[1 << 16];
    assert(read(open(words[0], O_RDONLY), text, sizeof text - 1) > 0);
    assert(strstr(text, words[1]));
}

/* The file is the program's own, so a fault in the simulator would do no harm. */
ACT(vandalise) {
    char *own = realpath("/proc/self/exe", NULL);
    assert(own && access(own, R_OK) == 0);
    assert(access(own, W_OK) == -1 && errno == EROFS);
    assert(open(own, O_WRONLY) == -1 && errno == EROFS);
    assert(truncate(own, 0) == -1 && errno == EROFS);
    assert(chmod(own, 0) == -1 && errno == EROFS);
    assert(unlink(own) == -1 && errno == EROFS);
    int fd = open(own, O_RDONLY);
    assert(write(fd, "", 1) == -1 && errno == EBADF);
    assert(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED && errno == EACCES);
}

ACT(handle) {
    signal(SIGTERM, catch);
    pause();
    exit(caught);
}

ACT(read_signal) {
    sigset_t all;
    struct signalfd_siginfo signal;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    assert(read(signalfd(-1, &all, 0), &signal, sizeof signal) == sizeof signal);
    exit((int)signal.ssi_signo);
}

ACT(count_until_signal) {
    int count = 0;
    for (signal(SIGTERM, catch); !caught; count++) {
        getppid();
    }
    exit(count);
}

int main(int argc, char **argv) {
    assert(argc > 1);
    words = argv + 2;
    for (int i = 0; acts + i < end_of_acts; i++) {
        if (strcmp(argv[1], acts[i].name) == 0) {
            acts[i].run();
            return 0;
        }
    }
    return 127;
}
