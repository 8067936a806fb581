/* Stands in for the macOS SDK. */
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
