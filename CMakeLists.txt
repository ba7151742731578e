cmake_minimum_required(VERSION 3.25)
project(shardplan VERSION 0.1.0 LANGUAGES C CXX)

option(SHARDPLAN_WERROR "Treat compiler warnings as errors" OFF)
option(SHARDPLAN_TESTS "Build the tests and the benchmarks" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(Threads REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

include(cmake/rooms.cmake)

# The core, top to bottom. It links neither gRPC nor protobuf.
add_room(base USES fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
add_room(device_matrix USES room::base)
add_room(planner/solver USES room::base PRIVATE hwy::hwy simdjson::simdjson ZLIB::ZLIB)
add_room(planner/graph USES room::base)
add_room(planner/rules USES room::graph)
add_room(planner/canonical USES room::rules)
add_room(planner/import USES room::rules)
add_room(planner/cost USES room::device_matrix room::rules PRIVATE Eigen3::Eigen)
add_room(planner/plan USES room::cost)
add_room(planner/search USES room::plan room::solver)
add_room(planner/verify USES room::plan PRIVATE Eigen3::Eigen)
add_room(planner/export USES room::plan)

include(cmake/service.cmake)

if(SHARDPLAN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
