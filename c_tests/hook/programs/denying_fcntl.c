/* fcntl as on a file system that says EACCES for a lock that is taken, as POSIX allows. It is a
 * shared library that stands between the hooks and libc. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

int denied_locks;

int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    int result = ((__typeof__(fcntl) *)dlsym(RTLD_NEXT, "fcntl"))(fd, command, argument);
    if (result == -1 && errno == EAGAIN && (command == F_SETLK || command == F_OFD_SETLK)) {
        denied_locks++;
        errno = EACCES;
    }
    return result;
}
