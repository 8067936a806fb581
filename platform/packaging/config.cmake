
include("${CMAKE_CURRENT_LIST_DIR}/xco-import.cmake")

# Paths are taken from where this file lies, so that the tree can be moved.
get_filename_component(_xco_here "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
file(RELATIVE_PATH _xco_includes "${_xco_libdir}" "${_xco_includedir}/xco")
get_filename_component(_xco_includes "${_xco_here}/${_xco_includes}" ABSOLUTE)
if(NOT EXISTS "${_xco_includes}")
    set(_xco_includes "${_xco_includedir}/xco")
endif()

foreach(_xco_component IN LISTS _xco_components)
    _xco_library(${_xco_component} _xco_name _xco_file)
    if(EXISTS "${_xco_here}/${_xco_file}")
        set(xco_${_xco_component}_FOUND TRUE)
        if(NOT TARGET xco::${_xco_component})
            _xco_import(${_xco_component} "${_xco_here}/${_xco_file}" "${_xco_includes}")
        endif()
    endif()
endforeach()

foreach(_xco_component IN LISTS xco_FIND_COMPONENTS)
    if(xco_FIND_REQUIRED_${_xco_component} AND NOT xco_${_xco_component}_FOUND)
        set(xco_FOUND FALSE)
        set(xco_NOT_FOUND_MESSAGE "xco::${_xco_component} is not installed in ${_xco_here}")
    endif()
endforeach()
