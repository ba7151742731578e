// What the command line says, as plain values. Each command turns its own into one call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardplan::cli {

// Every command has these.
struct CommonOptions {
  std::string server;  // empty: serve in this process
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
};

struct PlanOptions {
  std::string model;
  std::string cluster;
  std::optional<int64_t> global_batch;
  std::optional<int64_t> sequence_length;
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

// These print their answer. They throw BadInput, NoSolution, or another error for anything else.
void run_plan(const CommonOptions& common, const PlanOptions& options);
void run_estimate(const CommonOptions& common, const PlanOptions& options);
void run_groups(const CommonOptions& common, const GroupsOptions& options);

}  // namespace shardplan::cli
