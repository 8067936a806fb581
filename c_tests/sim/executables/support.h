/* What the tests of programs as hosts share. They run in the folder that has the programs. */
#ifndef EXECUTABLES_SUPPORT_H
#define EXECUTABLES_SUPPORT_H

#include "sim/support.h"

#include <sys/wait.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
/* The command for one of the acts of programs/actor.c. */
#define ACT(...) LIST("./actor", __VA_ARGS__)

/* Adds a host with XCO_SIM_MAY_FAIL. */
void start_fallible(const char *host, const char *const *command);
/* Waits for the host's end. */
int status_of(const char *host);
/* Runs a command to its end, on a new host that may fail. */
int status_of_command(const char *const *command);
/* Connects as soon as the host listens. */
int dial_patiently(const char *host, int port);
/* What a host that acts `count` answers. */
const char *ask_counter(const char *host);

/* What is written to stderr between these two calls, valid until the next. */
void capture_errors(void);
const char *captured_errors(void);
/* The report of a run in which the host "p" runs the command, and fails. */
const char *report_of(const char *const *command);

int occurrences(const char *text, const char *part);
/* Writes a real file. */
void write_file(const char *path, const char *text, mode_t mode);

#endif
