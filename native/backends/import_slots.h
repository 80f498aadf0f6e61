// Redirects calls that loaded libraries make through their GOT.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace gputap::backends {

// A slot that holds neither `real` nor its lazy binding is another tool's, and is left alone.
struct ImportPatch {
  const char* name;
  uintptr_t real, replacement;
};

// Both return false if a slot could not be written.
bool patch_imports_of(const char* path, std::initializer_list<ImportPatch> patches);
// Of every library that links to this one.
bool patch_imports_of_users(const char* path, std::initializer_list<ImportPatch> patches);

}  // namespace gputap::backends
