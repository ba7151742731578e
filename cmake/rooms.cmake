# Flags for all of our own code. Fused multiply-add is off so that every processor gives the same
# plan.
add_library(shardplan_flags INTERFACE)
target_compile_options(shardplan_flags INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers -ffp-contract=off
  $<$<BOOL:${SHARDPLAN_WERROR}>:-Werror>)

# Lets `target` and its dependents include "FOLDER/file.h", and no other folder of the tree.
function(expose_folder target folder)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# add_room(FOLDER [USES targets...] [PRIVATE targets...])
# Builds a folder as the library room::<its last name>. A room sees the headers of the rooms that it
# uses and no others, so an include against the order of the rooms does not compile.
function(add_room folder)
  cmake_parse_arguments(ROOM "" "" "USES;PRIVATE" ${ARGN})
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(shardplan_${name} STATIC ${sources})
  add_library(room::${name} ALIAS shardplan_${name})
  add_library(shardplan::${name} ALIAS shardplan_${name})  # its name once installed
  expose_folder(shardplan_${name} ${folder})
  target_link_libraries(shardplan_${name} PUBLIC ${ROOM_USES}
    PRIVATE $<BUILD_INTERFACE:shardplan_flags> ${ROOM_PRIVATE})
  target_compile_features(shardplan_${name} PUBLIC cxx_std_20)
  set_target_properties(shardplan_${name} PROPERTIES EXPORT_NAME ${name})
  set_property(DIRECTORY APPEND PROPERTY ROOMS shardplan_${name})
endfunction()
