# The targets xco::<component>, for the installed package and the source tree alike.

set(_xco_components xco mt sched hook sim)

# Sets `name` and `file` to the library behind xco::<component>. It is shared if BUILD_SHARED_LIBS
# is on, and static otherwise. For a DLL, `file` is its import library.
function(_xco_library component name file)
    set(library xco-${component})
    if(component STREQUAL "xco")
        set(library xco)
    endif()
    set(suffix .a)
    if(BUILD_SHARED_LIBS AND WIN32)
        set(suffix .dll.a)
    elseif(BUILD_SHARED_LIBS)
        set(suffix ${CMAKE_SHARED_LIBRARY_SUFFIX})
    endif()
    set(${name} ${library} PARENT_SCOPE)
    set(${file} lib${library}${suffix} PARENT_SCOPE)
endfunction()

# `dlls` is the directory of the DLLs on Windows. Further arguments go to add_library.
function(_xco_import component location dlls includes)
    set(target xco::${component})
    if(BUILD_SHARED_LIBS)
        add_library(${target} SHARED IMPORTED ${ARGN})
    else()
        add_library(${target} STATIC IMPORTED ${ARGN})
    endif()
    set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${location}"
        INTERFACE_INCLUDE_DIRECTORIES "${includes}")
    if(BUILD_SHARED_LIBS AND WIN32)
        _xco_library(${component} name file)
        string(REGEX MATCH "^[0-9]+" major ${_xco_version})
        set_target_properties(${target} PROPERTIES
            IMPORTED_IMPLIB "${location}"
            IMPORTED_LOCATION "${dlls}/lib${name}-${major}.dll")
    endif()
    if(NOT component STREQUAL "xco")
        set_target_properties(${target} PROPERTIES INTERFACE_COMPILE_DEFINITIONS XCO_MT)
    endif()
    if(NOT component MATCHES "^(xco|mt)$" AND NOT BUILD_SHARED_LIBS)
        set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "pthread;dl;m")
    endif()
endfunction()
