/* C++ sees the atomic fields as plain ones with the same layout, and must leave them alone. */
#ifdef __cplusplus
#define XCO__ALIGNAS(bytes) alignas(bytes)
#define XCO__ATOMIC(type) type
#define XCO__THREAD_LOCAL __thread
#else
#define XCO__ALIGNAS(bytes) _Alignas(bytes)
#define XCO__ATOMIC(type) _Atomic(type)
#define XCO__THREAD_LOCAL _Thread_local
#endif
