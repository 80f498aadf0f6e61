// Prints where the back end looks for each parameter, and the names that it gives to values.
#include <cstdio>
#include <sstream>

#include "rocm/catalog.h"

using namespace gputap::rocm::catalog;

int main() {
  for (const Entry& entry : entries()) {
    std::istringstream names{std::string(entry.names)};
    for (std::string call; names >> call;)
      for (const Layout layout : {kPlain, kHooked})
        for (const Field* field = fields_of(call, layout); field->name; ++field)
          std::printf("field\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\n", call.c_str(),
                      layout == kPlain ? "plain" : "hooked", field->name, field->type, field->place,
                      field->offset, field->member_offset, field->size);
  }
  for (const EnumValue* value :
       {kHipResults, kCopyKinds, kCaptureModes, kRcclResults, kRcclTypes, kRcclOperations})
    for (; value->name; ++value) std::printf("value\t%s\t%ld\n", value->name, value->value);
}
