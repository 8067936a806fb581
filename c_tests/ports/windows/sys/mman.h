/* Stands in for the header, as far as c_tests/core/support.c uses it. */

#include <windows.h>

#define MAP_FAILED NULL
#define PROT_NONE 0
#define PROT_READ 1
#define PROT_WRITE 2
#define sysconf(name) 4096
#define mmap(address, size, protection, flags, fd, offset)                                         \
    VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)

static inline int mprotect(void *start, size_t size, int protection) {
    DWORD before;
    DWORD wanted = protection == PROT_NONE ? PAGE_NOACCESS : PAGE_READWRITE;
    return VirtualProtect(start, size, wanted, &before) ? 0 : -1;
}
