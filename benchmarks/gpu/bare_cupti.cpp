// The floor: CUPTI with the records and callbacks that gputap turns on, and nothing done with them.
#include <cupti.h>

#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>

extern "C" int InitializeInjection() {
  CUpti_SubscriberHandle subscriber;
  cuptiSubscribe(
      &subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  for (const auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    const char* name;
    for (uint32_t id = 1; id < 2048; ++id)
      if (cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS &&
          (std::strstr(name, "Launch") || std::strstr(name, "Synchronize")))
        cuptiEnableCallback(1, subscriber, domain, id);
  }
  cuptiActivityRegisterTimestampCallback([] {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * uint64_t{1000000000} + time.tv_nsec;
  });
  cuptiActivityRegisterCallbacks(
      [](uint8_t** buffer, size_t* size, size_t* records) {
        *buffer = static_cast<uint8_t*>(std::malloc(*size = 1 << 20));
        *records = 0;
      },
      [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { std::free(buffer); });
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM})
    cuptiActivityEnable(kind);
  return 1;
}
