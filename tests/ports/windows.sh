# shellcheck shell=sh
# What the suites for Windows share. Source it after tests/lib.sh. It builds the libraries.

# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
mingw=x86_64-w64-mingw32
need $mingw-gcc $mingw-g++ clang ld.lld wine
need_original
use_rust_source core

CC=$mingw-gcc
PLATFORM=x86_64
RUNNER=$ROOT/tests/ports/wine
EXE=.exe
here=$ROOT/c_tests/ports/windows
# shellcheck disable=SC2034 # The suites use these.
{
    original=$(cd "$(dirname "$XCO_ORIGINAL")" && pwd)
    runtime=$(dirname "$($CC -print-libgcc-file-name)")
    # Unlike gcc, clang uses the thread-locals of Windows itself.
    clang="clang --target=$mingw -fuse-ld=lld -L$runtime -Qunused-arguments"
}

build CROSS_COMPILE=$mingw-

# Where programs find xco's DLLs and the compiler's.
compiler_dlls="$runtime;$(dirname "$($CC -print-file-name=libwinpthread-1.dll)")"
export WINEPATH="$LIBDIR;$compiler_dlls"

# The core's tests are built with a stand-in for <sys/mman.h>.
CFLAGS="$CFLAGS -I$here"

# loads PROGRAM: the DLLs that it names, in lower case.
loads() {
    $mingw-objdump -p "$1" | awk '/DLL Name:/ { print tolower($3) }' | sort
}
