#include <algorithm>
#include <iterator>
#include <memory>

#include <google/protobuf/message.h>
#include <google/protobuf/reflection.h>

#include "shardplan/v1/graph.pb.h"
#include "tests/fuzz/mutation.h"

namespace shardplan::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// A field, set or not. `index` is -1 unless it is an item of a list.
struct Slot {
  Message* owner = nullptr;
  const FieldDescriptor* field = nullptr;
  int index = -1;
};

struct MessageParts {
  std::vector<Slot> set;
  std::vector<Slot> all;
  std::vector<std::string> words;
};

void list_slots(Message& message, MessageParts& parts);

void list_value(const Slot& slot, MessageParts& parts) {
  const auto& [owner, field, index] = slot;
  const Reflection& reflection = *owner->GetReflection();
  parts.set.push_back(slot);
  if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
    list_slots(index < 0 ? *reflection.MutableMessage(owner, field)
                         : *reflection.MutableRepeatedMessage(owner, field, index),
               parts);
  } else if (field->type() == FieldDescriptor::TYPE_STRING) {
    parts.words.push_back(index < 0 ? reflection.GetString(*owner, field)
                                    : reflection.GetRepeatedString(*owner, field, index));
  }
}

void list_slots(Message& message, MessageParts& parts) {
  const Reflection& reflection = *message.GetReflection();
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const FieldDescriptor* const field = message.GetDescriptor()->field(number);
    parts.all.push_back({&message, field});
    if (field->is_repeated()) {
      const int size = reflection.FieldSize(message, field);
      for (int index = 0; index < size; ++index) list_value({&message, field, index}, parts);
    } else if (reflection.HasField(message, field)) {
      list_value({&message, field}, parts);
    }
  }
}

// Sets a single field or an item of a list, or adds an item, to what `change` makes of the old.
template <typename Value, typename Change>
void change_scalar(const Slot& slot,
                   Value (Reflection::*get)(const Message&, const FieldDescriptor*) const,
                   void (Reflection::*set)(Message*, const FieldDescriptor*, Value) const,
                   Change change) {
  const auto& [owner, field, index] = slot;
  const Reflection& reflection = *owner->GetReflection();
  if (!field->is_repeated()) {
    (reflection.*set)(owner, field, static_cast<Value>(change((reflection.*get)(*owner, field))));
    return;
  }
  const auto list = reflection.GetMutableRepeatedFieldRef<Value>(owner, field);
  if (index < 0) {
    list.Add(static_cast<Value>(change(Value())));
  } else {
    list.Set(index, static_cast<Value>(change(list.Get(index))));
  }
}

void change_submessage(const Slot& slot, const MessageParts& parts, Dice& dice) {
  const auto& [owner, field, index] = slot;
  const Reflection& reflection = *owner->GetReflection();
  if (!field->is_repeated()) {
    reflection.MutableMessage(owner, field);
    return;
  }
  // A new item is a copy of any other message of its type.
  std::vector<const Message*> alike;
  for (const Slot& other : parts.all) {
    if (other.owner->GetDescriptor() == field->message_type()) alike.push_back(other.owner);
  }
  Message* const added = reflection.AddMessage(owner, field);
  if (!alike.empty()) added->ParseFromString(dice.pick(alike)->SerializeAsString());
}

void change_value(const Slot& slot, const MessageParts& parts, Dice& dice) {
  const auto integer = [&](auto old) { return dice.integer(static_cast<int64_t>(old)); };
  switch (slot.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      change_scalar(slot, &Reflection::GetInt32, &Reflection::SetInt32, integer);
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      change_scalar(slot, &Reflection::GetInt64, &Reflection::SetInt64, integer);
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      change_scalar(slot, &Reflection::GetUInt64, &Reflection::SetUInt64, integer);
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      change_scalar(slot, &Reflection::GetEnumValue, &Reflection::SetEnumValue,
                    [&](int) { return dice.below(slot.field->enum_type()->value_count() + 1); });
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      change_scalar(slot, &Reflection::GetDouble, &Reflection::SetDouble,
                    [&](double old) { return dice.real(old); });
      break;
    case FieldDescriptor::CPPTYPE_FLOAT:
      change_scalar(slot, &Reflection::GetFloat, &Reflection::SetFloat,
                    [&](float old) { return static_cast<float>(dice.real(old)); });
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      change_scalar(slot, &Reflection::GetBool, &Reflection::SetBool,
                    [](bool old) { return !old; });
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      change_scalar(
          slot, &Reflection::GetString, &Reflection::SetString, [&](const std::string& old) {
            return slot.field->type() == FieldDescriptor::TYPE_BYTES ? mutated(old, nullptr, dice)
                                                                     : dice.word(old, parts.words);
          });
      break;
    default:  // the API and ONNX have no other kind of number
      change_submessage(slot, parts, dice);
  }
}

void change_slot(const Slot& slot, const MessageParts& parts, Dice& dice) {
  const auto& [owner, field, index] = slot;
  const Reflection& reflection = *owner->GetReflection();
  if (!dice.one_in(5)) {
    change_value(slot, parts, dice);
  } else if (index < 0) {
    reflection.ClearField(owner, field);
  } else {
    reflection.SwapElements(owner, field, index, reflection.FieldSize(*owner, field) - 1);
    if (dice.one_in(2)) reflection.RemoveLast(owner, field);
  }
}

// Changes a number wherever it stands, so that lengths which must agree still do.
void change_everywhere(const MessageParts& parts, Dice& dice) {
  std::vector<Slot> slots;
  std::ranges::copy_if(parts.set, std::back_inserter(slots), [](const Slot& slot) {
    return slot.field->cpp_type() == FieldDescriptor::CPPTYPE_INT64;
  });
  if (slots.empty()) return;
  int64_t from = 0;
  change_scalar(dice.pick(slots), &Reflection::GetInt64, &Reflection::SetInt64,
                [&](int64_t old) { return from = old; });
  const int64_t to = dice.integer(from);
  for (const Slot& slot : slots) {
    change_scalar(slot, &Reflection::GetInt64, &Reflection::SetInt64,
                  [&](int64_t old) { return old == from ? to : old; });
  }
}

v1::Graph* graph_among(const MessageParts& parts) {
  for (const Slot& slot : parts.all) {
    if (auto* const graph = dynamic_cast<v1::Graph*>(slot.owner)) return graph;
  }
  return nullptr;
}

}  // namespace

std::optional<std::string> mutated_message(const std::string& input, const Message& prototype,
                                           Dice& dice) {
  const std::unique_ptr<Message> message(prototype.New());
  if (!message->ParseFromString(input)) return std::nullopt;
  MessageParts parts;
  list_slots(*message, parts);
  v1::Graph* const graph = graph_among(parts);
  if (graph != nullptr && dice.one_in(4)) {
    grow_graph(*graph, dice);
  } else if (dice.one_in(4)) {
    change_everywhere(parts, dice);
  } else {
    change_slot(dice.pick(parts.set.empty() || dice.one_in(2) ? parts.all : parts.set), parts,
                dice);
  }
  return message->SerializeAsString();
}

}  // namespace shardplan::fuzz
