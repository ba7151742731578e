// Layouts, and the steps between them.
#pragma once

#include <string_view>
#include <vector>

#include "planner/verify/validator/inspection.h"

namespace shardplan {

// Whether the layout suits the shape and the device matrix, and is in normal form, so that layouts
// can be compared as values. If not, that is a fault.
bool check_layout_form(Inspection& inspection, const FaultPlace& place, const Layout& layout,
                       const Shape& shape);

// What a list of steps must achieve. Both layouts have a good form.
struct Errand {
  const Shape& shape;
  int element_bytes = 0;
  const Layout& from;
  const Layout& to;
};

// The steps chain from one end to the other, and each does what its kind says.
void check_steps(Inspection& inspection, const FaultPlace& place, const std::vector<Step>& steps,
                 const Errand& errand);

// The width in which a tensor's gradient travels.
int sent_gradient_bytes(const Plan& plan, const Tensor& tensor);

// "all-gather"
std::string_view step_kind_text(StepKind kind);

}  // namespace shardplan
