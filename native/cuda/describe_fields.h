// Lets the compiler classify parameters. Only the generated tables include this.
#pragma once

#include <cupti.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "cuda/call_table.h"

namespace gputap::cuda {
// Local to each table, since two releases give one name to different types.
namespace {

template <class Type>
struct EnumNames {
  static constexpr const EnumValue* kValues = nullptr;
};

template <class Type>
constexpr Field::Kind kind_of(std::string_view spelling) {
  if (std::is_same_v<Type, const char*>) return Field::kText;
  if (std::is_same_v<Type, dim3>) return Field::kDim3;
  if (std::is_pointer_v<Type> || spelling.find("CUdeviceptr") != spelling.npos)
    return Field::kPointer;
  if (std::is_enum_v<Type>) return Field::kEnum;
  if (std::is_floating_point_v<Type>) return Field::kFloat;
  if (std::is_integral_v<Type>) return std::is_signed_v<Type> ? Field::kSigned : Field::kUnsigned;
  return Field::kOpaque;
}

template <class Type>
constexpr Field value_field(const char* name, const char* type, size_t offset, Field::Place place,
                            size_t member_offset = 0) {
  const Field::Kind kind = kind_of<Type>(type);
  const uint8_t size = kind == Field::kOpaque ? 0 : uint8_t(sizeof(Type));
  return {name, type, EnumNames<Type>::kValues, uint16_t(offset), uint16_t(member_offset), size,
          kind, place};
}

template <class Type>
constexpr Field parameter(const char* name, const char* type, size_t offset, bool may_follow) {
  using Target = std::remove_pointer_t<Type>;
  if constexpr (std::is_pointer_v<Type> && std::is_scalar_v<Target> && !std::is_const_v<Target> &&
                !std::is_same_v<Target, char> && !std::is_same_v<Target, unsigned char>) {
    if (may_follow) return value_field<Target>(name, type, offset, Field::kOutput);
  }
  return value_field<Type>(name, type, offset, Field::kInParameters);
}

template <class Type>
constexpr const char* kSpelling = std::is_same_v<Type, dim3> ? "dim3"
                                  : std::is_pointer_v<Type>  ? "CUstream"
                                  : sizeof(Type) == 8        ? "size_t"
                                                             : "unsigned int";

}  // namespace
}  // namespace gputap::cuda

#define ENUM_NAMES(Type, ...)                                              \
  template <>                                                              \
  struct EnumNames<Type> {                                                 \
    [[maybe_unused]] static constexpr EnumValue kList[] = {__VA_ARGS__{}}; \
    [[maybe_unused]] static constexpr const EnumValue* kValues = kList;    \
  };

#define FIELD(Call, name, type, may_follow) \
  parameter<decltype(Call::name)>(#name, type, offsetof(Call, name), may_follow)

#define MEMBER(Call, pointer, Struct, name)                                     \
  value_field<decltype(Struct::name)>(#name, kSpelling<decltype(Struct::name)>, \
                                      offsetof(Call, pointer), Field::kMember,  \
                                      offsetof(Struct, name))
