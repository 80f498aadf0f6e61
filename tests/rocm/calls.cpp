// Makes one round of HIP calls for each line of input. With no GPU they fail, but reach the hook.
#include <hip/hip_runtime_api.h>

#include <cstdio>

static void kernel() {}

int main() {
  const auto first = reinterpret_cast<hipStream_t>(0x1000), second = hipStream_t(0x2000);
  const auto event = reinterpret_cast<hipEvent_t>(0x3000);
  // With no GPU, the call that starts HIP 6.0 returns before it comes to the hook.
  (void)hipPeekAtLastError();
  for (char line[16]; std::fgets(line, sizeof line, stdin); std::fflush(stdout)) {
    void* memory = nullptr;
    hipFunction_t function = nullptr;
    float milliseconds = 0;
    int status = hipMalloc(&memory, 1ULL << 33);
    status &= hipMemcpyAsync((void*)0x10, (void*)0x20, 4096, hipMemcpyDeviceToHost, first);
    status &= hipLaunchKernel((void*)kernel, dim3(4, 5, 6), dim3(32, 2, 1), nullptr, 128, first);
    status &= hipModuleGetFunction(&function, hipModule_t(0x40), "it's a kernel");
    status &= hipModuleLaunchKernel(hipFunction_t(0x50), 1, 2, 3, 4, 5, 6, 7, second, {}, {});
    status &= hipEventRecord(event, first);
    status &= hipStreamWaitEvent(second, event, 0);
    status &= hipEventElapsedTime(&milliseconds, event, hipEvent_t(0x4000));
    status &= hipGetLastError();
    status &= hipDeviceSynchronize();
    std::printf("%d\n", status);
  }
}
