/* Listing directories, temporary names and paths. differential.c has the rest. */
#include "support.h"

#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <mntent.h>

static const char *listing(DIR *directory) {
    static char names[64];
    char *end = names;
    *end = '\0';
    for (struct dirent *entry; (entry = readdir(directory));) {
        end = entry->d_name[0] == '.' ? end : stpcpy(end, entry->d_name);
    }
    return names;
}

SIM_TEST(new_disk_has_only_an_empty_tmp) {
    DIR *root = opendir("/"), *tmp = opendir("/tmp");
    CHECK_STR(listing(root), "tmp");
    CHECK_STR(listing(tmp), "");
    CHECK(closedir(root) == 0 && closedir(tmp) == 0);
    FAILS(access("/etc/passwd", F_OK), ENOENT);
}

static void make_three_files(void) {
    put("/tmp/a", ""), put("/tmp/b", ""), put("/tmp/c", "");
}

static const char *listing_of_tmp(void) {
    DIR *directory = opendir("/tmp");
    const char *names = listing(directory);
    OK(closedir(directory));
    return names;
}

TEST(seed_picks_the_order_of_a_listing) {
    CHECK_STR(outcomes(make_three_files, xco_sim_kill, listing_of_tmp), "abc|acb|bac|bca|cab|cba");
}

SIM_TEST(directory_stream_seeks_rewinds_and_owns_its_descriptor) {
    make_three_files();
    int fd = OK(open("/tmp", O_RDONLY));
    DIR *directory = fdopendir(fd);
    CHECK_EQ(dirfd(directory), fd);
    CHECK(readdir(directory));
    const long place = telldir(directory);
    const ino_t second = readdir(directory)->d_ino;
    listing(directory);
    seekdir(directory, place);
    CHECK_EQ(readdir(directory)->d_ino, second);

    OK(unlinkat(fd, "a", 0));
    OK(renameat(fd, "b", fd, "c"));
    rewinddir(directory);
    CHECK_STR(listing(directory), "c");
    OK(closedir(directory));
    FAILS(close(fd), EBADF);
    FAILS_NULL(fdopendir(put("/f", "")), ENOTDIR);
}

static int is_not_b(const struct dirent *entry) {
    return entry->d_name[0] != '.' && entry->d_name[0] != 'b';
}

SIM_TEST(scandir_filters_and_sorts) {
    struct dirent **entries;
    make_three_files();
    CHECK_EQ(scandir("/tmp", &entries, is_not_b, alphasort), 2);
    CHECK_STR(entries[0]->d_name, "a");
    CHECK_STR(entries[1]->d_name, "c");
    free(entries[0]), free(entries[1]), free(entries);
    FAILS(scandir("/etc", &entries, NULL, NULL), ENOENT);
}

SIM_TEST(glob_searches_the_hosts_disk) {
    glob_t found;
    make_three_files();
    CHECK_EQ(glob("/*/[ac]", 0, NULL, &found), 0);
    CHECK_EQ(found.gl_pathc, 2);
    CHECK_STR(found.gl_pathv[1], "/tmp/c");
    globfree(&found);
    CHECK_EQ(glob("/etc/*", 0, NULL, &found), GLOB_NOMATCH);
}

static char temporary[32];

static void make_temporaries(void) {
    char directory[] = "/tmp/dXXXXXX", bad[] = "/tmp/XXXXX";
    struct stat status;
    CHECK(mkdtemp(directory) == directory);
    OK(stat(directory, &status));
    CHECK_EQ(status.st_mode, S_IFDIR | 0700);
    FAILS(mkstemp(bad), EINVAL);

    OK(mkstemp(strcpy(temporary, "/tmp/XXXXXX")));
    int fd = OK(mkostemps(strcpy(temporary, "/tmp/XXXXXX.db"), 3, O_CLOEXEC));
    CHECK_STR(temporary + 11, ".db");
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    OK(stat(temporary, &status));
    CHECK_EQ(status.st_mode, S_IFREG | 0600);
}

TEST(temporary_names_come_from_the_seed) {
    char first[sizeof temporary];
    simulate(make_temporaries, 1);
    strcpy(first, temporary);
    simulate(make_temporaries, 1);
    CHECK_STR(temporary, first);
    simulate(make_temporaries, 2);
    CHECK(strcmp(temporary, first) != 0);
}

SIM_TEST(working_directory_follows_a_rename_and_may_be_removed) {
    char path[PATH_MAX];
    volatile size_t small = 4; /* so that _FORTIFY_SOURCE checks at run time */
    OK(mkdirat(OK(open("/tmp", O_PATH)), "d", 0777));
    OK(fchdir(OK(open("/tmp/d", O_RDONLY))));
    OK(rename("/tmp", "/var"));
    CHECK_STR(getcwd(path, sizeof path), "/var/d");
    FAILS_NULL(getcwd(path, small), ERANGE);
    OK(symlink("../var/./d", "/var/link"));
    CHECK_EQ(readlink("/var/link", path, small), 4);
    CHECK_STR(realpath("../link/..//../..", path), "/");
    OK(rmdir("../d"));
    FAILS_NULL(getcwd(path, sizeof path), ENOENT);
    FAILS(open("f", O_CREAT | O_RDWR, 0600), ENOENT);
}

SIM_TEST(names_and_paths_have_the_limits_of_linux) {
    static char path[PATH_MAX + 1];
    OK(mkdir(memset(path, 'n', NAME_MAX), 0777));
    FAILS(mkdir(memset(path, 'n', NAME_MAX + 1), 0777), ENAMETOOLONG);
    OK(access(memset(path, '/', PATH_MAX - 1), F_OK));
    FAILS(access(memset(path, '/', PATH_MAX), F_OK), ENAMETOOLONG);
    FAILS(access("", F_OK), ENOENT);
    FAILS(rmdir("/"), EBUSY);
}

SIM_TEST(listing_shows_each_entry_once_while_they_are_removed) {
    char name[32];
    for (int i = 0; i < 500; i++) {
        snprintf(name, sizeof name, "/tmp/%d", i);
        OK(close(put(name, "")));
    }
    DIR *directory = opendir("/tmp");
    FAILS(getdents64(dirfd(directory), name, 8), EINVAL);
    for (struct dirent *entry; (entry = readdir(directory));) {
        CHECK(entry->d_name[0] == '.' || unlinkat(dirfd(directory), entry->d_name, 0) == 0);
    }
    OK(closedir(directory));
    OK(rmdir("/tmp"));
}

static int visits;

static int skip_tmp(const char *path, const struct stat *status, int kind, struct FTW *at) {
    (void)status, (void)at;
    visits++;
    CHECK_EQ(kind == FTW_SLN, strcmp(path, "/dangling") == 0);
    return strcmp(path, "/tmp") == 0 ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
}

SIM_TEST(nftw_skips_what_it_is_told_to_and_goes_in_no_circle) {
    make_three_files();
    CHECK(symlink("/", "/circle") == 0 && symlink("nothing", "/dangling") == 0);
    CHECK_EQ(nftw("/", skip_tmp, 1, FTW_ACTIONRETVAL), 0);
    CHECK_EQ(visits, 3);
}

SIM_TEST(table_of_mounts_is_read_from_the_hosts_disk) {
    FAILS_NULL(setmntent("/proc/mounts", "r"), ENOENT);
    put("/mounts", "disk /data ext4 rw 0 0\n");
    FILE *table = setmntent("/mounts", "r");
    CHECK_STR(getmntent(table)->mnt_dir, "/data");
    endmntent(table);
}
