/* Loads xco-mt as another language does, after the thread that uses it has started. */
#include <windows.h>

#include "test.h"

static HMODULE library;
static HANDLE started, loaded;

/* No header is included, so that the program does not name the DLL. */
static void **thread_current(void) {
    FARPROC function = GetProcAddress(library, "xco__thread_current_address");
    CHECK(function);
    return ((void **(*)(void))(void (*)(void))function)();
}

static DWORD WINAPI use_own_copy(void *other_copy) {
    CHECK_EQ(SignalObjectAndWait(started, loaded, INFINITE, FALSE), WAIT_OBJECT_0);
    CHECK(thread_current() != *(void **)other_copy);
    CHECK_EQ(*thread_current(), NULL);
    return 0;
}

TEST(thread_that_is_older_than_the_dll_has_its_own_thread_locals) {
    void **main_copy;
    started = CreateEventA(NULL, TRUE, FALSE, NULL);
    loaded = CreateEventA(NULL, TRUE, FALSE, NULL);
    HANDLE thread = CreateThread(NULL, 0, use_own_copy, &main_copy, 0, NULL);
    CHECK_EQ(WaitForSingleObject(started, INFINITE), WAIT_OBJECT_0);
    CHECK(!GetModuleHandleA("libxco-mt-1.dll"));
    library = LoadLibraryA("libxco-mt-1.dll");
    CHECK(library);
    main_copy = thread_current();
    *main_copy = &main_copy;
    SetEvent(loaded);
    CHECK_EQ(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
}
