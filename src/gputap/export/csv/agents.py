"""The rows of agent_info.csv. Most columns are keys of an AMD agent's details."""

from collections.abc import Iterator
from typing import Any

from gputap.export.csv.cells import Cell, as_text
from gputap.store.reader import ProcessTrace, json_object

_NAMES = """Guid Node_Id Logical_Node_Id Agent_Type Cpu_Cores_Count Simd_Count Cpu_Core_Id_Base
Simd_Id_Base Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws Wave_Front_Size Num_Xcc
Cu_Count Array_Count Num_Shader_Banks Simd_Arrays_Per_Engine Cu_Per_Simd_Array Simd_Per_Cu
Max_Slots_Scratch_Cu Gfx_Target_Version Vendor_Id Device_Id Location_Id Domain Drm_Render_Minor
Num_Sdma_Engines Num_Sdma_Xgmi_Engines Num_Sdma_Queues_Per_Engine Num_Cp_Queues
Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute Sdma_Fw_Version Fw_Version Capability Cu_Per_Engine
Max_Waves_Per_Cu Family_Id Workgroup_Max_Size Grid_Max_Size Local_Mem_Size Hive_Id Gpu_Id
Workgroup_Max_Dim_X Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y
Grid_Max_Dim_Z Name Vendor_Name Product_Name Model_Name"""
COLUMNS = _NAMES.split()
_INNER_KEYS = {"sdma_fw_version": "uCodeSDMA", "fw_version": "uCode"}


def rows(process: ProcessTrace) -> Iterator[list[Cell]]:
    details = process.agent_details()
    for row in process.tables.rows("rocpd_info_agent"):
        facts = {"node_id": row["absolute_index"], "logical_node_id": row["logical_index"]}
        for key, value in json_object(details[row["id"]]).items():
            if isinstance(value, dict):
                facts |= {f"{key}_{inner}": part for inner, part in value.items()}
                value = value.get(_INNER_KEYS.get(key))
            facts[key] = value
        facts |= {**row, "guid": process.info.guid, "agent_type": row["type"]}
        yield [_cell(facts.get(column.lower())) for column in COLUMNS]


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return as_text(value)
    return value if isinstance(value, int | float) else None
