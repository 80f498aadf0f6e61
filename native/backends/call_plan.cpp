#include "backends/call_plan.h"

#include <fnmatch.h>

#include <algorithm>

namespace gputap::backends {
namespace {

constexpr size_t kLongestText = 4096;

struct RolePattern {
  const char* pattern;
  CallPlan::Role role;
};

// Made from gputap/runtime_calls.py.
#include "roles.inc"

template <class Names>
bool is_one_of(std::string_view name, const Names& names) {
  return std::find(std::begin(names), std::end(names), name) != std::end(names);
}

std::string enum_template(const EnumValue* values) {
  std::string text;
  for (; values && values->name; ++values)
    text += std::to_string(values->value) + '\t' + values->name + '\n';
  return "%e" + std::to_string(host->intern(text.data(), text.size())) + ';';
}

std::string template_of(const Field& field) {
  switch (field.kind) {
    case Field::kSigned:
      return "%d";
    case Field::kUnsigned:
      return "%u";
    case Field::kPointer:
      return "%p";
    case Field::kFloat:
      return "%f";
    case Field::kEnum:
      return enum_template(field.values);
    case Field::kDim3:
      return "{x=%u, y=%u, z=%u}";
    case Field::kText:
      return "%s";
    default:
      return "{...}";
  }
}

uint64_t read_word(const Field& field, const char* place) {
  if (field.kind == Field::kFloat) {
    const double value = field.size == 4 ? load<float>(place) : load<double>(place);
    return load<uint64_t>(reinterpret_cast<const char*>(&value));
  }
  if (field.kind == Field::kText) {
    const char* text = load<const char*>(place);
    return text ? host->intern(text, strnlen(text, kLongestText)) : 0;
  }
  const bool is_signed = field.kind == Field::kSigned || field.kind == Field::kEnum;
  switch (field.size) {
    case 8:
      return load<uint64_t>(place);
    case 4:
      return is_signed ? int64_t{load<int32_t>(place)} : load<uint32_t>(place);
    case 2:
      return is_signed ? int64_t{load<int16_t>(place)} : load<uint16_t>(place);
    default:
      return is_signed ? int64_t{load<int8_t>(place)} : load<uint8_t>(place);
  }
}

void read_field(const Field& field, const char* place, uint64_t* words) {
  if (field.kind == Field::kDim3)
    for (int axis = 0; axis < 3; ++axis) words[axis] = load<uint32_t>(place + 4 * axis);
  else if (field.kind != Field::kOpaque)
    words[0] = read_word(field, place);
}

std::vector<CallPlan::PlainWord> plain_words_of(const Field* field) {
  std::vector<CallPlan::PlainWord> words;
  for (; field->name; ++field) {
    const bool is_unsigned = field->kind == Field::kUnsigned || field->kind == Field::kPointer;
    const bool is_plain = field->kind == Field::kDim3 || (is_unsigned && field->size >= 4);
    if (!is_plain || field->place != Field::kInParameters) return {};
    for (int word = 0; word < words_of(*field); ++word)
      words.push_back({uint16_t(field->offset + 4 * word), field->size == 8});
  }
  return words;
}

}  // namespace

CallPlan::Role role_of(std::string_view name) {
  const std::string text(name);
  for (const auto& [pattern, role] : kRoles)
    if (fnmatch(pattern, text.c_str(), 0) == 0) return role;
  return CallPlan::kOther;
}

void set_fields(CallPlan& plan, const Field* fields) {
  plan.fields = fields;
  plan.plain_words = plain_words_of(fields);
  for (const Field* field = plan.fields; field->name; ++field) {
    const std::string_view name = field->name;
    if (is_one_of(name, kStreamNames)) plan.stream = field;
    if (is_one_of(name, kEventNames)) plan.event = field;
    plan.has_outputs |= field->place == Field::kOutput;
  }
}

const char* place_of(const Field& field, const void* parameters) {
  if (!parameters) return nullptr;
  const char* place = static_cast<const char*>(parameters) + field.offset;
  if (field.place == Field::kInParameters) return place;
  place = load<const char*>(place);
  return place ? place + field.member_offset : nullptr;
}

int words_of(const Field& field) {
  return field.kind == Field::kOpaque ? 0 : field.kind == Field::kDim3 ? 3 : 1;
}

wire::TextId send_signature(CallPlan& plan) {
  const uint64_t recording = host->recording_id();
  std::string text = std::string(plan.category) + '\n';
  text += plan.name + '\n' + enum_template(plan.results) + '\n';
  for (const Field* field = plan.fields; field->name; ++field)
    text += std::string(field->name) + '\t' + field->type + '\t' + template_of(*field) + '\n';
  const wire::TextId id = host->intern(text.data(), text.size());
  plan.signature = recording << 32 | id;
  return id;
}

__attribute__((flatten)) uint32_t read_any_inputs(const CallPlan& plan, const void* parameters,
                                                  wire::Call& call) {
  auto* const first = reinterpret_cast<uint64_t*>(&call + 1);
  uint64_t* words = first;
  for (const Field* field = plan.fields; field->name; words += words_of(*field++)) {
    if (const char* place =
            field->place == Field::kOutput ? nullptr : place_of(*field, parameters)) {
      read_field(*field, place, words);
    } else {
      std::fill_n(words, words_of(*field), 0);
      call.unknown_arguments |= 1U << (field - plan.fields);
    }
  }
  return (words - first) * sizeof *words;
}

void read_outputs(const CallPlan& plan, const void* parameters, wire::Call& call) {
  auto* words = reinterpret_cast<uint64_t*>(&call + 1);
  for (const Field* field = plan.fields; field->name; words += words_of(*field++)) {
    const char* place = field->place == Field::kOutput ? place_of(*field, parameters) : nullptr;
    if (!place) continue;
    read_field(*field, place, words);
    call.unknown_arguments &= ~(1U << (field - plan.fields));
  }
}

uint64_t read_handle(const Field* field, const void* parameters) {
  const char* place = field ? place_of(*field, parameters) : nullptr;
  return place ? load<uint64_t>(place) : 0;
}

}  // namespace gputap::backends
