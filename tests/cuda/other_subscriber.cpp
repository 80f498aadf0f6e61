// A profiler inside the program, which links CUPTI as PyTorch does.
#include <cupti.h>

extern "C" int subscribe() {
  CUpti_SubscriberHandle handle;
  return cuptiSubscribe(
      &handle, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
}
