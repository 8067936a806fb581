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

# A frame that is larger than a stack's guard would jump it, unless the compiler touches each of its
# pages. Sets `result` to the options for that, in those languages whose compiler has the flag.
function(_xco_stack_options result)
    set(flag -fstack-clash-protection)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_REQUIRED_QUIET ON)
    foreach(language C CXX)
        # On a target where Clang ignores the flag, it only warns.
        set(CMAKE_REQUIRED_FLAGS "")
        if(CMAKE_${language}_COMPILER_ID MATCHES "Clang")
            set(CMAKE_REQUIRED_FLAGS -Werror=unused-command-line-argument)
        endif()
        if(CMAKE_${language}_COMPILER_LOADED)
            include(Check${language}CompilerFlag)
            if(language STREQUAL "C")
                check_c_compiler_flag(${flag} XCO_C_PROBES_STACKS)
            else()
                check_cxx_compiler_flag(${flag} XCO_CXX_PROBES_STACKS)
            endif()
        endif()
    endforeach()
    set(options "")
    foreach(language C CXX)
        # A language that the project enables later is taken to have a compiler like the other's.
        if(XCO_${language}_PROBES_STACKS OR (NOT DEFINED XCO_${language}_PROBES_STACKS
                AND (XCO_C_PROBES_STACKS OR XCO_CXX_PROBES_STACKS)))
            list(APPEND options "$<$<COMPILE_LANGUAGE:${language}>:${flag}>")
        endif()
    endforeach()
    set(${result} "${options}" PARENT_SCOPE)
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
    # Asio's thread-local variables would be the program's, which the fibers of a thread share.
    if(component MATCHES "^(hook|sim)$")
        set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS
            ASIO_DISABLE_THREAD_KEYWORD_EXTENSION BOOST_ASIO_DISABLE_THREAD_KEYWORD_EXTENSION)
    endif()
    if(NOT component MATCHES "^(xco|mt)$")
        _xco_stack_options(options)
        set_target_properties(${target} PROPERTIES INTERFACE_COMPILE_OPTIONS "${options}")
        if(NOT BUILD_SHARED_LIBS)
            set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "pthread;dl;m")
        endif()
        # The scheduler reads the unwind tables through their index, which gcc leaves out of a
        # static program.
        if(NOT BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
            set_target_properties(${target} PROPERTIES INTERFACE_LINK_OPTIONS LINKER:--eh-frame-hdr)
        endif()
    endif()
endfunction()
