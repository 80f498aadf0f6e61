// Uses NVTX's payload extension, first as NCCL's ncclCommInitRankConfig does.
#include <nvtx3/nvToolsExtPayload.h>

int main() {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  // The way in which Python's nvtx 0.2.12 decides whether to do anything at all.
  if (!nvtxDomainIsEnabled(domain)) return 1;

  struct Event {
    int rank;
    char message[8];
  } event{3, "message"};
  nvtxPayloadSchemaEntry_t entries[2] = {};
  entries[0].type = NVTX_PAYLOAD_ENTRY_TYPE_INT;
  entries[1].type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING;
  entries[1].flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
  entries[1].arrayOrUnionDetail = sizeof event.message;
  entries[1].offset = offsetof(Event, message);
  nvtxPayloadSchemaAttr_t schema = {};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  schema.name = "schema";
  schema.entries = entries;
  schema.numEntries = 2;
  const nvtxPayloadData_t named{nvtxPayloadSchemaRegister(domain, &schema), sizeof event, &event};
  schema.numEntries = 1;
  const nvtxPayloadData_t unnamed{nvtxPayloadSchemaRegister(domain, &schema), sizeof event, &event};

  nvtxEventAttributes_t attributes = {};
  attributes.version = NVTX_VERSION;
  attributes.size = sizeof attributes;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = "init";
  nvtxDomainRangePushEx(domain, &attributes);
  nvtxRangePopPayload(domain, &unnamed, 1);

  nvtxRangePushPayload(domain, &named, 1);
  nvtxDomainRangePop(domain);
  nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &unnamed, 1), nullptr, 0);
  nvtxMarkPayload(domain, &named, 1);
}
