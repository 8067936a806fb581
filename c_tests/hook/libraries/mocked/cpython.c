/* An embedded CPython has one lock for the interpreter, and finds each thread's state by a key. */
#include <Python.h>

/* Python.h has to come first, and has selected the system interfaces already. */
#undef _GNU_SOURCE
#include "hook/fixtures.h"

#include "client.h"

static const char script[] = "import http.client, threading\n"
                             "local = threading.local()\n"
                             "def connect(port):\n"
                             "    return http.client.HTTPConnection('127.0.0.1', port)\n"
                             "def ask(connection, question):\n"
                             "    local.question = question\n"
                             "    try:\n"
                             "        connection.request('GET', f'/{question}')\n"
                             "        return int(connection.getresponse().read())\n"
                             "    except (OSError, http.client.HTTPException):\n"
                             "        return -1\n"
                             "    finally:\n"
                             "        assert local.question == question\n";

static PyObject *module;

static PyObject *checked(PyObject *result) {
    if (result == NULL) {
        PyErr_Print();
        FAIL("Python raised an exception");
    }
    return result;
}

static void start_python(void) {
    Py_InitializeEx(0);
    CHECK_EQ(PyRun_SimpleString(script), 0);
    module = checked(PyImport_AddModule("__main__"));
    PyEval_SaveThread();
}

static void *open_handle(int port) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK_EQ(pthread_once(&once, start_python), 0);
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *connection = checked(PyObject_CallMethod(module, "connect", "i", port));
    PyGILState_Release(state);
    return connection;
}

static int ask(void *connection, int question) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = checked(PyObject_CallMethod(module, "ask", "Oi", connection, question));
    int answer = (int)PyLong_AsLong(result);
    Py_DECREF(result);
    PyGILState_Release(state);
    return answer;
}

static void close_handle(void *connection) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(checked(PyObject_CallMethod(connection, "close", NULL)));
    Py_DECREF(connection);
    PyGILState_Release(state);
}

const client_t cpython_client = {serve_http, open_handle, ask, close_handle};
