/* A shared library that is linked with libxco-sched.so. */
#include "xco_sched.h"

int dependency_sleep(void) {
    return xco_fiber_sleep(1000);
}
