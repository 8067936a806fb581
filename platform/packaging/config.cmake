
include("${CMAKE_CURRENT_LIST_DIR}/xco-import.cmake")

# Paths are taken from where this file lies, so that the tree can be moved.
get_filename_component(_xco_here "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
function(_xco_find_directory result installed)
    file(RELATIVE_PATH relative "${_xco_libdir}" "${installed}")
    get_filename_component(moved "${_xco_here}/${relative}" ABSOLUTE)
    if(NOT EXISTS "${moved}")
        set(moved "${installed}")
    endif()
    set(${result} "${moved}" PARENT_SCOPE)
endfunction()
_xco_find_directory(_xco_includes "${_xco_includedir}/xco")
_xco_find_directory(_xco_dlls "${_xco_bindir}")

foreach(_xco_component IN LISTS _xco_components)
    _xco_library(${_xco_component} _xco_name _xco_file)
    if(EXISTS "${_xco_here}/${_xco_file}")
        set(xco_${_xco_component}_FOUND TRUE)
        if(NOT TARGET xco::${_xco_component})
            _xco_import(${_xco_component} "${_xco_here}/${_xco_file}" "${_xco_dlls}"
                "${_xco_includes}")
        endif()
    endif()
endforeach()

foreach(_xco_component IN LISTS xco_FIND_COMPONENTS)
    if(xco_FIND_REQUIRED_${_xco_component} AND NOT xco_${_xco_component}_FOUND)
        set(xco_FOUND FALSE)
        set(xco_NOT_FOUND_MESSAGE "xco::${_xco_component} is not installed in ${_xco_here}")
    endif()
endforeach()
