# shellcheck shell=sh disable=SC2034 # build.sh and install.sh use these variables.
# What the libraries are, and what their files are called on $MACHINE.

die() {
    echo "error: $*" >&2
    exit 1
}

case $MACHINE in
*-linux-gnu* | *-linux-musl* | *-linux) system=linux ;;
*-apple-darwin* | *-apple-macos*) system=macos ;;
x86_64-*-mingw32 | x86_64-*-windows-gnu) system=windows ;;
*-none-*) system=none ;;
'') die "cannot run the C compiler '$CC'" ;;
*) die "xco does not support $MACHINE: docs/platforms.md lists what it does" ;;
esac

major=${VERSION%%.*}

# Asio is all headers, so its thread-local variables would be the program's, which the fibers of a
# thread share. These make it use pthread keys. import.cmake has them too.
asio_defines='-DASIO_DISABLE_THREAD_KEYWORD_EXTENSION -DBOOST_ASIO_DISABLE_THREAD_KEYWORD_EXTENSION'

need_glibc() {
    case $MACHINE in
    *-linux-gnu | *-linux) ;;
    *) die "$1 needs Linux with glibc, which $MACHINE is not" ;;
    esac
}

# describe NAME: sets the variables below. A shared library is the file $shared, which programs
# load through the link $soname and linkers find through the link $linkname. On Windows it is the
# file $dll, which linkers find through $import_library.
describe() {
    case $1 in
    xco)
        about='Coroutines, events, timers and tasks'
        features='' defines='' libs=''
        ;;
    xco-mt)
        about='xco with per-thread inboxes'
        features=XCO_MT defines=-DXCO_MT libs=''
        ;;
    xco-sched)
        about='xco with a fiber scheduler and I/O'
        features=sched defines=-DXCO_MT libs=$SCHED_LIBS
        [ "$system" != windows ] || die "$1 needs Linux or macOS, which $MACHINE is not"
        ;;
    xco-hook)
        about='xco-sched, with blocking libc calls that block only their fiber'
        features=hook defines="-DXCO_MT $asio_defines" libs=$SCHED_LIBS
        need_glibc "$1"
        ;;
    xco-sim)
        about='xco-hook, with a deterministic simulator of hosts, networks and disks'
        features=sim defines="-DXCO_MT $asio_defines" libs=$SCHED_LIBS
        need_glibc "$1"
        ;;
    *) die "unknown library '$1'; known libraries: xco, xco-mt, xco-sched, xco-hook, xco-sim" ;;
    esac
    dll=lib$1-$major.dll import_library=lib$1.dll.a
    case $system in
    linux) shared=lib$1.so.$VERSION soname=lib$1.so.$major linkname=lib$1.so ;;
    macos) shared=lib$1.$VERSION.dylib soname=lib$1.$major.dylib linkname=lib$1.dylib ;;
    windows) shared=$dll ;;
    none) shared='' ;;
    esac
}
