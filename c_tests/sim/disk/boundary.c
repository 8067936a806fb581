/* The boundary to the real disk: copying in, and what is refused. */
#include "support.h"

#include <sys/mman.h>
#include <sys/xattr.h>

static void copy_and_cut_the_power(void) {
    OK(xco_sim_copy_in("h", "certs", "/etc/ssl/certs"));
    OK(xco_sim_copy_in("h", "certs/a.pem", "/key"));
    OK(xco_sim_copy_in("h", "certs/more/b.pem", "/key"));
}

static const char *copies(void) {
    static char text[32];
    char *end = stpcpy(text, text_of("/etc/ssl/certs/a.pem"));
    end = stpcpy(end, text_of("/etc/ssl/certs/more/b.pem"));
    end = stpcpy(end, text_of("/etc/ssl/certs/link"));
    strcpy(end, text_of("/key"));
    return text;
}

TEST(copy_in_brings_real_files_and_directories_and_syncs_them) {
    enter_real_scratch();
    CHECK(mkdir("certs", 0777) == 0 && mkdir("certs/more", 0777) == 0);
    put("certs/a.pem", "AAA"), put("certs/more/b.pem", "B");
    OK(symlink("a.pem", "certs/link"));
    OK(symlink("nowhere", "certs/dangling"));
    CHECK_STR(outcomes(copy_and_cut_the_power, xco_sim_crash, copies), "AAABAAAB");
}

static void copy_wrongly(void) {
    CHECK_EQ(xco_sim_copy_in("nobody", "f", "/f"), -ENOENT);
    CHECK_EQ(xco_sim_copy_in("test", "missing", "/d/f"), -ENOENT);
    FAILS(access("/d", F_OK), ENOENT);
    CHECK_EQ(xco_sim_copy_in("test", NULL, "/f"), -EINVAL);
    CHECK_EQ(xco_sim_copy_in("test", "f", "/tmp"), -EISDIR);
    CHECK_EQ(xco_sim_copy_in("test", "/dev/zero", "/f"), -EINVAL);
    CHECK_EQ(xco_sim_copy_in("test", "loop", "/loop"), -ELOOP);
    OK(xco_sim_set_disk_size("test", 0));
    CHECK_EQ(xco_sim_copy_in("test", "f", "/f"), -ENOSPC);
}

TEST(copy_in_reports_what_it_cannot_copy) {
    enter_real_scratch();
    put("f", "x");
    CHECK(mkdir("loop", 0777) == 0 && symlink(".", "loop/again") == 0);
    simulate(copy_wrongly, 0);
}

static int real_fd;
static char real_path[128];

static void reach_for_the_real_file(void) {
    struct stat status;
    FAILS(open(real_path, O_RDONLY), ENOENT);
    FAILS(unlink(real_path), ENOENT);
    FAILS(ftruncate(real_fd, 0), EBADF);
    FAILS(pwrite(real_fd, "x", 1, 0), EBADF);
    FAILS(fstat(real_fd, &status), EBADF);
    FAILS_NULL(fdopen(real_fd, "w"), EBADF);
    put("f", "simulated");
}

TEST(real_files_and_descriptors_are_out_of_reach) {
    enter_real_scratch();
    real_fd = put("f", "real");
    CHECK(getcwd(real_path, sizeof real_path - 2));
    strcat(real_path, "/f");
    simulate(reach_for_the_real_file, 0);
    CHECK_STR(text_of("f"), "real");
}

static void call_what_is_refused(void) {
    for (int i = 0; i < 2; i++) {
        FAILS(shm_open("/xco-test", O_RDONLY, 0), ENOSYS);
        FAILS(getxattr("/f", "user.name", NULL, 0), ENOSYS);
        FAILS_NULL(freopen("/f", "r", stdin), ENOSYS);
    }
}

static void simulate_refusals(void) {
    simulate(call_what_is_refused, 0);
}

TEST(call_that_is_not_simulated_fails_and_names_itself_once) {
    const test_child_t child = test_run_child(simulate_refusals);
    const char *const names[] = {"shm_open", "getxattr", "freopen"};
    CHECK_EQ(child.exit_code, 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CHECK_CONTAINS(child.errors, names[i]);
        CHECK(!strstr(strstr(child.errors, names[i]) + 1, names[i]));
    }
}

static void print_to_dev_stderr(void) {
    FILE *log = fopen("/dev/stderr", "a");
    fputs("for the terminal", log);
    CHECK_EQ(fclose(log), 0);
}

static void simulate_printing(void) {
    simulate(print_to_dev_stderr, 0);
}

TEST(dev_stderr_is_the_real_one) {
    const test_child_t child = test_run_child(simulate_printing);
    CHECK_CONTAINS(child.errors, "for the terminal");
}
