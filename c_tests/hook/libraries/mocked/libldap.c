/* libldap lets threads share a handle, and holds its mutexes while it polls. */
#include "hook/fixtures.h"

#include "client.h"

#include <ldap.h>

/* Answers a request to delete `cn=NUMBER` with a success whose matched name is the same. Each item
 * is a tag, a length and its bytes, and here every length and message number fits in one byte. */
static void serve(int fd) {
    unsigned char request[2 + 256];
    while (receive_bytes(fd, request, 2) && receive_bytes(fd, request + 2, request[1])) {
        if (request[5] == LDAP_REQ_DELETE) {
            int length = request[6];
            request[7 + length] = '\0';
            hold_answer(atoi((char *)request + 7 + strlen("cn=")));
            unsigned char reply[64] = {
                LBER_SEQUENCE, 12 + length, LBER_INTEGER, 1, request[4], LDAP_RES_DELETE,
                7 + length, LBER_ENUMERATED, 1, LDAP_SUCCESS, LBER_OCTETSTRING, length,
            };
            memcpy(reply + 12, request + 7, length);
            reply[12 + length] = LBER_OCTETSTRING;
            send_bytes(fd, reply, 14 + length);
        }
    }
}

static void *open_handle(int port) {
    char address[32];
    snprintf(address, sizeof address, "ldap://127.0.0.1:%d", port);
    LDAP *ldap;
    CHECK_EQ(ldap_initialize(&ldap, address), LDAP_SUCCESS);
    ldap_connect(ldap);
    return ldap;
}

static int ask(void *ldap, int question) {
    char name[32], *matched;
    snprintf(name, sizeof name, "cn=%d", question);
    int number, code;
    LDAPMessage *reply;
    if (ldap_delete_ext(ldap, name, NULL, NULL, &number) != LDAP_SUCCESS ||
        ldap_result(ldap, number, LDAP_MSG_ALL, NULL, &reply) < 0) {
        return NO_ANSWER;
    }
    CHECK_EQ(ldap_parse_result(ldap, reply, &code, &matched, NULL, NULL, NULL, true), LDAP_SUCCESS);
    int answer = atoi(matched + strlen("cn="));
    ldap_memfree(matched);
    return answer;
}

static void close_handle(void *ldap) {
    ldap_unbind_ext(ldap, NULL, NULL);
}

const client_t libldap_client = {serve, open_handle, ask, close_handle};
