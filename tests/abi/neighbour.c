/* Calls neighbour.rs before the consumer's main runs. */

#include <stdbool.h>
#include <stdlib.h>

bool neighbour_catches_panic(void);

__attribute__((constructor)) static void call_neighbour(void) {
    if (!neighbour_catches_panic()) {
        abort();
    }
}
