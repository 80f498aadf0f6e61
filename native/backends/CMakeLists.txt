# What the CUDA and ROCm back ends share. Each links a copy of its own.
add_library(gputap_backends STATIC EXCLUDE_FROM_ALL
  call_plan.cpp captures.cpp import_slots.cpp process.cpp)
target_compile_definitions(gputap_backends PRIVATE GPUTAP_DISABLE)
