# find_package(td) gives the targets td::td, td::tdrt, td::tdrt_static and td::tdc, and the command
# td_add_library.
if(TARGET td::td)
  return()
endif()

get_filename_component(_td_lib "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_td_lib "${_td_lib}/../.." ABSOLUTE)
get_filename_component(_td_prefix "${_td_lib}/@UP@" ABSOLUTE)

foreach(_td_name td tdrt)
  add_library(td::${_td_name} SHARED IMPORTED)
  set_target_properties(td::${_td_name} PROPERTIES
    IMPORTED_LOCATION "${_td_lib}/lib${_td_name}.so.@VERSION@"
    IMPORTED_SONAME "lib${_td_name}.so.@SOVERSION@"
    INTERFACE_INCLUDE_DIRECTORIES "${_td_prefix}/include")
endforeach()

add_library(td::tdrt_static STATIC IMPORTED)
set_target_properties(td::tdrt_static PROPERTIES
  IMPORTED_LOCATION "${_td_lib}/libtdrt.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_td_prefix}/include"
  INTERFACE_LINK_LIBRARIES "m;dl;-pthread")

add_executable(td::tdc IMPORTED)
set_target_properties(td::tdc PROPERTIES IMPORTED_LOCATION "${_td_prefix}/bin/tdc")

unset(_td_lib)
unset(_td_name)
unset(_td_prefix)

# td_add_library(NAME SOURCE [SHARED] [OPTIONS option...] [DEPENDS file...])
#
# Compiles SOURCE to libNAME.a, or libNAME.so, and NAME.h. Link the target NAME to use them. DEPENDS
# lists the files that SOURCE imports.
function(td_add_library name source)
  cmake_parse_arguments(PARSE_ARGV 2 given "SHARED" "" "OPTIONS;DEPENDS")
  get_filename_component(source "${source}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tdc")
  if(given_SHARED)
    set(library "${folder}/lib${name}.so")
    add_library(${name} SHARED IMPORTED GLOBAL)
  else()
    set(library "${folder}/lib${name}.a")
    add_library(${name} STATIC IMPORTED GLOBAL)
    set_target_properties(${name} PROPERTIES INTERFACE_LINK_LIBRARIES td::tdrt_static)
  endif()
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${library}" "${folder}/${name}.h"
    COMMAND td::tdc compile "${source}" -o "${library}" ${given_OPTIONS}
    DEPENDS "${source}" td::tdc ${given_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  add_custom_target(${name}_compile DEPENDS "${library}")
  add_dependencies(${name} ${name}_compile)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION "${library}"
    INTERFACE_INCLUDE_DIRECTORIES "${folder}")
endfunction()
