# The C test programs, and the variants in which they can be built. After `make`, the command
#
#     make -f tests/programs.mk core+xco-mt+shared+asan
#
# builds the program `core` in three variants at once, as $(OUT)/core+xco-mt+shared+asan.
#
# A program or a variant is a list of these items. Where two disagree, the later one holds.
#
#     NAME               all the items of another description
#     xco, xco-mt, ...   the library to link, which also decides on -DXCO_MT
#     static, shared     which form of it to link; with `unlinked`, neither
#     gcc, clang         the compiler, in place of $(CC) and $(CXX)
#     -FLAG              a flag for the compiler or the linker
#     FOLDER/FILE        source files, which may be a pattern; !FOLDER/FILE leaves one out
#     FOLDER/FILE+NAME   a source file in c_tests/ that is compiled in a variant of its own
#     ./FILE             a file in $(OUT); if it is a shared library, it is built as described here
#     first:ITEM         a linker's flag or a library that must stand before xco's

BUILD      ?= build
OUT        ?= $(BUILD)/tests/programs
OBJECTS    ?= $(BUILD)/tests/objects
LIBDIR     ?= $(BUILD)/lib
CFLAGS     ?= -O2 -g
PLATFORM   ?= $(shell uname -m | sed 's/^arm64$$/aarch64/')
SCHED_LIBS ?= -lpthread -ldl -lm

packages = $(subst -isystem ,-isystem,$(shell pkg-config --cflags --libs $1 2>/dev/null))

# Variants. The tools' reports are compared frame by frame, so with `frames` no call is a jump.
O0        := -O0
O1        := -O1
O2        := -O2
frames    := -g -gdwarf-4 -fno-omit-frame-pointer -fno-optimize-sibling-calls
asan      := frames -fsanitize=address
tsan      := frames -fsanitize=thread
lsan      := frames -fsanitize=leak
fortified := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64
pie       := -fPIE -pie
no-pie    := -fno-PIE -no-pie
object    := unlinked -r -nostdlib
loadable  := -fPIC -shared
cxx17     := -std=c++17
cxx20     := -std=c++20
inlined   := -DXCO_INLINE_SWITCH -gdwarf-4 -Wl,-z,now
intel     := -masm=intel
att       := -masm=att

# Other headers than ours: the original xco.h, or those that the suite has written.
original  := -I$(dir $(XCO_ORIGINAL)) -DTEST_ORIGINAL_HEADER
generated := -I$(OUT)

harness  := c_tests/test.c
verdicts := harness c_tests/harness/verdicts.c

# The core. Only coroutines depend on XCO_SIZE.
core-support := harness xco -pthread -lm c_tests/core/support.c
core         := core-support c_tests/core/*.c
larger       := core-support -DXCO_SIZE=256 $(patsubst %,c_tests/core/%.c,coroutine cotask await)
addresses    := core-support c_tests/core/abi.c
both-headers := core-support c_tests/core/mixed/*.c c_tests/core/mixed/side.c+original
inline       := harness xco -fno-lto tests/abi/inline.c
registers    := harness xco c_tests/ports/registers.c c_tests/ports/$(PLATFORM).S
mixed-switch := harness xco -pthread c_tests/ports/inlined.c c_tests/ports/x86_64.S+att
# On AArch64, with branch protection forced on. All the code is in a shared library, because the
# system's start-up files have no landing pads.
guarded      := ./guarded.so
guarded.so   := core-support xco-mt shared loadable -nostartfiles -Wl,-z,force-bti \
    c_tests/ports/guarded.c $(patsubst %,c_tests/core/%.c,coroutine cotask await)

# The scheduler. Its reports are checked for file and line, so -g is not left to CFLAGS.
sched-support := harness xco-sched -pthread -g c_tests/sched/support.c
sched         := sched-support c_tests/sched/*.c
$(foreach name,allocation inner_stacks load memory scope_memory tidying, \
    $(eval $(name) := sched-support c_tests/sched/linux/$(name).c))
figures   := sched-support O0 c_tests/observe/counters.c c_tests/observe/stacks.c
stalls    := sched-support c_tests/observe/stalls.c
crashes   := sched-support O0 c_tests/observe/crashes.c
plugin.so := xco-sched loadable c_tests/plugin/plugin.c
unloading := harness -pthread -ldl -DPLUGIN='"$(OUT)/plugin.so"' c_tests/plugin/host.c
soak      := xco-sched -pthread tests/soak/*.c
traced    := xco-sched tests/trace/program.c
strict    := -Wpedantic -Wshadow
wrappers  := harness xco-sched O0 -g c_tests/cpp/header.cpp+strict
names     := xco-sched cxx17 O0 -g strict c_tests/observe/names.cpp

# The faults are injected into a copy of the library whose imports are renamed.
fault-hooks := xco-sched object c_tests/faults/calls.c
faults      := harness xco-sched unlinked -pthread c_tests/faults/*.c ./library.a $(SCHED_LIBS)
$(OUT)/library.a: $(OUT)/renames $(LIBDIR)/libxco-sched.a
	objcopy --strip-debug --redefine-syms=$^ $@

# I/O. The cases wait for the kernel, so optimising them would only slow the build.
io-support   := sched-support O0 c_tests/io/support*.c
io           := io-support c_tests/io/*.c
probe        := xco-sched -pthread c_tests/io/programs/probe.c
$(foreach name,kernel_tls servers system_calls, \
    $(eval $(name) := io-support c_tests/io/programs/$(name).c))
# QEMU has neither seccomp nor namespaces.
emulated     := !c_tests/io/linux.c
# linux.c and kernel.c test epoll and io_uring themselves.
io-on-xnu     = io -U_FORTIFY_SOURCE -DXNU_STAND_IN c_tests/sched/wait_fd.c c_tests/xnu/*.c \
    !c_tests/io/linux.c !c_tests/io/kernel.c $(patsubst %,-Wl$(COMMA)--wrap=%,$(XNU_WRAPS))
COMMA        := ,
XNU_WRAPS     = $(shell grep -Eo '^WRAP.[a-z_]*, [a-z0-9]+|^[a-z_]* __wrap_[a-z]+' \
    c_tests/xnu/quirks.c | sed 's/.*[ _]//')

# What the sanitizers, Valgrind and gdb look at.
tool-support := harness xco -pthread O1 frames
stacks       := tool-support c_tests/tools/stacks.c
tools        := stacks c_tests/tools/leaks.c c_tests/tools/threads.c
sched-tools  := tools xco-sched c_tests/tools/fibers.c
parked       := tool-support c_tests/tools/parked.c
hosting      := xco-sim -g c_tests/tools/hosting.c
hosted       := -pthread O0 frames c_tests/tools/hosted.c
# The dynamic linker's lazy binding is not ours to answer for.
unwind       := tool-support -Wl,-z,now c_tests/tools/unwind.c
with-fibers  := xco-sched -DTEST_SCHED
collected    := -Wl,--gc-sections
standalone   := -static
static-runtime   := -static-libstdc++
exceptions       := xco -std=c++11 O2 c_tests/tools/exceptions.cpp
fiber-exceptions := xco-sched cxx17 O2 c_tests/tools/fiber_exceptions.cpp
library-faults   := harness xco c_tests/tools/library_faults.c

# The hooks. A stand-in resolver lies between them and libc.
HOOK         := c_tests/hook/programs
hooked       := xco-hook -pthread -Wl,--no-as-needed ./libresolver.so -Wl,--as-needed
hook-support := sched-support hooked O0 c_tests/hook/fixtures.c
hook         := hook-support c_tests/hook/*.c
hook-planted := hook frames $(HOOK)/planted.c
as-needed    := first:-Wl,--as-needed -Wno-unused-result
differential := -pthread $(HOOK)/differential.c
on-fibers    := -DON_FIBERS
denied       := ./libdenying.so hook-support $(HOOK)/denied.c
old-dlsym    := -Wl,--wrap=dlsym $(HOOK)/old_dlsym.c+generated
old-versions := sched-support O0 old-dlsym c_tests/hook/fixtures.c $(HOOK)/old_versions.c
old-waits    := hook-support old-dlsym c_tests/hook/pool.c c_tests/hook/conditions.c
allocating   := hook-support $(HOOK)/allocating.c+O2
own-allocator    := $(HOOK)/allocator.c+O2
shared-allocator := first:-Wl,--no-as-needed first:./liballocator.so
lazy-allocator   := first:-Wl,--no-as-needed first:./liballocator-lazy.so
$(foreach name,initialisers futures throwing_handler, \
    $(eval $(name) := xco-hook -std=c++11 O2 -fPIC $(HOOK)/$(name).cpp))
cxx-host     := hooked shared first:-Wl,--no-as-needed $(HOOK)/cxx_host.c
unhooked     := ./libhooked.so $(HOOK)/unhooked.c
late         := -ldl $(HOOK)/late.c
dependent    := xco-hook first:./libdependency.so $(HOOK)/dependent.c
behind-sched := first:-L$(LIBDIR) first:-lxco-sched

libresolver.so       := loadable -ldl $(HOOK)/resolver.c
libdenying.so        := loadable -ldl $(HOOK)/denying_fcntl.c
liballocator.so      := loadable -Wl,-z,now $(HOOK)/allocator.c
liballocator-lazy.so := loadable -Wl,-z,lazy $(HOOK)/allocator.c
libhooked.so         := loadable xco-hook shared $(HOOK)/hooked_library.c
libdependency.so     := loadable xco-sched shared $(HOOK)/dependency.c

# c_tests/hook/state.c loads these. On AArch64 descriptors are the default.
DIALECTS   := $(if $(filter aarch64,$(PLATFORM)),trad desc,gnu gnu2)
per-thread := loadable gcc O2 $(HOOK)/per_thread.c
libper-thread-plain.so       := per-thread -mtls-dialect=$(firstword $(DIALECTS))
libper-thread-descriptors.so := per-thread -mtls-dialect=$(lastword $(DIALECTS))
libper-thread-exported.so    := per-thread -DEXPORTED

# Other people's libraries on the hooks. Asio needs what pkg-config defines for xco-hook.
client-support := hook-support first:-Wl,--no-as-needed -Wl,--no-as-needed \
    c_tests/hook/libraries/common.c
clients = client-support c_tests/hook/libraries/*.c \
    $(call packages,hiredis libpq libcurl openssl sqlite3)
mocked-clients = client-support c_tests/hook/libraries/mocked/*.c \
    c_tests/hook/libraries/mocked/asio.cpp+asio -lnng $(call packages,gio-2.0 ldap libevent \
    libmariadb libmemcached libuv libzmq openssl python3-embed)
asio = cxx17 $(shell sed -n "s/^asio_defines='\(.*\)'/\1/p" platform/packaging/library.sh)

# The simulator.
SIM           := c_tests/sim/programs
sim-support   := sched-support xco-sim c_tests/sim/support.c
sim           := sim-support O0 c_tests/sim/*.c
sim-net       := sim-support O1 c_tests/sim/net/*.c
replay        := sim-support O1 $(SIM)/replay.c
sim-planted   := sim-support O1 frames $(SIM)/planted.c
sim-clients    = sim-support O1 shared $(SIM)/libraries.c $(call packages,hiredis libcurl libcrypto)
sim-threaded   = sim-support O1 shared $(SIM)/threaded_libraries.c $(call packages,libuv libzmq)
sim-cxx       := xco-sim cxx20 O1 $(SIM)/threads.cpp
with-jemalloc := -Wl,--no-as-needed -ljemalloc
own-jemalloc  := -Wl,-u,malloc -l:libjemalloc_pic.a
disk          := harness xco-sim O1 -U_FORTIFY_SOURCE c_tests/sim/disk/*.c
simulated-io  := io xco-sim shared $(SIM)/inside.c
# Under a sanitizer only the static library simulates threads, and these files define names of libc
# that it has too, or need one that does.
no-stand-ins  := static $(patsubst %,!c_tests/io/%.c,free kernel names resolver results spellings)
simulated-main := xco-sim shared -Wl,--wrap=main $(SIM)/main_inside.c
power-cuts     = xco-sim c_tests/sim/sqlite/power_cuts.c $(call packages,sqlite3)
lmdb-cuts      = xco-sim c_tests/sim/stores/cuts.c c_tests/sim/stores/lmdb.c -llmdb
leveldb-cuts   = xco-sim c_tests/sim/stores/cuts.c c_tests/sim/stores/leveldb.c -lleveldb
server-client := xco-sim c_tests/sim/servers/client.c
server-faults := server-client $(patsubst %,c_tests/sim/servers/%.c,faults durable cached)
server-job    := server-client c_tests/sim/servers/job.c
leveldb-store := cxx17 O0 -pthread c_tests/sim/servers/store.cpp -lleveldb
rocksdb-store := cxx17 O0 -pthread -DROCKSDB c_tests/sim/servers/store.cpp -lrocksdb
cluster       := xco-sim tests/trace/cluster.c

# Programs as hosts: the cases, and the programs that they run.
HOSTED         := c_tests/sim/executables/programs
executables    := sim-support O0 pie c_tests/sim/executables/*.c
launch         := xco-sim pie $(HOSTED)/launch.c
steered        := xco-sched pie $(HOSTED)/steered.c
actor          := O0 -pthread $(HOSTED)/actor.c $(HOSTED)/deaths.c
process        := harness O0 -pthread -lm $(HOSTED)/process.c
hosted-cxx     := cxx17 O0 -pthread $(HOSTED)/threads.cpp
no-loader      := -Wl,--dynamic-linker=/missing/ld.so
code-on-stack  := -Wl,-z,execstack
no-resolver    := -DNO_RESOLVER
standalone-pie := -fPIE -static-pie

# The examples. Each one's source says which library it needs.
library_for = $(if $(shell grep -l '^.include [<"]xco_' $1),xco-sched -pthread, \
    $(if $(shell grep -l '^.ifndef XCO_MT' $1),xco-mt -pthread,xco))
$(foreach file,$(wildcard examples/*.c), \
    $(eval $(file:examples/%.c=%) = -g -Wpedantic $(file) $$(call library_for,$(file))))
example      := xco-sched -pthread -Wpedantic
crawler       = example examples/libraries/crawler.c $(call packages,libcurl)
chat_server   = example examples/libraries/chat_server.c $(call packages,openssl)
inside_libuv  = example examples/libraries/inside_libuv.c $(call packages,libuv)
inside_glib   = example examples/libraries/inside_glib.c $(call packages,glib-2.0)
readme       := example ./readme.c
tutorial     := example ./shout.c
deposits     := xco-sim shared -g examples/sim/deposits.c
redis_cuts   := xco-sim shared -g -Wpedantic examples/sim/redis_cuts.c
fixed        := -DFIXED
kv-parts     := xco-sim -Wpedantic $(patsubst %,examples/kv/%.c,client message server)
kv           := kv-parts unlinked examples/kv/main.c
simulated-kv := kv-parts examples/kv/simulate.c

include tests/rules.mk
