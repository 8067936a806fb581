/* Succeeds if this machine allows the back end that XCO_IO_BACKEND names; otherwise says why. */
#include <stdio.h>
#include <string.h>
#include <xco_sched.h>

int main(void) {
    xco_sched_t *sched;
    int result = xco_sched_new(&sched, NULL);
    if (result < 0) {
        puts(strerror(-result));
        return 1;
    }
    xco_sched_free(sched);
    return 0;
}
