#include "planner/explain/causes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace shardplan {
namespace {

const std::string& operator_name(const Decisions& decisions, OperatorId op) {
  return decisions.setting.model.graph().operators[op].name;
}

std::string axes_words(const Decisions& decisions, AxisSet axes) {
  return to_text(decisions.setting.mesh.matrix, axes);
}

// " (dp,_,tp)", or nothing for a whole scalar.
std::string layout_aside(const Decisions& decisions, const Layout& layout) {
  const std::string text = to_text(layout, decisions.setting.mesh.matrix);
  return text.empty() ? "" : fmt::format(" ({})", text);
}

// The dimensions that `axes` cut: "the sequence", "dimension 2".
std::string cut_dimensions(const Decisions& decisions, TensorId tensor, const Layout& layout,
                           AxisSet axes) {
  std::vector<std::string> words;
  for (int dim = 0; dim < count(layout.dims); ++dim) {
    if ((split_axes(layout.dims[dim]) & axes).empty()) continue;
    const Parts& parts = decisions.setting.model.structure.dims[tensor][dim];
    const bool batch = count_role(parts, Role::kBatch) > 0;
    const bool sequence = count_role(parts, Role::kSequence) > 0;
    if (batch && sequence) {
      words.emplace_back("the tokens");
    } else if (batch || sequence) {
      words.emplace_back(batch ? "the batch" : "the sequence");
    } else {
      words.push_back(fmt::format("dimension {}", dim));
    }
  }
  return fmt::format("{}", fmt::join(words, " and "));
}

// The two ends of a route.
struct Handover {
  TensorId tensor = 0;
  std::string giver;  // with its verb and object: "o_proj writes its output"
  const Layout* given = nullptr;
  std::string taker;
  const Layout* taken = nullptr;
};

std::string mismatch_sentence(const Decisions& decisions, const Handover& handover,
                              const Step& step) {
  const std::string axes = axes_words(decisions, step.axes);
  const auto cut_in = [&](const Layout& layout) {
    return cut_dimensions(decisions, handover.tensor, layout, step.axes);
  };
  std::string has = fmt::format("with {} split over {}", cut_in(step.from), axes);
  std::string needs = "the same shards on other devices";
  if (step.kind == StepKind::kAllReduce || step.kind == StepKind::kReduceScatter) {
    has = "as a sum pending over " + axes;
    needs = "the total";
  } else if (step.kind == StepKind::kPermute) {
    has = "in one order over " + axes;
  } else if (!split_axes(*handover.given).includes(step.axes) ||
             (step.kind == StepKind::kAllGather &&
              !(split_axes(*handover.taken) & step.axes).empty())) {
    has = "in one layout";
    needs = "another, on the way to which it moves along " + axes;
  } else if (step.kind == StepKind::kAllGather) {
    needs = "it gathered";
  } else {
    needs = cut_in(step.to) + " split instead";
  }
  return fmt::format("{} {}{}, and {} needs {}{}.", handover.giver, has,
                     layout_aside(decisions, *handover.given), handover.taker, needs,
                     layout_aside(decisions, *handover.taken));
}

const std::string& reader_name(const Decisions& decisions, const RoutedUse& use) {
  return operator_name(decisions, decisions.setting.model.uses[use.site].readers.front().op);
}

// Empty for a tensor that no operator writes.
std::string writer_name(const Decisions& decisions, const RoutedUse& use) {
  const Model& model = decisions.setting.model;
  const OperatorId writer = model.producers[use.tensor];
  if (writer == kNoOperator) return "";
  const bool carried = use.tensor != model.uses[use.site].tensor;
  return operator_name(decisions, writer) + (carried ? " of the repeat before" : "");
}

// Why the devices along `axes` each hold only a part of a parameter's gradient.
std::string partial_gradient_clause(const Decisions& decisions, AxisSet axes) {
  const AxisSet dp = set_of(decisions.setting.mesh.dp);
  return fmt::format("Each device along {} has the gradients of its own {}",
                     axes_words(decisions, axes),
                     dp.includes(axes) ? "samples" : "share of the work");
}

}  // namespace

std::string forward_cause(const Decisions& decisions, const RoutedUse& use, const Step& step) {
  const std::string writer = writer_name(decisions, use);
  return mismatch_sentence(
      decisions,
      {use.tensor, writer.empty() ? "It is loaded" : writer + " writes its output",
       &use.forward->steps.front().from, reader_name(decisions, use),
       &use.forward->steps.back().to},
      step);
}

std::string backward_cause(const Decisions& decisions, const RoutedUse& use, const Step& step) {
  const std::string writer = writer_name(decisions, use);
  return mismatch_sentence(decisions,
                           {use.tensor, reader_name(decisions, use) + " gives its input's gradient",
                            &use.backward->steps.front().from,
                            writer.empty() ? "the caller" : writer, &use.backward->steps.back().to},
                           step);
}

std::string regather_cause(const Decisions& decisions, const RoutedUse& use) {
  return fmt::format(
      "To save memory it is kept only as it came{}, and the backward of {} needs it as forward "
      "did{}.",
      layout_aside(decisions, use.forward->steps.front().from), reader_name(decisions, use),
      layout_aside(decisions, use.forward->steps.back().to));
}

std::string bucket_cause(const Decisions& decisions, const Bucket& bucket, const Step& step) {
  const int zero = decisions.choices.storage[bucket.parameters.front()].zero;
  const std::string axes = axes_words(decisions, bucket.axes);
  const bool for_zero = zero > 0 && !(decisions.setting.mesh.shard & bucket.axes).empty();
  const bool sums = step.kind == StepKind::kAllReduce || step.kind == StepKind::kReduceScatter;
  const std::string parts = partial_gradient_clause(decisions, bucket.axes);
  switch (bucket.phase) {
    case BucketPhase::kGather:
      if (for_zero && step.kind == StepKind::kAllGather) {
        return fmt::format(
            "ZeRO {} stores the weights split over {}, so every forward gathers them first.", zero,
            axes);
      }
      return fmt::format(
          "The weights are stored in one layout{} and used in another{}, so every forward moves "
          "them first.",
          layout_aside(decisions, step.from), layout_aside(decisions, step.to));
    case BucketPhase::kRegather:
      return "To save memory the gathered weights are dropped after forward, so every backward "
             "fetches them again.";
    case BucketPhase::kReduce:
      if (!sums)
        return "The gradients are kept in another layout than the weights are used in, so every "
               "backward moves them.";
      return fmt::format("{}. {} keeps only a shard of their sum, so every backward adds them up.",
                         parts, for_zero ? fmt::format("ZeRO {}", zero) : "It");
    case BucketPhase::kSync:
      if (!sums)
        return "The optimizer keeps its state in another layout than the gradients, so they move "
               "once a step.";
      return fmt::format(
          "{}, and the optimizer needs {} once a step.", parts,
          step.kind == StepKind::kAllReduce ? "their sum" : "its shard of their sum");
    case BucketPhase::kUpdate:
      break;
  }
  return fmt::format(
      "{}each device along {} updates only a shard of the weights, so the new ones are gathered "
      "once a step.",
      for_zero ? fmt::format("Under ZeRO {} ", zero) : "The optimizer's state is split: ", axes);
}

std::string halo_cause(const Decisions& decisions, OperatorId op, AxisSet axes, Pass pass) {
  return fmt::format(
      "{} slides a window along a dimension that is split over {}, so neighbours exchange {}.",
      operator_name(decisions, op), axes_words(decisions, axes),
      pass == Pass::kForward ? "their edges" : "the gradients of their edges");
}

std::string dispatch_cause(const Decisions& decisions, OperatorId op, AxisSet axes, Pass pass,
                           bool returning) {
  const bool forward = pass == Pass::kForward;
  const std::string_view out = forward ? "each token goes to the experts that it chose"
                                       : "the answers' gradients go to their experts";
  const std::string_view back =
      forward ? "their answers come back" : "the tokens' gradients come back";
  return fmt::format("{} has its experts split over {}, so {}.", operator_name(decisions, op),
                     axes_words(decisions, axes), returning ? back : out);
}

std::string exchange_cause(const Decisions& decisions, OperatorId op, const Exchange& exchange) {
  return fmt::format("{} is split over {}, and needs its \"{}\" from all those devices together.",
                     operator_name(decisions, op), axes_words(decisions, exchange.axes),
                     exchange.statistic);
}

std::string result_cause(const Decisions& decisions, TensorId output, const Step& step) {
  return fmt::format(
      "{} writes its output as a sum pending over {}, and the caller needs the total.",
      operator_name(decisions, decisions.setting.model.producers[output]),
      axes_words(decisions, step.axes));
}

std::string crossing_cause(Pass pass) {
  return pass == Pass::kForward
             ? "A pipeline stage ends here, and a later one reads it."
             : "A pipeline stage ends here, and its backward needs the gradient from the next.";
}

std::string tie_cause() {
  return "Several pipeline stages read this parameter, so they add up its gradients once a step.";
}

std::string recompute_cause(std::string_view forward_cause) {
  return fmt::format("To save memory the block's forward runs again in backward. {}",
                     forward_cause);
}

}  // namespace shardplan
