cmake_minimum_required(VERSION 3.25)

# A build without a preset, such as pip's, is optimised as the tested one is.
set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug")
set(CMAKE_CXX_FLAGS_RELEASE -O2 CACHE STRING "The compiler's flags in a Release build")

project(shardplan VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Plans how to split a model's training over a cluster")

option(SHARDPLAN_WERROR "Treat compiler warnings as errors" OFF)
option(SHARDPLAN_TESTS "Build the tests and the benchmarks" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/rooms.cmake)

# The core, top to bottom. It links neither gRPC nor protobuf.
add_room(base USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
add_room(device_matrix USES room::base)
add_room(planner/solver USES room::base PRIVATE hwy::hwy simdjson::simdjson ZLIB::ZLIB)
add_room(planner/graph USES room::base)
add_room(planner/rules USES room::graph)
add_room(planner/canonical USES room::rules)
add_room(planner/import USES room::rules)
add_room(planner/cost USES room::device_matrix room::rules PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)
add_room(planner/placement USES room::cost PRIVATE ${CSV_LIBRARY} ${METIS_LIBRARY}
  simdjson::simdjson)
add_room(planner/plan USES room::cost)
add_room(planner/search USES room::plan room::solver)
add_room(planner/verify USES room::plan PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)
add_room(planner/export USES room::plan room::placement)
add_room(planner/explain USES room::search PRIVATE room::verify room::export)
get_directory_property(core_rooms ROOMS)

include(cmake/service.cmake)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(SHARDPLAN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples/library)
endif()
