#include "framework/operators/inputs.h"

#include <algorithm>
#include <atomic>

namespace gputap::framework::operators {
namespace {

using Wire = wire::Operator;

// c10::IValue.
struct Value {
  union {
    const void* object;
    int64_t integer;
    bool boolean;
  };
  uint32_t tag;
};

constexpr size_t kMostInputs = 256, kMostDimensions = 64, kMostInlineDimensions = 5;
constexpr size_t kListItems = 16;  // the offset of the std::vector in c10::detail::ListImpl
// Dimensions, flags and a convolution's strides. Indices and sizes would make each call distinct.
constexpr int64_t kLargestValue = 32;
constexpr ptrdiff_t kLongestValueList = 8;
constexpr uint32_t kTensorsToCheck = 256;

std::atomic<uint32_t> checked_tensors;

class InputReader {
 public:
  InputReader(const PyTorch& pytorch, OperatorRecord& out)
      : pytorch_(pytorch), layout_(*pytorch.layout), out_(out) {}

  void add(const Value& value) {
    const auto& tag = layout_.tag;
    if (value.tag == tag.tensor) return add_tensor(value, true);
    if (value.tag == tag.list) return add_list(value.object);
    if (!is_small(value)) return out_.put(is_number(value) ? Wire::kScalar : Wire::kOther);
    out_.put(value.tag == tag.boolean ? Wire::kBool : Wire::kInt);
    out_.put(number_in(value));
  }

  bool is_as_expected = true;

 private:
  bool is_number(const Value& value) const {
    const auto& tag = layout_.tag;
    return value.tag == tag.integer || value.tag == tag.boolean || value.tag == tag.real ||
           value.tag == tag.complex;
  }

  bool is_small(const Value& value) const {
    return value.tag == layout_.tag.boolean ||
           (value.tag == layout_.tag.integer && value.integer >= -kLargestValue &&
            value.integer <= kLargestValue);
  }

  int64_t number_in(const Value& value) const {
    return value.tag == layout_.tag.boolean ? value.boolean : value.integer;
  }

  void add_tensor(const Value& value, bool with_strides) {
    enum Policy { kPlain, kCustomStrides };
    const void* tensor = value.object;
    const int policy = field_at<uint8_t>(tensor, layout_.tensor.policy) >> 2 & 3;
    const auto rank = field_at<size_t>(tensor, layout_.tensor.rank);
    // An undefined tensor has no device. A nested or a symbolic one has its sizes elsewhere.
    if (!field_at<uint8_t>(tensor, layout_.tensor.has_device) || policy > kCustomStrides ||
        rank > kMostDimensions || !is_as_expected)
      return out_.put(Wire::kOther);
    const char* stored = static_cast<const char*>(tensor) + layout_.tensor.rank + sizeof rank;
    const bool is_inline = rank <= kMostInlineDimensions;
    const int64_t* sizes =
        is_inline ? reinterpret_cast<const int64_t*>(stored) : field_at<const int64_t*>(stored, 0);
    const auto type = field_at<uint16_t>(tensor, layout_.tensor.type);
    if (checked_tensors.load(std::memory_order_relaxed) < kTensorsToCheck &&
        !check(value, rank, sizes, type))
      return;
    // A sparse tensor has no storage.
    with_strides &= policy == kPlain && field_at<const void*>(tensor, layout_.tensor.storage);
    const int64_t head[] = {with_strides ? Wire::kTensor : Wire::kSizedTensor, type, int64_t(rank)};
    out_.put(head, std::size(head));
    out_.put(sizes, rank);
    if (with_strides) out_.put(sizes + std::max(rank, kMostInlineDimensions), rank);
  }

  // A Value that holds a tensor is also the handle that PyTorch's C interface takes.
  bool check(const Value& value, int64_t rank, const int64_t* sizes, int32_t type) {
    int64_t true_rank;
    const int64_t* true_sizes;
    int32_t true_type;
    is_as_expected = pytorch_.get_rank(&value, &true_rank) == 0 && true_rank == rank &&
                     pytorch_.get_sizes(&value, &true_sizes) == 0 && true_sizes == sizes &&
                     pytorch_.get_type(&value, &true_type) == 0 && true_type == type;
    if (is_as_expected) checked_tensors.fetch_add(1, std::memory_order_relaxed);
    return is_as_expected;
  }

  void add_list(const void* list) {
    const auto* first = field_at<const Value*>(list, kListItems);
    const auto* last = field_at<const Value*>(list, kListItems + sizeof first);
    if (first != last && first->tag == layout_.tag.tensor) return add_tensors(first, last);
    if (first != last && !is_number(*first)) return out_.put(Wire::kOther);
    if (last - first > kLongestValueList ||
        !std::all_of(first, last, [&](const Value& item) { return is_small(item); }))
      return out_.put(Wire::kScalarList);
    out_.put(first != last && first->tag == layout_.tag.boolean ? Wire::kBoolList : Wire::kIntList);
    out_.put(last - first);
    for (const Value* item = first; item != last; ++item) out_.put(number_in(*item));
  }

  // An optimizer passes several lists of hundreds. One that does not fit is stored as empty.
  void add_tensors(const Value* first, const Value* last) {
    constexpr size_t kMostBytes = wire::kMaxRecordSize - 512;
    const size_t before = out_.used();
    out_.put(Wire::kTensorList);
    out_.put(last - first);
    for (const Value* item = first; item != last && out_.used() <= kMostBytes; ++item)
      item->tag == layout_.tag.tensor ? add_tensor(*item, false) : out_.put(Wire::kOther);
    if (out_.used() <= kMostBytes) return;
    out_.rewind(before);
    out_.put(Wire::kTensorList);
    out_.put(0);
  }

  const PyTorch& pytorch_;
  const Layout& layout_;
  OperatorRecord& out_;
};

}  // namespace

bool read_record(const PyTorch& pytorch, const void* record, OperatorRecord& out) {
  const auto& at = pytorch.layout->record;
  const auto thread = field_at<uint64_t>(record, at.thread);
  const auto scope = field_at<uint8_t>(record, at.scope);
  const auto sequence = field_at<int64_t>(record, at.sequence);
  const auto* inputs = field_at<const Value*>(record, at.inputs);
  const auto stored = field_at<size_t>(record, at.inputs + sizeof inputs);
  if (checked_tensors.load(std::memory_order_relaxed) < kTensorsToCheck &&
      (thread != pytorch.current_thread() || scope >= Callback::kScopes || sequence < -1 ||
       stored > UINT32_MAX || (stored && uintptr_t(inputs) % alignof(Value))))
    return false;

  // An interpreter passes its whole stack, with the arguments on top.
  const size_t count = std::min(stored, pytorch.input_count(record));
  InputReader reader(pytorch, out);
  for (size_t i = 0; i < std::min(count, kMostInputs); ++i) reader.add(inputs[stored - count + i]);
  if (out.is_full() || !reader.is_as_expected) out.rewind(0);
  if (!reader.is_as_expected) return false;
  out.fields.sequence = sequence;
  out.fields.is_backward = scope == Callback::kBackward;
  out.fields.sequence_thread =
      out.fields.is_backward ? field_at<uint64_t>(record, at.forward_thread) : thread;
  return true;
}

}  // namespace gputap::framework::operators
