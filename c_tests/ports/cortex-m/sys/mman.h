/* Stands in for the header. With no MMU, pages are handed out but not protected. */

#include <stddef.h>

void *allocate_pages(size_t size);

#define MAP_FAILED NULL
#define mmap(address, size, protection, flags, fd, offset) allocate_pages(size)
#define mprotect(start, size, protection) ((void)(start), (void)(size), 0)
