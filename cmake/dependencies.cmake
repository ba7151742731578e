# Finds all that the build needs, and names everything that is missing at once.
set(missing_packages "")

# need_library(DEBIAN_PACKAGE NAME [find_package's arguments...])
macro(need_library debian_package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

macro(need_variable debian_package variable)
  if(NOT ${variable})
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
need_library(libcli11-dev CLI11 CONFIG)
need_library(libeigen3-dev Eigen3 CONFIG)
need_library(libfmt-dev fmt CONFIG)
need_library(libhwy-dev hwy CONFIG)
need_library(libprotobuf-dev Protobuf)
need_library(libonnx-dev ONNX CONFIG)  # after Protobuf, which it links
need_library(libsimdjson-dev simdjson CONFIG)
need_library(libspdlog-dev spdlog CONFIG)
need_library(libssl-dev OpenSSL)
need_library(nlohmann-json3-dev nlohmann_json CONFIG)
need_library(pkg-config PkgConfig)
need_library(prometheus-cpp-dev prometheus-cpp CONFIG)
need_library(zlib1g-dev ZLIB)

find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin)
find_library(CSV_LIBRARY csv)
find_library(METIS_LIBRARY metis)
need_variable(libcsv-dev CSV_LIBRARY)
need_variable(libmetis-dev METIS_LIBRARY)
need_variable(grpc-proto GRPC_PROTO_DIR)
need_variable(protobuf-compiler Protobuf_PROTOC_EXECUTABLE)
need_variable(protobuf-compiler-grpc GRPC_CPP_PLUGIN)

# gRPC's package file stops CMake, naming no package, if its plugin or its libraries are missing.
if(GRPC_CPP_PLUGIN AND Protobuf_FOUND AND OpenSSL_FOUND AND PkgConfig_FOUND AND ZLIB_FOUND)
  find_package(gRPC CONFIG QUIET)
endif()
need_variable(libgrpc++-dev gRPC_FOUND)

if(missing_packages)
  list(JOIN missing_packages " " names)
  message(FATAL_ERROR "Building shardplan needs more system packages. On Debian or Ubuntu:\n"
                      " sudo apt-get install ${names}\n")
endif()
