find_package(Catch2 CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(Catch)

add_library(shardplan_test_support INTERFACE)
target_include_directories(shardplan_test_support INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(shardplan_test_support INTERFACE shardplan_flags Catch2::Catch2WithMain rapidcheck)
target_compile_definitions(shardplan_test_support INTERFACE
  SHARDPLAN_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
# Tests spend their time in the rooms; optimising their own code only slows the build.
target_compile_options(shardplan_test_support INTERFACE -O0)

add_custom_target(shardplan_tests)

# add_room_tests(FOLDER targets...) builds tests/FOLDER as the program <its last name>_test.
function(add_room_tests folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE shardplan_test_support ${ARGN})
  add_dependencies(shardplan_tests ${name}_test)
  catch_discover_tests(${name}_test TEST_PREFIX "${name}: ")
endfunction()

add_room_tests(base room::base)
add_room_tests(device_matrix room::device_matrix)
add_room_tests(planner/solver room::solver hwy::hwy)
add_room_tests(planner/graph room::import)
add_room_tests(planner/rules room::rules)
add_room_tests(planner/canonical room::canonical room::import room::verify)
add_room_tests(planner/import room::import nlohmann_json::nlohmann_json)
add_room_tests(planner/cost room::cost)
add_room_tests(planner/placement room::placement)
add_room_tests(planner/plan room::search room::import)
add_room_tests(planner/search room::search room::import)
add_room_tests(planner/explain room::explain room::import room::verify)
add_room_tests(planner/verify room::verify room::search room::import)
add_room_tests(planner/export room::export room::search room::import room::canonical)
add_room_tests(compatibility room::export room::search room::import room::verify)

# These two run the built programs. The server's also call gRPC's own services, as a client would.
add_library(shardplan_probes STATIC)
generate_code(shardplan_probes cpp ${GRPC_PROTO_DIR} grpc/reflection/v1alpha/reflection.proto)
generate_code(shardplan_probes grpc ${GRPC_PROTO_DIR} grpc/reflection/v1alpha/reflection.proto)
target_link_libraries(shardplan_probes PUBLIC shardplan_api)
target_compile_options(shardplan_probes PRIVATE -O0)
add_room_tests(server room::server room::search room::import shardplan_probes)
add_room_tests(clients/cli room::cli)
foreach(program server_test cli_test)
  add_dependencies(${program} shardplan shardplan-server)
  target_compile_definitions(${program} PRIVATE
    SHARDPLAN_BIN="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
    SHARDPLAN_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
endforeach()

# Every build compiles the fuzz targets. Only one with libFuzzer can link them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
add_library(shardplan_fuzz_targets OBJECT ${fuzz_sources})
target_include_directories(shardplan_fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(shardplan_fuzz_targets PRIVATE
  SHARDPLAN_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_link_libraries(shardplan_fuzz_targets PRIVATE shardplan_flags
  room::server room::canonical room::search room::import room::verify onnx_proto)
if(SHARDPLAN_FUZZERS)
  add_executable(shardplan-fuzz)
  set_target_properties(shardplan-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(shardplan-fuzz PRIVATE shardplan_fuzz_targets)
  target_link_options(shardplan-fuzz PRIVATE -fsanitize=fuzzer)
  # Coverage of the mutators and the tests would only cost time.
  target_compile_options(shardplan_test_support INTERFACE -fno-sanitize=fuzzer-no-link)
  target_compile_options(shardplan_fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link)
else()
  target_compile_options(shardplan_fuzz_targets PRIVATE -O0)
endif()

# The sanitize preset joins sources, to instrument each template once. These cannot be joined:
# generated files repeat each other's names, and Highway's include themselves.
set_target_properties(shardplan_api shardplan_probes PROPERTIES UNITY_BUILD OFF)
file(GLOB kernels ${PROJECT_SOURCE_DIR}/planner/solver/kernels/*.cc)
set_source_files_properties(${kernels} TARGET_DIRECTORY shardplan_solver
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_UNITY_BUILD)
  # Joined, the server's files bring these libraries to every program that uses one of them.
  target_link_libraries(shardplan_server INTERFACE
    $<LINK_ONLY:prometheus-cpp::pull> $<LINK_ONLY:spdlog::spdlog>)
endif()
