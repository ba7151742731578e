#include "server/verifying.h"

#include <memory>

#include <google/protobuf/util/message_differencer.h>

#include "base/within.h"
#include "planner/verify/verify.h"
#include "server/plan_file.h"
#include "server/plan_writing.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;

// Turns the first few differences between two messages into faults.
class MismatchList final : public MessageDifferencer::Reporter {
 public:
  using Path = std::vector<MessageDifferencer::SpecificField>;

  void ReportAdded(const Message& /*a*/, const Message& /*b*/, const Path& path) override {
    add(path);
  }
  void ReportDeleted(const Message& /*a*/, const Message& /*b*/, const Path& path) override {
    add(path);
  }
  // This also comes for each message that holds a difference.
  void ReportModified(const Message& /*a*/, const Message& /*b*/, const Path& path) override {
    if (path.back().field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) add(path);
  }

  const std::vector<std::string>& faults() const { return faults_; }

 private:
  static constexpr size_t kMostMismatches = 20;

  void add(const Path& path) {
    if (faults_.size() == kMostMismatches) return;
    std::string place;
    for (const MessageDifferencer::SpecificField& part : path) {
      place += (place.empty() ? "" : ".") + part.field->name();
      if (part.field->is_repeated()) place += fmt::format("[{}]", part.index);
    }
    faults_.push_back(place + " does not match the plan's content");
  }

  std::vector<std::string> faults_;
};

// Skips the fields of later versions; and all that is left, once a stop is requested.
class FieldSkipper final : public MessageDifferencer::IgnoreCriteria {
 public:
  using Field = MessageDifferencer::SpecificField;

  explicit FieldSkipper(const std::stop_token& stop) : stop_(stop) {}

  bool IsIgnored(const Message& /*a*/, const Message& /*b*/, const FieldDescriptor* /*field*/,
                 const std::vector<Field>& /*path*/) override {
    return stop_.stop_requested();
  }
  bool IsUnknownFieldIgnored(const Message& /*a*/, const Message& /*b*/, const Field& /*field*/,
                             const std::vector<Field>& /*path*/) override {
    return true;
  }

 private:
  const std::stop_token& stop_;
};

// The fingerprint, counts, shard shapes and halos must be those that writing the plan gives.
std::vector<std::string> derived_faults(const v1::Plan& given, const Plan& plan,
                                        const std::stop_token& stop) {
  v1::Plan written = to_message(plan, stop);
  if (given.has_pins()) *written.mutable_pins() = given.pins();
  *written.mutable_batch_dims() = given.batch_dims();
  if (given.SerializeAsString() == written.SerializeAsString()) return {};  // far quicker
  MismatchList mismatches;
  MessageDifferencer differencer;
  differencer.AddIgnoreCriteria(std::make_unique<FieldSkipper>(stop).release());
  differencer.ReportDifferencesTo(&mismatches);
  differencer.Compare(given, written);
  throw_if_stopped(stop);
  return mismatches.faults();
}

v1::Simulation write_simulation(const Simulation& simulation) {
  v1::Simulation message;
  message.set_devices(simulation.devices);
  message.set_micro_batches(simulation.micro_batches);
  message.set_collectives(simulation.collectives);
  message.set_output_error(simulation.output_error);
  message.set_gradient_error(simulation.gradient_error);
  fill(message.mutable_stand_ins(), simulation.stand_ins);
  return message;
}

v1::VerifyResponse verify_message(const v1::Plan& message, uint64_t seed,
                                  const std::stop_token& stop) {
  throw_if_stopped(stop);
  const Plan plan = from_message(message);
  const Verification verification = verify(plan, seed, stop);
  v1::VerifyResponse response;
  fill(response.mutable_faults(), verification.faults);
  // Only a plan that the validator accepts is safe to write.
  if (verification.faults.empty() || verification.simulation) {
    for (const std::string& fault : derived_faults(message, plan, stop)) response.add_faults(fault);
  }
  response.set_valid(response.faults().empty());
  if (verification.simulation) {
    *response.mutable_simulation() = write_simulation(*verification.simulation);
  }
  fill(response.mutable_notes(), verification.notes);
  response.set_fingerprint(message.fingerprint());
  response.set_devices(device_count(plan.device_matrix));
  response.set_operators(count(plan.graph.operators));
  response.set_groups(count(plan.groups));
  return response;
}

}  // namespace

v1::VerifyResponse answer_verify(const v1::VerifyRequest& request, const std::stop_token& stop) {
  if (request.has_plan()) return verify_message(request.plan(), request.seed(), stop);
  if (!request.has_file()) refuse("give a plan, or a file that holds one");
  return within(label_of(request.file(), "plan"), [&] {
    std::vector<std::string> warnings;
    const v1::Plan plan = parse_plan_file(request.file().content(), stop, warnings);
    v1::VerifyResponse response = verify_message(plan, request.seed(), stop);
    fill(response.mutable_warnings(), warnings);
    return response;
  });
}

}  // namespace shardplan
