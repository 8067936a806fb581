#!/bin/sh
# Installs the headers, and each library that is named with its pkg-config file.
set -eu

include=$DESTDIR$INCLUDEDIR
lib=$DESTDIR$LIBDIR
mkdir -p "$include/xco" "$lib/pkgconfig"

# Our own folder, so that a program's copy of xco.h and the system's never shadow each other.
install -m 644 include/*.h "platform/$PLATFORM/xco_platform.h" "$include/xco"

for name; do
    case $name in
    xco) flags='' libs='' about='Coroutines, events, timers and tasks' ;;
    xco-mt) flags=-DXCO_MT libs='' about='xco with per-thread inboxes' ;;
    xco-sched) flags=-DXCO_MT libs=$SCHED_LIBS about='xco with a fiber scheduler and I/O' ;;
    esac
    shared=lib$name.so
    install -m 644 "$BUILD/lib/lib$name.a" "$lib"
    install -m 755 "$BUILD/lib/$shared.$VERSION" "$lib"
    ln -sf "$shared.$VERSION" "$lib/$shared.${VERSION%%.*}"
    ln -sf "$shared.${VERSION%%.*}" "$lib/$shared"
    cat >"$lib/pkgconfig/$name.pc" <<END
prefix=$PREFIX
libdir=$LIBDIR
includedir=$INCLUDEDIR

Name: $name
Description: $about
Version: $VERSION
Cflags: -I\${includedir}/xco $flags
Libs: -L\${libdir} -l$name
Libs.private: $libs
END
done
