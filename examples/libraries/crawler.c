/* Follows a site's links, four at a time, and prints each status:  crawler http://localhost/  */
#define _GNU_SOURCE /* asprintf, fmemopen */
#include <curl/curl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

static xco_fiber_scope_t *scope;
static char *site;
static void *seen; /* the tree of all URLs so far */

static int visit(void *url) {
    char page[64 * 1024] = "";
    FILE *body = fmemopen(page, sizeof page - 1, "w");
    CURL *easy = curl_easy_init();
    CURLM *multi = curl_multi_init();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, body);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, 10L);
    curl_multi_add_handle(multi, easy);
    long status = 0, ms;
    for (int running, last; curl_multi_perform(multi, &running) == CURLM_OK && running;) {
        fd_set in = {0}, out = {0}, other = {0};
        struct pollfd fds[FD_SETSIZE]; /* what libcurl waits for, in the form that poll takes */
        curl_multi_fdset(multi, &in, &out, &other, &last);
        curl_multi_timeout(multi, &ms);
        for (int fd = 0; fd <= last; fd++) {
            fds[fd].events = (FD_ISSET(fd, &in) ? POLLIN : 0) | (FD_ISSET(fd, &out) ? POLLOUT : 0);
            fds[fd].fd = fds[fd].events ? fd : -1;
        }
        xco_io_poll(fds, last + 1, xco_fiber_deadline(ms * UINT64_C(1000000)));
    }
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    printf("%ld %s\n", status, (char *)url);
    curl_easy_cleanup(easy);
    curl_multi_cleanup(multi);
    fclose(body);
    for (char *at = page, *link; (at = strstr(at, "href=\"/")); at += 7) {
        int length = asprintf(&link, "%s%.*s", site, (int)strcspn(at + 7, "\"#"), at + 7);
        if (length > 0 && *(char **)tsearch(link, &seen, (comparison_fn_t)strcmp) != link) {
            free(link);
        } else if (length < 0 || xco_fiber_scope_spawn(scope, visit, link, NULL) < 0) {
            return -1;
        }
    }
    return 0;
}

static int crawl(void *root) {
    xco_fiber_scope_options_t options = {.size = sizeof options, .limit = 4};
    tsearch(site = root, &seen, (comparison_fn_t)strcmp);
    int error = xco_fiber_scope_open(&scope, &options);
    error = error ? error : xco_fiber_scope_spawn(scope, visit, root, NULL);
    return scope && xco_fiber_scope_close(scope) < 0 ? -1 : error;
}

int main(int argc, char **argv) {
    return argc != 2 || xco_sched_main(crawl, argv[1], 1, NULL) < 0;
}
