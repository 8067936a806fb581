# For add_subdirectory and FetchContent. Each library is built by the Makefile, with the project's
# C compiler, and only if something links it.
cmake_minimum_required(VERSION 3.16)
project(xco LANGUAGES C)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    message(FATAL_ERROR "To build xco by itself, run make: see docs/install.md")
endif()

set(XCO_RUST_TARGET "" CACHE STRING "Rust's name for the target, if the C compiler does not tell")
find_program(XCO_MAKE NAMES gmake make)
find_program(XCO_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT XCO_MAKE OR NOT XCO_CARGO)
    message(FATAL_ERROR "Building xco needs GNU make and cargo")
endif()

file(STRINGS Cargo.toml _xco_version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" _xco_version "${_xco_version}")
include(platform/packaging/import.cmake)

set(compiler "${CMAKE_C_COMPILER}")
if(CMAKE_C_COMPILER_TARGET)
    string(APPEND compiler " --target=${CMAKE_C_COMPILER_TARGET}")
endif()
if(CMAKE_SYSROOT)
    string(APPEND compiler " --sysroot=${CMAKE_SYSROOT}")
elseif(APPLE AND CMAKE_OSX_SYSROOT)
    string(APPEND compiler " -isysroot ${CMAKE_OSX_SYSROOT}")
endif()
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
    string(APPEND compiler " -arch ${CMAKE_OSX_ARCHITECTURES}")
endif()

foreach(component IN LISTS _xco_components)
    _xco_library(${component} name file)
    set(build "${PROJECT_BINARY_DIR}/${name}")
    # CMake wants an include directory to exist before anything is built.
    file(MAKE_DIRECTORY "${build}/include")
    add_custom_target(${name}-build
        COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=PLATFORM
            --unset=CARGO_TARGET_DIR "${XCO_MAKE}" --no-print-directory
            "BUILD=${build}" "LIBRARIES=${name}" "CARGO=${XCO_CARGO}"
            "CC=${compiler}" "CFLAGS=${CMAKE_C_FLAGS}" "LDFLAGS=${CMAKE_SHARED_LINKER_FLAGS}"
            "RUST_TARGET=${XCO_RUST_TARGET}"
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
        BYPRODUCTS "${build}/lib/${file}"
        VERBATIM)
    _xco_import(${component} "${build}/lib/${file}" "${build}/lib"
        "${PROJECT_SOURCE_DIR}/include;${build}/include" GLOBAL)
    add_dependencies(xco::${component} ${name}-build)
endforeach()
