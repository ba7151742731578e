// What the command line says, as plain values. Each command turns its own into one call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/tls.h"

namespace shardplan::cli {

struct ConnectionOptions {
  std::string address;  // empty: serve in this process
  TlsFiles tls;
  std::optional<double> wait_seconds;     // for a server that is away or busy
  std::optional<double> timeout_seconds;  // for the answer
};

// Every command has these.
struct CommonOptions {
  ConnectionOptions server;
  bool json = false;
};

struct PinOptions {
  std::optional<int64_t> dp;
  std::optional<int64_t> tp;
  std::optional<int64_t> cp;
  std::optional<int64_t> ep;
  std::optional<int64_t> pp;
  std::optional<int64_t> virtual_stages;
  std::optional<int64_t> micro_batch;
  std::optional<int64_t> shard_degree;
  std::optional<int32_t> zero;
  std::optional<bool> sequence_parallel;
  std::optional<std::string> recompute;
  std::vector<std::string> layouts;  // GLOB=LAYOUT
  std::vector<std::string> strategy_files;
  std::optional<std::string> target;
};

struct PlanOptions {
  std::string model;
  std::string cluster;
  std::optional<int64_t> global_batch;
  std::optional<int64_t> sequence_length;
  std::vector<std::string> dimensions;  // NAME=LENGTH
  std::optional<double> inter_node_gbps;
  std::optional<std::string> memory_limit;
  std::optional<double> headroom;
  std::optional<std::string> runtime;
  std::optional<std::string> attention;
  std::optional<std::string> precision;
  std::optional<std::string> optimizer;
  PinOptions pins;
  std::optional<int64_t> sample;
  std::optional<int32_t> threads;
  std::optional<std::string> output;
  std::optional<std::string> problem_output;
  std::optional<int32_t> rank;
  bool with_programs = false;
};

struct GroupsOptions {
  std::optional<std::vector<int64_t>> device_matrix;
  std::optional<std::string> mesh;
  std::optional<std::vector<int32_t>> devices;
  std::optional<int32_t> rank;
  std::optional<std::string> along;
  std::optional<std::vector<int64_t>> tensor_map;
  std::optional<std::string> layout;
  std::optional<std::vector<int64_t>> shape;
  std::optional<int64_t> optimizer_shard_size;
};

// The lists and the attributes are JSON.
struct OperatorOptions {
  std::string name;
  std::optional<int64_t> devices;
  std::optional<std::string> shapes;
  std::optional<std::string> attributes;
  std::optional<std::string> strategy;
  std::optional<std::string> out_strategy;
  std::optional<int32_t> rank;
  std::optional<std::string> cluster;
  std::optional<std::string> precision;
  std::optional<int32_t> limit;
};

// Where a reshard starts, or where it ends.
struct ReshardEnd {
  std::optional<std::vector<int64_t>> device_matrix;
  std::optional<std::string> mesh;
  std::optional<std::vector<int32_t>> devices;
  std::optional<std::vector<int64_t>> shape;
  std::optional<std::string> layout;
  std::optional<std::vector<int64_t>> tensor_map;
};

struct ReshardOptions {
  ReshardEnd source;
  ReshardEnd target;
  std::optional<int32_t> rank;
  std::optional<std::string> cluster;
  std::optional<std::string> precision;
};

struct VerifyOptions {
  std::string plan;
  std::optional<uint64_t> seed;
};

struct ExportOptions {
  std::string plan;
  std::string target;
  std::optional<std::string> output;
  std::optional<int32_t> stage;
};

struct CalibrateOptions {
  std::vector<std::string> logs;
  std::string cluster;
  std::optional<std::string> collective;
  std::optional<int64_t> ranks;
  std::optional<int64_t> nodes;
  std::optional<std::string> output;
};

struct SolveOptions {
  std::string problem;
  std::optional<double> time_limit;
  std::optional<int64_t> work;
  std::optional<double> gap;
  std::optional<uint64_t> seed;
  std::optional<int32_t> searches;
  std::optional<int32_t> threads;
  std::optional<std::string> output;
};

// These print their answer. They throw BadInput, NoSolution, or another error for anything else.
void run_plan(const CommonOptions& common, const PlanOptions& options);
void run_estimate(const CommonOptions& common, const PlanOptions& options);
void run_groups(const CommonOptions& common, const GroupsOptions& options);
void run_operator(const CommonOptions& common, const OperatorOptions& options);
void run_reshard(const CommonOptions& common, const ReshardOptions& options);
void run_export(const CommonOptions& common, const ExportOptions& options);
void run_calibrate(const CommonOptions& common, const CalibrateOptions& options);
void run_solve(const CommonOptions& common, const SolveOptions& options);

// Throws unless the server is serving. Without an address, it asks at the default one.
void run_health(const CommonOptions& common);

// Prints its answer too, and then throws BadInput with the faults if there are any.
void run_verify(const CommonOptions& common, const VerifyOptions& options);

}  // namespace shardplan::cli
