/*
 * The part of test.c that starts processes, on Windows. A child is this program again. The variable
 * TEST_CHILD tells it which function to call, as an offset in the program, and where the verdict is.
 */

#include <fcntl.h>
#include <io.h>
#include <signal.h>
#include <windows.h>

extern IMAGE_DOS_HEADER __ImageBase;

/* By itself abort exits with 3, which could not be told from exit(3). */
#define ABORTED STATUS_FATAL_APP_EXIT

typedef enum { AS_CASE, AS_FUNCTION } role_t;

static HANDLE verdict_mapping;

static void exit_as_aborted(int number) {
    (void)number;
    fflush(NULL);
    TerminateProcess(GetCurrentProcess(), ABORTED);
}

static void map_verdict(void) {
    verdict = MapViewOfFile(verdict_mapping, FILE_MAP_WRITE, 0, 0, sizeof *verdict);
    CHECK(verdict);
}

static _Noreturn void run_as_child(const char *order) {
    int role;
    uintmax_t offset, mapping;
    CHECK_EQ(sscanf(order, "%d %ju %ju", &role, &offset, &mapping), 3);
    verdict_mapping = (HANDLE)(uintptr_t)mapping;
    map_verdict();
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    signal(SIGABRT, exit_as_aborted);
    void (*function)(void) = (void (*)(void))((uintptr_t)&__ImageBase + offset);
    if (role == AS_CASE) {
        run_and_exit(function);
    }
    function();
    exit(0);
}

static void start_harness(void) {
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    const char *order = getenv("TEST_CHILD");
    if (order) {
        run_as_child(order);
    }
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    verdict_mapping = CreateFileMappingA(INVALID_HANDLE_VALUE, &inherited, PAGE_READWRITE, 0,
                                         sizeof *verdict, NULL);
    CHECK(verdict_mapping);
    map_verdict();
}

/* The child runs in `job`, unless that is NULL, and writes its stderr to `errors`. */
static HANDLE start_child(role_t role, void (*function)(void), HANDLE job, HANDLE errors) {
    char order[64];
    snprintf(order, sizeof order, "%d %ju %ju", role,
             (uintmax_t)((uintptr_t)function - (uintptr_t)&__ImageBase),
             (uintmax_t)(uintptr_t)verdict_mapping);
    CHECK(SetEnvironmentVariableA("TEST_CHILD", order));
    wchar_t program[4096];
    CHECK(GetModuleFileNameW(NULL, program, COUNT_OF(program)) < COUNT_OF(program));
    STARTUPINFOW start = {
        .cb = sizeof start,
        .dwFlags = STARTF_USESTDHANDLES,
        .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
        .hStdError = errors,
    };
    PROCESS_INFORMATION child;
    fflush(NULL);
    if (!CreateProcessW(program, NULL, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &start,
                        &child)) {
        FAIL("cannot start a process: error %lu", GetLastError());
    }
    CHECK(!job || AssignProcessToJobObject(job, child.hProcess));
    ResumeThread(child.hThread);
    CloseHandle(child.hThread);
    return child.hProcess;
}

static DWORD wait_for(HANDLE child) {
    DWORD code;
    CHECK_EQ(WaitForSingleObject(child, INFINITE), WAIT_OBJECT_0);
    CHECK(GetExitCodeProcess(child, &code));
    CloseHandle(child);
    return code;
}

test_child_t test_run_child(void (*function)(void)) {
    HANDLE reader, writer;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    CHECK(CreatePipe(&reader, &writer, &inherited, 0));
    HANDLE child = start_child(AS_FUNCTION, function, NULL, writer);
    CloseHandle(writer);

    test_child_t result = {0};
    size_t kept = 0;
    char byte;
    for (DWORD count; ReadFile(reader, &byte, 1, &count, NULL);) {
        if (count > 0 && kept < sizeof result.errors - 1) {
            result.errors[kept++] = byte;
        }
    }
    CloseHandle(reader);
    DWORD code = wait_for(child);
    result.signal = code == ABORTED ? SIGABRT : 0;
    result.exit_code = code == ABORTED ? -1 : (int)code;
    return result;
}

/* The case gets a job, so that the time limit also ends whatever it started. */
static ending_t run_in_process(void (*body)(void)) {
    HANDLE job = CreateJobObjectA(NULL, NULL);
    CHECK(job);
    HANDLE child = start_child(AS_CASE, body, job, GetStdHandle(STD_ERROR_HANDLE));
    bool timed_out = WaitForSingleObject(child, time_limit() * 1000) == WAIT_TIMEOUT;
    TerminateJobObject(job, 1);
    CloseHandle(job);
    DWORD code = wait_for(child);

    /* The top two bits of an exception's code give its severity. */
    static char crash[32];
    snprintf(crash, sizeof crash, code == ABORTED ? "aborted" : "exception %#lx", code);
    return (ending_t){timed_out, code >> 30 ? crash : NULL, (int)code};
}
