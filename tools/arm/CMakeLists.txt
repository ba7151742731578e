# The solver's kernels and their tests alone, so that a cross build needs no gRPC. See test.sh.
cmake_minimum_required(VERSION 3.25)
project(shardplan_kernels LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(SHARDPLAN_WERROR ON)

find_package(Catch2 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)

file(REAL_PATH ${PROJECT_SOURCE_DIR}/../.. root)
include(${root}/cmake/rooms.cmake)

file(GLOB kernels CONFIGURE_DEPENDS ${root}/planner/solver/kernels/*.cc)
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/planner/solver/*kernels_test.cc)
add_executable(kernels_test ${kernels} ${tests})
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -O2)
target_include_directories(kernels_test PRIVATE ${root})
target_link_libraries(kernels_test PRIVATE shardplan_flags hwy::hwy Catch2::Catch2WithMain)
