/* Boost.Asio is C++, and has an event loop on epoll. A stream of bytes cannot tell whose answer it
 * carries, so these clients close the socket after an error, as any user of Asio has to. */
#include "client.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>
#include <stdexcept>
#include <string>

namespace {

namespace asio = boost::asio;
using boost::system::error_code;

struct Handle {
    asio::io_context context;
    asio::ip::tcp::socket socket{context};
};

void *open_handle(int port) {
    auto handle = new Handle;
    error_code error;
    handle->socket.connect({asio::ip::address_v4::loopback(), static_cast<uint16_t>(port)}, error);
    return handle;
}

int conclude(Handle &handle, error_code error, const std::string &line) {
    if (error) {
        handle.socket.close(error);
        return NO_ANSWER;
    }
    return std::stoi(line);
}

int ask_by_blocking(void *opaque, int question) {
    auto &handle = *static_cast<Handle *>(opaque);
    std::string line;
    try {
        asio::write(handle.socket, asio::buffer(std::to_string(question) + "\n"));
        asio::read_until(handle.socket, asio::dynamic_buffer(line), '\n');
        return conclude(handle, {}, line);
    } catch (const boost::system::system_error &error) {
        return conclude(handle, error.code(), line);
    }
}

int ask_in_the_loop(void *opaque, int question) {
    auto &handle = *static_cast<Handle *>(opaque);
    std::string request = std::to_string(question) + "\n", line;
    error_code result;
    auto keep_result = [&](error_code error, size_t) {
        /* Asio keeps a list for each thread of the loops that it is in. */
        if (!handle.context.get_executor().running_in_this_thread()) {
            throw std::logic_error("Asio has lost track of the loop that this fiber is in");
        }
        result = error;
    };
    asio::async_write(handle.socket, asio::buffer(request), [&](error_code error, size_t) {
        if (!(result = error)) {
            asio::async_read_until(handle.socket, asio::dynamic_buffer(line), '\n', keep_result);
        }
    });
    handle.context.restart();
    handle.context.run();
    return conclude(handle, result, line);
}

void close_handle(void *handle) {
    delete static_cast<Handle *>(handle);
}

} // namespace

extern "C" const client_t asio_client = {serve_lines, open_handle, ask_by_blocking, close_handle};
extern "C" const client_t asio_loop_client = {serve_lines, open_handle, ask_in_the_loop,
                                              close_handle};
