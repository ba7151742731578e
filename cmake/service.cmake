# The API, the server and the CLI: all that links protobuf or gRPC.
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})

# generate_code(TARGET cpp|grpc ROOT protos...) adds the code for some protos under ROOT to TARGET.
# Generated headers are system headers, so that our warnings spare them.
function(generate_code target language root)
  set(suffix pb)
  if(language STREQUAL grpc)
    set(suffix grpc.pb)
  endif()
  foreach(proto IN LISTS ARGN)
    string(REGEX REPLACE "proto$" ${suffix} stem ${generated_dir}/${proto})
    add_custom_command(OUTPUT ${stem}.h ${stem}.cc
      COMMAND protobuf::protoc -I ${root} --${language}_out=${generated_dir} ${proto}
              --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
              --experimental_allow_proto3_optional
      DEPENDS ${root}/${proto}
      VERBATIM)
    target_sources(${target} PRIVATE ${stem}.cc)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${generated_dir})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf gRPC::grpc++)
endfunction()

set(proto_dir ${PROJECT_SOURCE_DIR}/proto)
file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${proto_dir} ${proto_dir}/shardplan/v1/*.proto)
add_library(shardplan_api STATIC)
generate_code(shardplan_api cpp ${proto_dir} ${protos})
generate_code(shardplan_api grpc ${proto_dir} shardplan/v1/service.proto)
# gRPC serves health checks without their descriptors, which reflection needs, and has no client.
generate_code(shardplan_api cpp ${GRPC_PROTO_DIR} grpc/health/v1/health.proto)
generate_code(shardplan_api grpc ${GRPC_PROTO_DIR} grpc/health/v1/health.proto)
generate_code(shardplan_api cpp ${PROJECT_SOURCE_DIR}/server/strategy_file mindspore_strategy.proto)

include(cmake/report.cmake)

# The planner is private to the server, so the CLI can reach it only through gRPC.
add_room(server USES shardplan_api room::base
  PRIVATE room::canonical room::search room::import room::explain room::verify room::export
          OpenSSL::Crypto onnx_proto)
add_room(clients/cli USES room::server PRIVATE CLI11::CLI11)

add_executable(shardplan-server server/main.cc)
target_link_libraries(shardplan-server PRIVATE room::server gRPC::grpc++_reflection spdlog::spdlog
  prometheus-cpp::pull)
# No code refers to a service's descriptor, so the linker would drop it, and reflection with it.
set_target_properties(shardplan-server PROPERTIES LINK_LIBRARY_OVERRIDE_shardplan_api WHOLE_ARCHIVE)

add_executable(shardplan clients/cli/main.cc)
target_link_libraries(shardplan PRIVATE room::cli)

foreach(program shardplan shardplan-server)
  target_link_libraries(${program} PRIVATE shardplan_flags CLI11::CLI11)
  target_compile_definitions(${program} PRIVATE SHARDPLAN_VERSION="${PROJECT_VERSION}")
endforeach()
