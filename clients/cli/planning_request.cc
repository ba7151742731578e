#include "clients/cli/planning_request.h"

#include <filesystem>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/message_text.h"
#include "clients/cli/onnx_reading.h"
#include "clients/cli/request_parts.h"

namespace shardplan::cli {
namespace {

namespace fs = std::filesystem;

int64_t positive(int64_t value, std::string_view flag) {
  if (value < 1) refuse("{} must be at least 1, not {}", flag, value);
  return value;
}

v1::NamedDimension dimension_of(const std::string& text) {
  const size_t equals = text.rfind('=');
  const bool has_name = equals != 0 && equals != std::string::npos;
  const std::optional<int64_t> length =
      has_name ? parse_integer(trim(std::string_view(text).substr(equals + 1))) : std::nullopt;
  if (!length) refuse("--dim takes NAME=N, such as height=224, not {}", in_quotes(text));
  v1::NamedDimension dimension;
  dimension.set_name(printable(trim(std::string_view(text).substr(0, equals))));
  dimension.set_length(*length);
  return dimension;
}

v1::LayoutPin layout_pin_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    refuse("--pin takes GLOB=LAYOUT, such as '*.q_proj.weight=tp,_', not {}", in_quotes(text));
  }
  v1::LayoutPin pin;
  pin.set_glob(printable(text.substr(0, equals)));
  pin.set_layout(printable(text.substr(equals + 1)));
  return pin;
}

}  // namespace

std::string model_path(const PlanOptions& options) {
  std::error_code unreadable;  // read_file says so
  const bool is_folder = options.model != "-" && fs::is_directory(options.model, unreadable);
  return is_folder ? (fs::path(options.model) / "config.json").string() : options.model;
}

v1::ModelSource model_source(const PlanOptions& options) {
  v1::ModelSource source;
  *source.mutable_file() = model_file_at(model_path(options));
  if (options.sequence_length) {
    source.set_sequence_length(positive(*options.sequence_length, "--seq-len"));
  }
  for (const std::string& text : options.dimensions) *source.add_dimensions() = dimension_of(text);
  return source;
}

v1::Job job_of(const PlanOptions& options) {
  v1::Job job;
  if (options.global_batch) job.set_global_batch(positive(*options.global_batch, "--global-batch"));
  if (options.runtime) job.set_runtime(parse_choice<v1::Runtime>(*options.runtime, "--runtime"));
  if (options.optimizer) {
    job.set_optimizer(parse_choice<v1::Optimizer>(*options.optimizer, "--optimizer"));
  }
  if (options.attention) {
    job.set_attention(parse_choice<v1::AttentionKernel>(*options.attention, "--attention"));
  }
  if (options.precision) job.set_precision(printable(*options.precision));
  if (options.memory_limit)
    job.set_memory_limit_bytes(size_of_flag(*options.memory_limit, "--memory-limit"));
  if (options.headroom) job.set_headroom(*options.headroom);
  return job;
}

v1::Pins pins_of(const PinOptions& options) {
  v1::Pins pins;
  if (options.dp) pins.set_dp(*options.dp);
  if (options.tp) pins.set_tp(*options.tp);
  if (options.cp) pins.set_cp(*options.cp);
  if (options.ep) pins.set_ep(*options.ep);
  if (options.pp) pins.set_pp(*options.pp);
  if (options.virtual_stages) pins.set_virtual_stages(*options.virtual_stages);
  if (options.micro_batch) pins.set_micro_batch(*options.micro_batch);
  if (options.shard_degree) pins.set_shard_degree(*options.shard_degree);
  if (options.zero) pins.set_zero(*options.zero);
  if (options.sequence_parallel) pins.set_sequence_parallel(*options.sequence_parallel);
  if (options.recompute) {
    pins.set_recompute(parse_choice<v1::Recompute>(*options.recompute, "--recompute"));
  }
  for (const std::string& text : options.layouts) *pins.add_layouts() = layout_pin_of(text);
  if (options.target) pins.set_target(parse_choice<v1::Target>(*options.target, "--for"));
  return pins;
}

}  // namespace shardplan::cli
