#include "server/allocating.h"

#include <algorithm>
#include <utility>

#include "base/within.h"
#include "planner/export/step_buffers.h"
#include "planner/placement/buffers/allocate.h"
#include "planner/placement/buffers/buffer_file.h"
#include "server/plan_file.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

AllocationOptions read_allocation_options(const v1::AllocateRequest& request, Instant arrival) {
  AllocationOptions options = {.seed = request.seed()};
  if (request.has_capacity()) options.capacity = request.capacity();
  if (request.has_time_limit_seconds()) {
    options.deadline = deadline_after(arrival, request.time_limit_seconds());
    options.work_budget = kUnlimitedAllocationWork;
  }
  if (request.has_work_budget()) options.work_budget = request.work_budget();
  if (request.capacity() < 0) {
    refuse("capacity (--capacity) must be 0 or more, not {}", request.capacity());
  }
  if (options.work_budget < 0) {
    refuse("work_budget (--work) must be 0 or more, not {}", options.work_budget);
  }
  return options;
}

NamedBuffer read_buffer_message(const v1::Buffer& message) {
  const auto read_gap = [](const v1::Buffer::Gap& gap) {
    return BufferGap{gap.lower(), gap.upper(), gap.begin(), gap.end()};
  };
  Buffer buffer = {.id = message.id(),
                   .lower = message.lower(),
                   .upper = message.upper(),
                   .size = message.size(),
                   .is_variable = message.variable(),
                   .alignment = message.alignment() == 0 ? 1 : message.alignment(),
                   .gaps = to_vector(message.gaps(), read_gap)};
  if (message.has_offset()) buffer.offset = message.offset();
  if (message.has_hint()) buffer.hint = message.hint();
  return {std::move(buffer), message.alias_of(), message.alias_offset(), message.after()};
}

BufferProblem read_buffer_messages(const v1::BufferProblem& message) {
  if (message.buffers_size() > kMostBuffers)
    refuse("the limit is {} buffers and gaps", kMostBuffers);
  std::vector<NamedBuffer> named = to_vector(message.buffers(), read_buffer_message);
  for (int number = 0; number < message.buffers_size(); ++number) named[number].number = number;
  return link_buffers(std::move(named), "buffer");
}

// After any byte-order mark, blanks and comments, JSON begins with a brace. A table may have
// comments above its header too.
bool holds_json(std::string_view content) {
  for (size_t at = 0;;) {
    at = content.find_first_not_of("\xEF\xBB\xBF \t\r\n", at);
    if (at == std::string_view::npos) return false;
    const std::string_view rest = content.substr(at);
    if (rest.starts_with("//")) {
      at = content.find_first_of("\r\n", at);
    } else if (rest.starts_with("/*")) {
      at = std::min(content.find("*/", at + 2), content.size()) + 2;
    } else {
      return rest.starts_with('{');
    }
  }
}

BufferProblem buffers_of_step(const Plan& plan, Rank rank, const std::stop_token& stop,
                              v1::AllocateResponse::Step& step) {
  BufferProblem problem = step_buffers(plan, rank, stop);
  const DeviceMatrix& matrix = plan.device_matrix;
  step.set_rank(rank);
  step.set_position(static_cast<int>(coordinates_at(matrix, position_of(matrix, rank)).front()));
  step.set_estimated_bytes(plan.estimate.peak_memory_bytes);
  step.set_memory_limit_bytes(plan.estimate.memory_limit_bytes);
  return problem;
}

// Notes the step and any warnings in the response.
BufferProblem buffers_to_allocate(const v1::AllocateRequest& request, const std::stop_token& stop,
                                  v1::AllocateResponse& response) {
  const std::string& content = request.file().content();
  std::vector<std::string> warnings;
  BufferProblem problem;
  if (request.has_plan() || holds_json(content)) {
    const Plan plan = request.has_plan()
                          ? valid_plan(request.plan(), stop)
                          : valid_plan(parse_plan_file(content, stop, warnings), stop);
    problem = buffers_of_step(plan, request.rank(), stop, *response.mutable_step());
  } else if (request.has_rank()) {
    refuse("a rank (--rank) is for a saved plan, and these are buffers");
  } else {
    problem = request.has_file() ? read_buffers(content, warnings, stop)
                                 : read_buffer_messages(request.problem());
  }
  if (request.has_alignment()) problem.alignment = request.alignment();
  fill(response.mutable_warnings(), warnings);
  return problem;
}

void write_allocation(const BufferProblem& problem, const Allocation& allocation,
                      v1::AllocateResponse& response) {
  for (size_t number = 0; number < problem.buffers.size(); ++number) {
    const Buffer& buffer = problem.buffers[number];
    v1::AllocateResponse::Placed& placed = *response.add_buffers();
    placed.set_id(buffer.id);
    placed.set_offset(allocation.offsets[number]);
    placed.set_size(buffer.size);
    placed.set_variable(buffer.is_variable);
  }
  response.set_size(allocation.size);
  response.set_lower_bound(allocation.lower_bound);
  response.set_optimal(allocation.is_optimal());
  response.set_variables_size(allocation.variables_size);
  response.set_live_load(allocation.live_load);
  response.set_heuristic_size(allocation.heuristic_size);
  response.set_work(allocation.work);
  response.set_out_of_time(allocation.out_of_time);
}

}  // namespace

v1::AllocateResponse answer_allocate(const v1::AllocateRequest& request, Instant arrival,
                                     const std::stop_token& stop) {
  AllocationOptions options = read_allocation_options(request, arrival);
  options.stop = stop;
  if (request.source_case() == v1::AllocateRequest::SOURCE_NOT_SET) {
    refuse("give a file, buffers or a plan to lay out");
  }
  return within(label_of(request.file(), request.has_plan() ? "plan" : "buffers"), [&] {
    const Instant start = std::chrono::steady_clock::now();
    v1::AllocateResponse response;
    const BufferProblem problem = buffers_to_allocate(request, stop, response);
    // Checking and writing the answer take a few times as long as reading did.
    if (options.deadline) *options.deadline -= 3 * (std::chrono::steady_clock::now() - start);
    const Allocation allocation = allocate(problem, options);
    write_allocation(problem, allocation, response);
    if (request.with_csv()) response.set_csv(write_buffers(problem, allocation.offsets));
    return response;
  });
}

}  // namespace shardplan
