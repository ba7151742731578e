file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/time_solver\\.cc$")
add_executable(shardplan-bench ${sources})
target_include_directories(shardplan-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(shardplan-bench PRIVATE shardplan_flags room::search room::import
  room::server shardplan_probes hwy::hwy)
target_compile_definitions(shardplan-bench PRIVATE
  SHARDPLAN_CLI="$<TARGET_FILE:shardplan>"
  SHARDPLAN_BIN="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  SHARDPLAN_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

add_executable(shardplan-time-solver time_solver.cc)
target_include_directories(shardplan-time-solver PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(shardplan-time-solver PRIVATE shardplan_flags room::solver)

add_dependencies(shardplan-bench shardplan shardplan-server shardplan-time-solver)
