#include "hook/fixtures.h"

#include "client.h"

bool receive_bytes(int fd, void *bytes, size_t count) {
    return count == 0 || recv(fd, bytes, count, MSG_WAITALL) == (ssize_t)count;
}

bool receive_line(int fd, char *line, size_t room) {
    size_t length = 0;
    do {
        CHECK(length + 1 < room);
        if (!receive_bytes(fd, &line[length], 1)) {
            return false;
        }
    } while (line[length++] != '\n');
    line[length] = '\0';
    return true;
}

bool send_bytes(int fd, const void *bytes, size_t count) {
    return send(fd, bytes, count, MSG_NOSIGNAL) == (ssize_t)count;
}

void serve_lines(int fd) {
    for (char line[32]; receive_line(fd, line, sizeof line);) {
        hold_answer(atoi(line));
        send_bytes(fd, line, strlen(line));
    }
}

void serve_http(int fd) {
    int question = 0;
    for (char line[256]; receive_line(fd, line, sizeof line);) {
        if (sscanf(line, "GET /%d", &question) != 1 && strcmp(line, "\r\n") == 0) {
            hold_answer(question);
            const char *head = "HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n";
            send_bytes(fd, line, snprintf(line, sizeof line, "%s%08d", head, question));
        }
    }
}
