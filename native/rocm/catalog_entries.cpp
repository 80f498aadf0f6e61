// The parameters of the calls that affect a program's speed. The SDK describes the others itself;
// through HIP's hook they have only their names.
#include "rocm/catalog.h"

namespace gputap::rocm::catalog {

const std::vector<Entry>& entries() {
  static const auto* all = new std::vector<Entry>{
      {"hipDeviceCanAccessPeer", "out int* canAccessPeer, int deviceId, int peerDeviceId"},
      {"hipDeviceDisablePeerAccess", "int peerDeviceId"},
      {"hipDeviceEnablePeerAccess", "int peerDeviceId, unsigned int flags"},
      {"hipDeviceGet", "out hipDevice_t* device, int ordinal"},
      {"hipDeviceGetAttribute", "out int* pi, hipDeviceAttribute_t attr, int deviceId"},
      {"hipDeviceGetStreamPriorityRange", "out int* leastPriority, out int* greatestPriority"},
      {"hipDeviceTotalMem", "out size_t* bytes, hipDevice_t device"},
      {"hipDriverGetVersion", "out int* driverVersion"},
      {"hipDrvLaunchKernelEx",
       "const HIP_LAUNCH_CONFIG* config, hipFunction_t f, void** params, void** extra"},
      {"hipEventCreate", "out hipEvent_t* event"},
      {"hipEventCreateWithFlags", "out hipEvent_t* event, unsigned int flags"},
      {"hipEventDestroy hipEventQuery hipEventSynchronize", "hipEvent_t event"},
      {"hipEventElapsedTime", "out float* ms, hipEvent_t start, hipEvent_t stop"},
      {"hipEventRecord", "hipEvent_t event, hipStream_t stream"},
      {"hipEventRecordWithFlags", "hipEvent_t event, hipStream_t stream, unsigned int flags"},
      {"hipExtLaunchKernel",
       "const void* function_address, dim3 numBlocks, dim3 dimBlocks, void** args, size_t "
       "sharedMemBytes, hipStream_t stream, hipEvent_t startEvent, hipEvent_t stopEvent, int "
       "flags"},
      {"hipExtMallocWithFlags", "out void** ptr, size_t sizeBytes, unsigned int flags"},
      {"hipExtModuleLaunchKernel",
       "hipFunction_t f, unsigned int globalWorkSizeX, unsigned int globalWorkSizeY, unsigned int "
       "globalWorkSizeZ, unsigned int localWorkSizeX, unsigned int localWorkSizeY, unsigned int "
       "localWorkSizeZ, size_t sharedMemBytes, hipStream_t hStream, void** kernelParams, void** "
       "extra, hipEvent_t startEvent, hipEvent_t stopEvent, unsigned int flags"},
      {"hipExtStreamCreateWithCUMask",
       "out hipStream_t* stream, unsigned int cuMaskSize, const unsigned int* cuMask"},
      {"hipFree hipFreeHost hipHostFree", "void* ptr"},
      {"hipFreeAsync", "void* dev_ptr, hipStream_t stream"},
      {"hipFuncGetAttribute", "out int* value, hipFunction_attribute attrib, hipFunction_t hfunc"},
      {"hipFuncGetAttributes", "hipFuncAttributes* attr, const void* func"},
      {"hipFuncSetAttribute", "const void* func, hipFuncAttribute attr, int value"},
      {"hipGetDevice", "out int* deviceId"},
      {"hipGetDeviceCount", "out int* count"},
      {"hipGetDeviceFlags", "out unsigned int* flags"},
      {"hipGetDevicePropertiesR0600", "hipDeviceProp_tR0600* prop, int deviceId"},
      {"hipGetFuncBySymbol", "out hipFunction_t* functionPtr, const void* symbolPtr"},
      {"hipGetSymbolAddress", "out void** devPtr, const void* symbol"},
      {"hipGetSymbolSize", "out size_t* size, const void* symbol"},
      {"hipGraphClone", "out hipGraph_t* pGraphClone, hipGraph_t originalGraph"},
      {"hipGraphCreate", "out hipGraph_t* pGraph, unsigned int flags"},
      {"hipGraphDestroy", "hipGraph_t graph"},
      {"hipGraphExecDestroy", "hipGraphExec_t graphExec"},
      {"hipGraphExecUpdate",
       "hipGraphExec_t hGraphExec, hipGraph_t hGraph, hipGraphNode_t* hErrorNode_out, "
       "hipGraphExecUpdateResult* updateResult_out"},
      {"hipGraphInstantiate",
       "out hipGraphExec_t* pGraphExec, hipGraph_t graph, hipGraphNode_t* pErrorNode, char* "
       "pLogBuffer, size_t bufferSize"},
      {"hipGraphInstantiateWithFlags",
       "out hipGraphExec_t* pGraphExec, hipGraph_t graph, unsigned long long flags"},
      {"hipGraphInstantiateWithParams",
       "out hipGraphExec_t* pGraphExec, hipGraph_t graph, hipGraphInstantiateParams* "
       "instantiateParams"},
      {"hipGraphLaunch hipGraphUpload", "hipGraphExec_t graphExec, hipStream_t stream"},
      {"hipHccModuleLaunchKernel",
       "hipFunction_t f, unsigned int globalWorkSizeX, unsigned int globalWorkSizeY, unsigned int "
       "globalWorkSizeZ, unsigned int blockDimX, unsigned int blockDimY, unsigned int blockDimZ, "
       "size_t sharedMemBytes, hipStream_t hStream, void** kernelParams, void** extra, hipEvent_t "
       "startEvent, hipEvent_t stopEvent"},
      {"hipHostAlloc hipHostMalloc", "out void** ptr, size_t size, unsigned int flags"},
      {"hipHostGetDevicePointer", "out void** devPtr, void* hstPtr, unsigned int flags"},
      {"hipHostGetFlags", "out unsigned int* flagsPtr, void* hostPtr"},
      {"hipHostRegister", "void* hostPtr, size_t sizeBytes, unsigned int flags"},
      {"hipHostUnregister", "void* hostPtr"},
      {"hipInit hipSetDeviceFlags", "unsigned int flags"},
      {"hipLaunchByPtr", "const void* hostFunction"},
      {"hipLaunchCooperativeKernel",
       "const void* f, dim3 gridDim, dim3 blockDimX, void** kernelParams, unsigned int "
       "sharedMemBytes, hipStream_t stream"},
      {"hipLaunchHostFunc", "hipStream_t stream, hipHostFn_t fn, void* userData"},
      {"hipLaunchKernel",
       "const void* function_address, dim3 numBlocks, dim3 dimBlocks, void** args, size_t "
       "sharedMemBytes, hipStream_t stream"},
      {"hipLaunchKernelExC", "const hipLaunchConfig_t* config, const void* fPtr, void** args"},
      {"hipMalloc hipMallocHost hipMemAllocHost", "out void** ptr, size_t size"},
      {"hipMallocAsync", "out void** dev_ptr, size_t size, hipStream_t stream"},
      {"hipMallocFromPoolAsync",
       "out void** dev_ptr, size_t size, hipMemPool_t mem_pool, hipStream_t stream"},
      {"hipMallocManaged", "out void** dev_ptr, size_t size, unsigned int flags"},
      {"hipMallocPitch", "out void** ptr, out size_t* pitch, size_t width, size_t height"},
      {"hipMemAddressFree", "void* devPtr, size_t size"},
      {"hipMemAddressReserve",
       "out void** ptr, size_t size, size_t alignment, void* addr, unsigned long long flags"},
      {"hipMemAdvise", "const void* dev_ptr, size_t count, hipMemoryAdvise advice, int device"},
      {"hipMemCreate",
       "out hipMemGenericAllocationHandle_t* handle, size_t size, const hipMemAllocationProp* "
       "prop, unsigned long long flags"},
      {"hipMemGetAddressRange",
       "out hipDeviceptr_t* pbase, out size_t* psize, hipDeviceptr_t dptr"},
      {"hipMemGetInfo", "out size_t* free, out size_t* total"},
      {"hipMemMap",
       "void* ptr, size_t size, size_t offset, hipMemGenericAllocationHandle_t handle, unsigned "
       "long long flags"},
      {"hipMemPrefetchAsync", "const void* dev_ptr, size_t count, int device, hipStream_t stream"},
      {"hipMemPtrGetInfo", "void* ptr, out size_t* size"},
      {"hipMemRelease", "hipMemGenericAllocationHandle_t handle"},
      {"hipMemSetAccess", "void* ptr, size_t size, const hipMemAccessDesc* desc, size_t count"},
      {"hipMemUnmap", "void* ptr, size_t size"},
      {"hipMemcpy", "void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind"},
      {"hipMemcpy2D",
       "void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height, "
       "hipMemcpyKind kind"},
      {"hipMemcpy2DAsync",
       "void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height, "
       "hipMemcpyKind kind, hipStream_t stream"},
      {"hipMemcpy3D", "const hipMemcpy3DParms* p"},
      {"hipMemcpy3DAsync", "const hipMemcpy3DParms* p, hipStream_t stream"},
      {"hipMemcpyAsync hipMemcpyWithStream",
       "void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind, hipStream_t stream"},
      {"hipMemcpyDtoD", "hipDeviceptr_t dst, hipDeviceptr_t src, size_t sizeBytes"},
      {"hipMemcpyDtoDAsync",
       "hipDeviceptr_t dst, hipDeviceptr_t src, size_t sizeBytes, hipStream_t stream"},
      {"hipMemcpyDtoH", "void* dst, hipDeviceptr_t src, size_t sizeBytes"},
      {"hipMemcpyDtoHAsync", "void* dst, hipDeviceptr_t src, size_t sizeBytes, hipStream_t stream"},
      {"hipMemcpyFromSymbol",
       "void* dst, const void* symbol, size_t sizeBytes, size_t offset, hipMemcpyKind kind"},
      {"hipMemcpyFromSymbolAsync",
       "void* dst, const void* symbol, size_t sizeBytes, size_t offset, hipMemcpyKind kind, "
       "hipStream_t stream"},
      {"hipMemcpyHtoD", "hipDeviceptr_t dst, const void* src, size_t sizeBytes"},
      {"hipMemcpyHtoDAsync",
       "hipDeviceptr_t dst, const void* src, size_t sizeBytes, hipStream_t stream"},
      {"hipMemcpyParam2D", "const hip_Memcpy2D* pCopy"},
      {"hipMemcpyParam2DAsync", "const hip_Memcpy2D* pCopy, hipStream_t stream"},
      {"hipMemcpyPeer",
       "void* dst, int dstDeviceId, const void* src, int srcDeviceId, size_t sizeBytes"},
      {"hipMemcpyPeerAsync",
       "void* dst, int dstDeviceId, const void* src, int srcDevice, size_t sizeBytes, hipStream_t "
       "stream"},
      {"hipMemcpyToSymbol",
       "const void* symbol, const void* src, size_t sizeBytes, size_t offset, hipMemcpyKind kind"},
      {"hipMemcpyToSymbolAsync",
       "const void* symbol, const void* src, size_t sizeBytes, size_t offset, hipMemcpyKind kind, "
       "hipStream_t stream"},
      {"hipMemset", "void* dst, int value, size_t sizeBytes"},
      {"hipMemset2D", "void* dst, size_t pitch, int value, size_t width, size_t height"},
      {"hipMemset2DAsync",
       "void* dst, size_t pitch, int value, size_t width, size_t height, hipStream_t stream"},
      {"hipMemsetAsync", "void* dst, int value, size_t sizeBytes, hipStream_t stream"},
      {"hipMemsetD16", "hipDeviceptr_t dest, unsigned short value, size_t count"},
      {"hipMemsetD16Async",
       "hipDeviceptr_t dest, unsigned short value, size_t count, hipStream_t stream"},
      {"hipMemsetD32", "hipDeviceptr_t dest, int value, size_t count"},
      {"hipMemsetD32Async", "hipDeviceptr_t dst, int value, size_t count, hipStream_t stream"},
      {"hipMemsetD8", "hipDeviceptr_t dest, unsigned char value, size_t count"},
      {"hipMemsetD8Async",
       "hipDeviceptr_t dest, unsigned char value, size_t count, hipStream_t stream"},
      {"hipModuleGetFunction",
       "out hipFunction_t* function, hipModule_t module, const char* kname"},
      {"hipModuleGetGlobal",
       "out hipDeviceptr_t* dptr, out size_t* bytes, hipModule_t hmod, const char* name"},
      {"hipModuleLaunchCooperativeKernel",
       "hipFunction_t f, unsigned int gridDimX, unsigned int gridDimY, unsigned int gridDimZ, "
       "unsigned int blockDimX, unsigned int blockDimY, unsigned int blockDimZ, unsigned int "
       "sharedMemBytes, hipStream_t stream, void** kernelParams"},
      {"hipModuleLaunchKernel",
       "hipFunction_t f, unsigned int gridDimX, unsigned int gridDimY, unsigned int gridDimZ, "
       "unsigned int blockDimX, unsigned int blockDimY, unsigned int blockDimZ, unsigned int "
       "sharedMemBytes, hipStream_t stream, void** kernelParams, void** extra"},
      {"hipModuleLoad", "out hipModule_t* module, const char* fname"},
      {"hipModuleLoadData", "out hipModule_t* module, const void* image"},
      {"hipModuleLoadDataEx",
       "out hipModule_t* module, const void* image, unsigned int numOptions, hipJitOption* "
       "options, void** optionsValues"},
      {"hipModuleLoadFatBinary", "out hipModule_t* module, const void* fatbin"},
      {"hipModuleUnload", "hipModule_t module"},
      {"hipPointerGetAttribute", "void* data, hipPointer_attribute attribute, hipDeviceptr_t ptr"},
      {"hipPointerGetAttributes", "hipPointerAttribute_t* attributes, const void* ptr"},
      {"hipRuntimeGetVersion", "out int* runtimeVersion"},
      {"hipSetDevice", "int deviceId"},
      {"hipStreamAddCallback",
       "hipStream_t stream, hipStreamCallback_t callback, void* userData, unsigned int flags"},
      {"hipStreamAttachMemAsync",
       "hipStream_t stream, void* dev_ptr, size_t length, unsigned int flags"},
      {"hipStreamBeginCapture", "hipStream_t stream, hipStreamCaptureMode mode"},
      {"hipStreamBeginCaptureToGraph",
       "hipStream_t stream, hipGraph_t graph, const hipGraphNode_t* dependencies, const "
       "hipGraphEdgeData* dependencyData, size_t numDependencies, hipStreamCaptureMode mode"},
      {"hipStreamCreate", "out hipStream_t* stream"},
      {"hipStreamCreateWithFlags", "out hipStream_t* stream, unsigned int flags"},
      {"hipStreamCreateWithPriority", "out hipStream_t* stream, unsigned int flags, int priority"},
      {"hipStreamDestroy hipStreamQuery hipStreamSynchronize", "hipStream_t stream"},
      {"hipStreamEndCapture", "hipStream_t stream, out hipGraph_t* pGraph"},
      {"hipStreamGetFlags", "hipStream_t stream, out unsigned int* flags"},
      {"hipStreamGetPriority", "hipStream_t stream, out int* priority"},
      {"hipStreamIsCapturing", "hipStream_t stream, out hipStreamCaptureStatus* pCaptureStatus"},
      {"hipStreamWaitEvent", "hipStream_t stream, hipEvent_t event, unsigned int flags"},
      {"hipStreamWaitValue32",
       "hipStream_t stream, void* ptr, unsigned int value, unsigned int flags, unsigned int mask"},
      {"hipStreamWaitValue64",
       "hipStream_t stream, void* ptr, uint64_t value, unsigned int flags, uint64_t mask"},
      {"hipStreamWriteValue32",
       "hipStream_t stream, void* ptr, unsigned int value, unsigned int flags"},
      {"hipStreamWriteValue64",
       "hipStream_t stream, void* ptr, uint64_t value, unsigned int flags"},
      {"hipThreadExchangeStreamCaptureMode", "hipStreamCaptureMode* mode"},

      {"ncclAllGather",
       "const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype, "
       "ncclComm_t comm, hipStream_t stream"},
      {"ncclAllReduce",
       "const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t "
       "op, ncclComm_t comm, hipStream_t stream"},
      {"ncclAllToAll",
       "const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t "
       "comm, hipStream_t stream"},
      {"ncclBroadcast",
       "const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root, "
       "ncclComm_t comm, hipStream_t stream"},
      {"ncclReduce",
       "const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t "
       "op, int root, ncclComm_t comm, hipStream_t stream"},
      {"ncclReduceScatter",
       "const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype, "
       "ncclRedOp_t op, ncclComm_t comm, hipStream_t stream"},
      {"ncclRecv",
       "void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm, "
       "hipStream_t stream"},
      {"ncclSend",
       "const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm, "
       "hipStream_t stream"},
      {"ncclCommInitRank", "out ncclComm_t* newcomm, int nranks, ncclUniqueId commId, int myrank"},
  };
  return *all;
}

}  // namespace gputap::rocm::catalog
