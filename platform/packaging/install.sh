#!/bin/sh
# Usage: install.sh put|remove DESTDIR PREFIX LIBDIR INCLUDEDIR
#
# Both actions walk the one list at the end, so that they cannot disagree.
set -eu
# shellcheck source=platform/packaging/library.sh
. "$(dirname "$0")/library.sh"

action=$1 stage=$2 prefix=$3 libdir=$4 includedir=$5
for directory in "$prefix" "$libdir" "$includedir"; do
    case $directory in
    /* | '') ;;
    *) die "PREFIX, LIBDIR and INCLUDEDIR must be absolute, which '$directory' is not" ;;
    esac
done
bindir=$prefix/bin
umask 022

# entry PATH COMMAND...: to put PATH there, calls COMMAND with it as the last argument. The old
# file is unlinked, not overwritten, since a running program may have it mapped.
entry() {
    path=$stage$1
    shift
    rm -f "$path"
    if [ "$action" = put ]; then
        mkdir -p "$(dirname "$path")"
        "$@" "$path"
    fi
}

write_shared() {
    install -m 755 "$BUILD/lib/$shared" "$1"
    if [ "$system" = macos ]; then
        "${INSTALL_NAME_TOOL:-install_name_tool}" -id "$libdir/$soname" "$1"
    fi
}

# pc_path PATH: relative to the prefix where it can be, so that the tree can be moved.
# shellcheck disable=SC2016 # pkg-config expands it.
pc_path() {
    case $1 in
    "$prefix"/*) printf '${prefix}%s\n' "${1#"$prefix"}" ;;
    *) printf '%s\n' "$1" ;;
    esac | sed 's/ /\\ /g'
}

# A frame that is larger than a stack's guard would jump it, unless the compiler touches each of
# its pages. A compiler that has no such flag, or ignores it on this target, warns or fails.
# shellcheck disable=SC2086 # CC is a list of words.
stack_flags() {
    case $name in
    xco | xco-mt) return ;;
    esac
    flag=-fstack-clash-protection
    if echo 'int x;' | $CC -Werror $flag -xc -S -o /dev/null - 2>/dev/null; then
        printf ' %s' $flag
    fi
}

# The scheduler reads the unwind tables through their index, which gcc leaves out of a static program.
index_flags() {
    [ -z "$libs" ] || [ "$system" != linux ] || printf ' %s' -Wl,--eh-frame-hdr
}

write_pc() {
    cat >"$1" <<END
prefix=$(pc_path "$prefix")
libdir=$(pc_path "$libdir")
includedir=$(pc_path "$includedir")

Name: $name
Description: $about
Version: $VERSION
Cflags: -I\${includedir}/xco $defines$(stack_flags)
Libs: -L\${libdir} -l$name
Libs.private: $libs$(index_flags)
END
}

# write_cmake TEMPLATE FILE: the template, after the values that it needs.
write_cmake() {
    {
        printf 'set(_xco_%s "%s")\n' version "$VERSION" libdir "$libdir" \
            includedir "$includedir" bindir "$bindir"
        cat "platform/packaging/$1"
    } >"$2"
}

# In a folder of their own, so that a program's copy of xco.h and ours never shadow each other.
for header in include/*.h include/*.hpp "platform/$PLATFORM/xco_platform.h"; do
    entry "$includedir/xco/${header##*/}" install -m 644 "$header"
done

for name in $LIBRARIES; do
    describe "$name"
    entry "$libdir/lib$name.a" install -m 644 "$BUILD/lib/lib$name.a"
    entry "$libdir/pkgconfig/$name.pc" write_pc
    # Windows looks for a DLL on the PATH. `make uninstall` may not know that it was a cross build.
    if [ "$system" = windows ] || [ "$action" = remove ]; then
        entry "$bindir/$dll" write_shared
        entry "$libdir/$import_library" install -m 644 "$BUILD/lib/$import_library"
    fi
    if [ "$system" != windows ] && [ -n "$shared" ]; then
        entry "$libdir/$shared" write_shared
        entry "$libdir/$soname" ln -s "$shared"
        entry "$libdir/$linkname" ln -s "$soname"
    fi
done

entry "$libdir/cmake/xco/xco-config.cmake" write_cmake config.cmake
entry "$libdir/cmake/xco/xco-config-version.cmake" write_cmake config-version.cmake
entry "$libdir/cmake/xco/xco-import.cmake" install -m 644 platform/packaging/import.cmake
entry "$prefix/share/xco/xco-gdb.py" install -m 644 platform/gdb/xco-gdb.py

if [ "$action" = remove ]; then
    for directory in "$includedir/xco" "$libdir/cmake/xco" "$prefix/share/xco"; do
        rmdir "$stage$directory" 2>/dev/null || true
    done
fi
