/* Address text as people type it, or read it from a file. Only xco_io_resolve sees these. */
#include "support.h"

#include "resolver.h"

typedef struct {
    const char *text, *meaning;
} spelling_t;

static void check_meaning(const char *text, int flags, const char *meaning) {
    xco_io_address_t address;
    int result = xco_io_resolve(text, flags, &address, 1, patiently());
    if (result != 1 || strcmp(text_of(&address), meaning) != 0) {
        FAIL("\"%s\" gives %s", text, result < 0 ? strerror(-result) : text_of(&address));
    }
}

static void check_without_look_up(const spelling_t *spellings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        check_meaning(spellings[i].text, 0, spellings[i].meaning);
    }
    CHECK_EQ(resolver_calls, 0);
}

static void check_refused_at_once(const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        xco_io_address_t address;
        int result = xco_io_resolve(texts[i], 0, &address, 1, patiently());
        if (result != -EINVAL || resolver_calls != 0) {
            FAIL("\"%s\" gives %d after %d look-ups", texts[i], result, resolver_calls);
        }
    }
}

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

FIBER_TEST(blank_space_around_an_address_is_ignored) {
    static const spelling_t spellings[] = {
        {"127.0.0.1:81\n", "127.0.0.1:81"},
        {"\t [::1]:82 \r\n\r\n", "[::1]:82"},
        {" :83 ", "127.0.0.1:83"},
        {BYTE_ORDER_MARK "127.0.0.1:84" NO_BREAK_SPACE ZERO_WIDTH_SPACE, "127.0.0.1:84"},
    };
    check_without_look_up(spellings, COUNT_OF(spellings));
    check_meaning("  two.test:85\n", 0, "[::1]:85");
}

FIBER_TEST(unix_prefix_has_any_case_and_its_path_is_taken_as_it_is) {
    static const spelling_t spellings[] = {
        {"UNIX:/run/A", "unix:/run/A"},
        {" \tUnix:/run/a", "unix:/run/a"},
        {"unix: a b \n", "unix: a b \n"},
        {" unix:/not-utf8-\xff", "unix:/not-utf8-\xff"},
    };
    check_without_look_up(spellings, COUNT_OF(spellings));
}

FIBER_TEST(star_is_the_empty_host) {
    check_without_look_up(&(spelling_t){"*:86", "127.0.0.1:86"}, 1);
}

FIBER_TEST(old_spellings_of_ipv4_that_have_one_meaning_work) {
    static const spelling_t spellings[] = {
        {"127.000.000.007:1", "127.0.0.7:1"}, {"127.1:2", "127.0.0.1:2"},
        {"127.1.515:3", "127.1.2.3:3"},       {"2130706434:4", "127.0.0.2:4"},
        {"0x7f.0.0.0X10:5", "127.0.0.16:5"},  {"0:6", "0.0.0.0:6"},
        {"127.0.0.1:0080", "127.0.0.1:80"},
    };
    check_without_look_up(spellings, COUNT_OF(spellings));
}

FIBER_TEST(number_that_could_be_octal_or_decimal_is_einval) {
    static const char *const texts[] = {
        "127.0.0.010:80", "0177.0.0.1:80",   "127.0.0.08:80",          "127.012:80",
        "017700000001:80", "0x7f.0.0.011:80", "[::ffff:127.0.0.010]:80", "127.0.0.010:http",
    };
    check_refused_at_once(texts, COUNT_OF(texts));
}

FIBER_TEST(number_out_of_range_is_einval) {
    static const char *const texts[] = {
        "127.0.0.256:80", "256.1:80", "127.0.0.1.1:80", "4294967296:80", "127.0.65536:80",
    };
    check_refused_at_once(texts, COUNT_OF(texts));
}

FIBER_TEST(text_that_cannot_be_a_name_is_einval_with_no_look_up) {
    static const char *const texts[] = {
        "http://localhost:80", "http://localhost", "//localhost:80",  "localhost:80/",
        "me@localhost:80",     "local host:80",    "localhost :80",   "local\thost:80",
        "\"localhost:80\"",    "a,b:80",           "*.test:80",       "localhost:ht tp",
        "localhost:80\n81",    "[no%lo]:80",       "[::1%]:80",       " \n",
        "localhost:+80",       "localhost:8,080",  "local" NO_BREAK_SPACE "host:80",
    };
    check_refused_at_once(texts, COUNT_OF(texts));
}

FIBER_TEST(service_name_stands_for_its_port) {
    check_meaning("two.test:http", 0, "[::1]:80");
    check_meaning("127.0.0.3:http", 0, "127.0.0.3:80");
    check_meaning("[::1]:HTTP", 0, "[::1]:80");
    check_meaning(":http", 0, "127.0.0.1:80");
    check_meaning("127.0.0.1:tftp", XCO_IO_DATAGRAM, "127.0.0.1:69");
    CHECK_EQ(unfreed_answers, 0);
}

FIBER_TEST(unknown_service_is_einval_and_an_unknown_host_still_enoent) {
    xco_io_address_t address;
    CHECK_EQ(xco_io_resolve("two.test:nonesuch", 0, &address, 1, patiently()), -EINVAL);
    CHECK_EQ(xco_io_resolve("127.0.0.1:tftp", 0, &address, 1, patiently()), -EINVAL);
    CHECK_EQ(xco_io_resolve("unknown.test:http", 0, &address, 1, patiently()), -ENOENT);
}

static const char *first_four(const char *text, int flags) {
    xco_io_address_t found[4];
    CHECK_EQ(xco_io_resolve(text, flags, found, 4, patiently()), 4);
    clear_notes();
    for (int i = 0; i < 4; i++) {
        note("%s", text_of(&found[i]));
    }
    return notes();
}

FIBER_TEST(families_alternate_however_many_of_one_come_first) {
    CHECK_STR(first_four("many.test:1", 0),
              "[::ffff:127.0.0.1]:1 127.0.0.11:1 [::ffff:127.0.0.2]:1 127.0.0.12:1");
    xco_io_address_t found[16];
    CHECK_EQ(xco_io_resolve("many.test:1", 0, found, 16, patiently()), 12);
    CHECK_STR(text_of(&found[11]), "[::ffff:127.0.0.10]:1");
}

FIBER_TEST(datagram_addresses_start_with_ipv4) {
    CHECK_STR(first_four("many.test:1", XCO_IO_DATAGRAM),
              "127.0.0.11:1 127.0.0.12:1 [::ffff:127.0.0.1]:1 [::ffff:127.0.0.2]:1");
}
