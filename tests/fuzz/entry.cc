// libFuzzer's entry points. SHARDPLAN_FUZZ_TARGET names the target. With SHARDPLAN_FUZZ_SEEDS, the
// program only writes that target's seeds into the folder named.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include <google/protobuf/stubs/logging.h>

#include "base/errors.h"
#include "base/text.h"
#include "tests/fuzz/mutation.h"
#include "tests/fuzz/target.h"

namespace shardplan::fuzz {
namespace {

Target target_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Target& target : {plan_request_target(), model_file_target(), cluster_target(),
                               buffer_file_target(), saved_plan_target(), problem_file_target(),
                               edge_file_target(), table_file_target(), notation_target()}) {
    if (target.name == name) return target;
    names.emplace_back(target.name);
  }
  std::cerr << "there is no target " << in_quotes(name) << "; " << suggestion(name, names) << '\n';
  std::exit(EXIT_FAILURE);
}

const Target& chosen_target() {
  static const Target target = [] {
    const char* const name = std::getenv("SHARDPLAN_FUZZ_TARGET");
    return target_named(name == nullptr ? "" : name);
  }();
  return target;
}

void write_seeds(const Target& target, std::string_view folder) {
  int number = 0;
  for (const std::string& seed : target.seeds()) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(fmt::format("{}/seed-{}", folder, number++), std::ios::binary);
    file << seed;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  google::protobuf::SetLogHandler(nullptr);  // it reports each string that is not UTF-8
  const Target& target = chosen_target();
  if (const char* const folder = std::getenv("SHARDPLAN_FUZZ_SEEDS")) {
    write_seeds(target, folder);
    std::exit(EXIT_SUCCESS);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int kLeaveOutOfCorpus = -1;
  try {
    may_refuse([&] { chosen_target().check({reinterpret_cast<const char*>(data), size}); });
  } catch (const Cancelled&) {
    return kLeaveOutOfCorpus;
  }
  return 0;
}

// One change in eight ignores the input's structure, to test its syntax.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Dice dice(seed, LLVMFuzzerMutate);
  if (dice.one_in(8)) return LLVMFuzzerMutate(data, size, most);
  const std::string mutant =
      mutated({reinterpret_cast<const char*>(data), size}, chosen_target().prototype, dice);
  if (mutant.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(mutant, data);
  return mutant.size();
}
// NOLINTEND(readability-identifier-naming)

}  // namespace shardplan::fuzz
