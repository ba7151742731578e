// No field of a config is passed over in silence, unless it is known not to matter.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace shardplan {

// What an import has to say of a config, and the paths of the fields that it has accounted for.
struct ConfigNotes {
  std::vector<std::string> warnings;
  std::set<std::string, std::less<>> read;
};

// Adds a warning that names the fields of `config` that are on, were not read, and may bear on
// the model's time or memory.
void warn_of_unread_fields(const JsonField& config, ConfigNotes& notes);

// Throws BadInput with `reason`, and the command that plans the model nonetheless.
[[noreturn]] void refuse_for_capture(std::string_view reason);

}  // namespace shardplan
