
# A release serves every request for an earlier one with the same major number.
set(PACKAGE_VERSION ${_xco_version})
string(REGEX MATCH "^[0-9]+" _xco_major ${PACKAGE_VERSION})
if(PACKAGE_FIND_VERSION_MAJOR EQUAL _xco_major
        AND NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
    set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
    set(PACKAGE_VERSION_EXACT TRUE)
endif()
