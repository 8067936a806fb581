/* The files that a program sees. */
#include "support.h"

static void pass(const char *host, const char *const *command) {
    OK(xco_sim_program(host, command, NULL));
    CHECK_EQ(status_of(host), 0);
}

SIM_TEST(the_systems_files_show_through_and_cannot_be_changed) {
    pass("reader", ACT("find", "/etc/passwd", "root:"));
    pass("itself", ACT("find", "/proc/self/exe", "ELF"));
    pass("writer", ACT("vandalise"));
}

static char *real_path;

PROGRAM(look_for_real_file) {
    CHECK_EQ(status_of_command(ACT("open", real_path)), W_EXITCODE(ENOENT, 0));
}

TEST(other_real_files_do_not_show) {
    write_file("hidden", "", 0644);
    real_path = realpath("hidden", NULL);
    pass_seeds(look_for_real_file, (xco_sim_options_t){0}, 1);
}

PROGRAM(cover_a_file) {
    OK(xco_sim_program("covered", ACT("find", "/etc/passwd", "nobody else"), NULL));
    OK(xco_sim_copy_in("covered", "passwd", "/etc/passwd"));
    CHECK_EQ(status_of("covered"), 0);
    OK(xco_sim_program("beside", ACT("find", "/etc/group", "root:"), NULL));
    OK(xco_sim_copy_in("beside", "passwd", "/etc/passwd"));
    CHECK_EQ(status_of("beside"), 0);
    pass("other", ACT("find", "/etc/passwd", "root:"));
}

TEST(a_file_on_the_disk_covers_the_real_one_and_no_other) {
    write_file("passwd", "nobody else\n", 0644);
    pass_seeds(cover_a_file, (xco_sim_options_t){0}, 3);
}

PROGRAM(list_a_covered_directory) {
    const char *script = "set -- /etc/passw[d] /etc/adde[d] /etc/grou[p]; "
                         "[ \"$*\" = '/etc/passwd /etc/added /etc/group' ] && ! true >>/etc/group";
    OK(xco_sim_program("p", LIST("sh", "-c", script), NULL));
    OK(xco_sim_copy_in("p", "passwd", "/etc/added") | xco_sim_copy_in("p", "passwd", "/etc/passwd"));
    CHECK_EQ(status_of("p"), 0);
}

TEST(a_directory_on_the_disk_lists_the_real_files_too) {
    write_file("passwd", "nobody else\n", 0644);
    pass_seeds(list_a_covered_directory, (xco_sim_options_t){0}, 2);
}

SIM_TEST(dots_lead_into_the_real_directories_and_out_again) {
    pass("in", ACT("find", "/tmp/../etc/passwd", "root:"));
    pass("out", ACT("find", "/usr/../proc/self/comm", "actor\n"));
    CHECK_EQ(status_of_command(ACT("open", "/usr/../var")), W_EXITCODE(ENOENT, 0));
}

PROGRAM(look_beside_the_script) {
    pass("p", LIST(real_path));
}

TEST(the_directory_of_a_program_lists_nothing_else) {
    write_file("lonely", "#!/bin/sh\nset -- \"${0%/*}\"/*; [ \"$*\" = \"$0\" ]\n", 0755);
    real_path = realpath("lonely", NULL);
    pass_seeds(look_beside_the_script, (xco_sim_options_t){0}, 1);
}

SIM_TEST(etc_hosts_has_the_simulated_names) {
    boot("elsewhere", idle);
    char line[64];
    snprintf(line, sizeof line, "%s elsewhere\n", inet_ntoa(address_of("elsewhere", 0).sin_addr));
    pass("p", ACT("find", "/etc/hosts", line));
}

SIM_TEST(proc_and_sys_describe_the_simulated_machine) {
    pass("named", ACT("find", "/proc/sys/kernel/hostname", "named\n"));
    pass("status", ACT("find", "/proc/self/status", "Name:\tactor\n"));
    pass("cores", ACT("find", "/sys/devices/system/cpu/online", "0\n"));
}

PROGRAM(run_through_link) {
    pass("p", LIST("./alias", "find", "/proc/self/comm", "alias\n"));
}

TEST(a_program_is_named_after_the_link_that_started_it) {
    unlink("alias");
    OK(symlink("actor", "alias"));
    pass_seeds(run_through_link, (xco_sim_options_t){0}, 1);
}
