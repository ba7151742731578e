# What a wheel holds besides the Python sources: the programs and the messages. The system's protoc
# makes the messages, because a newer one's would refuse every protobuf runtime older than itself.
install(TARGETS shardplan shardplan-server DESTINATION shardplan_programs)

set(python_dir ${PROJECT_BINARY_DIR}/python)
file(MAKE_DIRECTORY ${python_dir})
add_custom_target(shardplan_python_messages ALL
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${python_dir}/shardplan
  COMMAND protobuf::protoc -I ${proto_dir} --python_out=${python_dir} --pyi_out=${python_dir}
          --experimental_allow_proto3_optional ${protos}
  COMMAND ${CMAKE_COMMAND} -E touch ${python_dir}/shardplan/v1/__init__.py
  VERBATIM)
install(DIRECTORY ${python_dir}/shardplan DESTINATION .)
