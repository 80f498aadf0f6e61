// Gives the code object that FAKE_COMPILED names, whatever it is asked to compile.
#include <fstream>
#include <iterator>

#include "fake.h"

static std::string code;

extern "C" {
int hiprtcCreateProgram(void**, const char*, const char*, int, void*, void*) { return 0; }

int hiprtcCompileProgram(void*, int, const char**) {
  std::ifstream file(fake::setting("FAKE_COMPILED"), std::ios::binary);
  code.assign(std::istreambuf_iterator<char>(file), {});
  return code.empty();
}

int hiprtcGetCodeSize(void*, size_t* size) { return *size = code.size(), 0; }
int hiprtcGetCode(void*, char* place) { return code.copy(place, code.size()), 0; }
}
