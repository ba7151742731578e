// Plans a Hugging Face config with the core alone, without a server:
//   plan_model examples/gpt2.json h100:2x8
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "planner/cost/cluster.h"
#include "planner/import/hugging_face.h"
#include "planner/search/search.h"
#include "planner/verify/validate.h"

namespace {

std::string read_config(const std::string& path) {
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void print_plan(const std::string& config, const std::string& cluster) {
  const auto model = shardplan::import_hugging_face(config, /*sequence_length=*/1024);
  const shardplan::Job job{.cluster = shardplan::parse_cluster_preset(cluster), .global_batch = 64};
  const shardplan::Plan plan = shardplan::find_plan(model.graph, job, /*pins=*/{});

  const auto faults = shardplan::plan_faults(plan);
  if (!faults.empty()) throw std::logic_error(faults.front());
  std::cout << "dp " << plan.degrees.dp << ", tp " << plan.degrees.tp << ", pp " << plan.degrees.pp
            << ": " << plan.estimate.step_seconds << " s a step, "
            << plan.estimate.peak_memory_bytes << " bytes a device\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("usage: plan_model CONFIG CLUSTER");
    print_plan(read_config(argv[1]), argv[2]);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "plan_model: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
