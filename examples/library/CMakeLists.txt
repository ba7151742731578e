cmake_minimum_required(VERSION 3.25)
project(plan_model LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)  # shardplan's own build includes this folder too
  find_package(shardplan 0.1 REQUIRED)
endif()

add_executable(plan_model plan_model.cc)
target_link_libraries(plan_model PRIVATE shardplan::import shardplan::search shardplan::verify)
set_target_properties(plan_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
