// A value that is not named here is shown as its number.
#include "rocm/catalog.h"

namespace gputap::rocm::catalog {

// clang-format off
const EnumValue kHipResults[] = {
    {0, "hipSuccess"}, {1, "hipErrorInvalidValue"}, {2, "hipErrorOutOfMemory"},
    {3, "hipErrorNotInitialized"}, {4, "hipErrorDeinitialized"},
    {9, "hipErrorInvalidConfiguration"}, {12, "hipErrorInvalidPitchValue"},
    {13, "hipErrorInvalidSymbol"}, {17, "hipErrorInvalidDevicePointer"},
    {21, "hipErrorInvalidMemcpyDirection"}, {35, "hipErrorInsufficientDriver"},
    {53, "hipErrorPriorLaunchFailure"}, {98, "hipErrorInvalidDeviceFunction"},
    {100, "hipErrorNoDevice"}, {101, "hipErrorInvalidDevice"}, {200, "hipErrorInvalidImage"},
    {201, "hipErrorInvalidContext"}, {209, "hipErrorNoBinaryForGpu"},
    {214, "hipErrorECCNotCorrectable"}, {217, "hipErrorPeerAccessUnsupported"},
    {218, "hipErrorInvalidKernelFile"}, {301, "hipErrorFileNotFound"},
    {303, "hipErrorSharedObjectInitFailed"}, {304, "hipErrorOperatingSystem"},
    {400, "hipErrorInvalidHandle"}, {401, "hipErrorIllegalState"}, {500, "hipErrorNotFound"},
    {600, "hipErrorNotReady"}, {700, "hipErrorIllegalAddress"},
    {701, "hipErrorLaunchOutOfResources"}, {702, "hipErrorLaunchTimeOut"},
    {704, "hipErrorPeerAccessAlreadyEnabled"}, {705, "hipErrorPeerAccessNotEnabled"},
    {709, "hipErrorContextIsDestroyed"}, {710, "hipErrorAssert"},
    {712, "hipErrorHostMemoryAlreadyRegistered"}, {713, "hipErrorHostMemoryNotRegistered"},
    {719, "hipErrorLaunchFailure"}, {720, "hipErrorCooperativeLaunchTooLarge"},
    {801, "hipErrorNotSupported"}, {900, "hipErrorStreamCaptureUnsupported"},
    {901, "hipErrorStreamCaptureInvalidated"}, {902, "hipErrorStreamCaptureMerge"},
    {903, "hipErrorStreamCaptureUnmatched"}, {904, "hipErrorStreamCaptureUnjoined"},
    {905, "hipErrorStreamCaptureIsolation"}, {906, "hipErrorStreamCaptureImplicit"},
    {907, "hipErrorCapturedEvent"}, {908, "hipErrorStreamCaptureWrongThread"},
    {910, "hipErrorGraphExecUpdateFailure"}, {999, "hipErrorUnknown"}, {}};

const EnumValue kCopyKinds[] = {
    {0, "hipMemcpyHostToHost"}, {1, "hipMemcpyHostToDevice"}, {2, "hipMemcpyDeviceToHost"},
    {3, "hipMemcpyDeviceToDevice"}, {4, "hipMemcpyDefault"}, {1024, "hipMemcpyDeviceToDeviceNoCU"},
    {}};

const EnumValue kCaptureModes[] = {
    {0, "hipStreamCaptureModeGlobal"}, {1, "hipStreamCaptureModeThreadLocal"},
    {2, "hipStreamCaptureModeRelaxed"}, {}};

const EnumValue kRcclResults[] = {
    {0, "ncclSuccess"}, {1, "ncclUnhandledCudaError"}, {2, "ncclSystemError"},
    {3, "ncclInternalError"}, {4, "ncclInvalidArgument"}, {5, "ncclInvalidUsage"},
    {6, "ncclRemoteError"}, {7, "ncclInProgress"}, {}};

const EnumValue kRcclTypes[] = {
    {0, "ncclInt8"}, {1, "ncclUint8"}, {2, "ncclInt32"}, {3, "ncclUint32"}, {4, "ncclInt64"},
    {5, "ncclUint64"}, {6, "ncclFloat16"}, {7, "ncclFloat32"}, {8, "ncclFloat64"},
    {9, "ncclBfloat16"}, {}};

const EnumValue kRcclOperations[] = {
    {0, "ncclSum"}, {1, "ncclProd"}, {2, "ncclMax"}, {3, "ncclMin"}, {4, "ncclAvg"}, {}};
// clang-format on

}  // namespace gputap::rocm::catalog
