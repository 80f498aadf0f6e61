// Reads the dynamic sections of loaded libraries. To ask the loader instead could run their
// constructors early.
#pragma once

#include <string>

namespace gputap::rocm {

// Its SONAME, or nothing.
std::string name_of_library_with(const void* address);
bool is_exported_by_another(const char* symbol);

}  // namespace gputap::rocm
