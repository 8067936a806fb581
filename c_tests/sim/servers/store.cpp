// A server with Redis's SET and GET on LevelDB, or with -DROCKSDB on RocksDB. If the database does
// not open, it exits with 1.
//
//     store nosync|sync|careful
//
// `sync` syncs each write. `careful` also syncs the name of the database's directory.
#ifdef ROCKSDB
#include <rocksdb/db.h>
namespace store = rocksdb;
#else
#include <leveldb/db.h>
namespace store = leveldb;
#endif

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <sstream>
#include <string>
#include <thread>

#ifdef ROCKSDB
// RocksDB draws the id of its session from std::random_device, for which libstdc++ asks the
// processor. No seed decides that, so this takes the place of libstdc++'s function.
std::random_device::result_type std::random_device::_M_getval() {
    result_type value;
    if (getentropy(&value, sizeof value) != 0) std::abort();
    return value;
}
#endif

static store::DB *database;
static store::WriteOptions writing;

static void require(const store::Status &status, const char *action) {
    if (status.ok()) return;
    std::fprintf(stderr, "cannot %s: %s\n", action, status.ToString().c_str());
    _exit(1);
}

static std::string answer(const char *request) {
    std::string command, key, value;
    std::istringstream(request) >> command >> key >> value;
    if (command == "SET") {
        require(database->Put(writing, key, value), "write");
        return "+OK\r\n";
    }
    store::Status status = database->Get({}, key, &value);
    if (status.IsNotFound()) return "$-1\r\n";
    require(status, "read");
    return "$" + std::to_string(value.size()) + "\r\n" + value + "\r\n";
}

static void serve(int fd) {
    FILE *requests = fdopen(fd, "r");
    char line[4096];
    while (std::fgets(line, sizeof line, requests) && std::string(line).back() == '\n') {
        std::string reply = answer(line);
        if (send(fd, reply.data(), reply.size(), MSG_NOSIGNAL) < 0) break;
    }
    std::fclose(requests);
}

int main(int count, char **words) {
    if (count != 2) return 2;
    writing.sync = std::string(words[1]) != "nosync";
    if (std::string(words[1]) == "careful") {
        mkdir("store", 0777);
        if (fsync(open(".", O_RDONLY)) != 0) return 1;
    }
    store::Options options;
    options.create_if_missing = true;
    // The least that either takes, so that the background threads write and merge tables.
    options.write_buffer_size = 64 << 10;
    require(store::DB::Open(options, "store", &database), "open");

    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    sockaddr_in address = {};
    address.sin_family = AF_INET;
    address.sin_port = htons(6379);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address) != 0 ||
        listen(listener, 16) != 0)
        return 1;
    for (int fd; (fd = accept(listener, nullptr, nullptr)) >= 0;) std::thread(serve, fd).detach();
    return 1;
}
