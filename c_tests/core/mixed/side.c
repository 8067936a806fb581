#include "side.h"

#define ADDRESS(name) name,

#ifdef TEST_ORIGINAL_HEADER
const side_t original_side = {SIDE_CALLS(ADDRESS)};
#else
const side_t our_side = {SIDE_CALLS(ADDRESS)};
#endif
