// The queries about the chip. host_calls.py answers.
#pragma once
#include <cstdint>
#include <string>
#include "pyasc/wire.h"

enum class NpuArch : uint32_t {
    DAV_1001 = 1001, DAV_2002 = 2002, DAV_2201 = 2201, DAV_3002 = 3002, DAV_3003 = 3003, DAV_3113 = 3113, DAV_3510 = 3510,
    DAV_5102 = 5102, DAV_RESV = 0xFFFF
};

namespace fe {
class PlatFormInfos;
}

namespace platform_ascendc {
enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_95 = ASCEND950, ASCEND910_55, ASCEND910_93, KIRINX90, KIRIN9030,
    RESERVED_VERSION = 99999
};
enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };

class PlatformAscendC {
    uint64_t reserved_ = 0;
    template <class... A> static uint64_t query(const char* name, A... arguments)
    {
        return pyasc::ask("platform", name, arguments...).template get<uint64_t>();
    }

public:
    PlatformAscendC(const fe::PlatFormInfos* = nullptr) {}
    uint32_t GetCoreNum() const { return query("get_core_num"); }
    uint32_t GetCoreNumAiv() const { return query("get_core_num_aiv"); }
    uint32_t GetCoreNumAic() const { return query("get_core_num_aic"); }
    uint32_t GetCoreNumVector() const { return query("get_core_num_vector"); }
    uint32_t GetLibApiWorkSpaceSize() const { return query("get_lib_api_work_space_size"); }
    uint32_t GetResCubeGroupWorkSpaceSize() const { return query("get_res_cube_group_work_space_size"); }
    uint32_t GetResGroupBarrierWorkSpaceSize() const { return query("get_res_group_barrier_work_space_size"); }
    uint32_t GetVecRegLen() const { return 256; }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t aic, uint32_t aiv) const { return query("calc_tsch_block_dim", slices, aic, aiv); }
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t aic, uint32_t aiv) const { return CalcTschBlockDim(slices, aic, aiv); }
    SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
    NpuArch GetCurNpuArch() const { return NpuArch::DAV_2201; }
    void ReserveLocalMemory(ReservedSize size) { reserved_ = 8192 << int(size); }
    void GetCoreMemSize(CoreMemType type, uint64_t& size) const
    {
        size = pyasc::ask("memory_size", int(type)).get<uint64_t>() - (type == CoreMemType::UB ? reserved_ : 0);
    }
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr)
    {
        static PlatformAscendC platform;
        return &platform;
    }
};

inline void put(pyasc::Wire wire, const PlatformAscendC&) { pyasc::put(wire, nullptr); }
}  // namespace platform_ascendc

namespace fe {
enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

class PlatFormInfos {
    platform_ascendc::PlatformAscendC chip_;

public:
    uint32_t GetCoreNum() const { return chip_.GetCoreNum(); }
    uint32_t GetCoreNumByType(const std::string& type) const
    {
        return type == "AiCore" || type == "CubeCore" ? chip_.GetCoreNumAic() : chip_.GetCoreNumAiv();
    }
    void GetLocalMemSize(LocalMemType type, uint64_t& size) const { chip_.GetCoreMemSize(platform_ascendc::CoreMemType(type), size); }
    bool GetPlatformRes(const std::string&, const std::string& key, std::string& value) const
    {
        const pyasc::Bytes text = pyasc::ask("platform_resource", key.c_str()).bytes;
        if (text.size) value.assign(static_cast<const char*>(text.data), text.size);
        return text.size;
    }
    bool GetPlatformResWithLock(const std::string& label, const std::string& key, std::string& value) const
    {
        return GetPlatformRes(label, key, value);
    }
};

struct PlatformInfo { struct { std::string short_soc_version; } str_info; };
struct OptionalInfo { std::string soc_version; };

struct PlatformInfoManager {
    static PlatformInfoManager& Instance()
    {
        static PlatformInfoManager manager;
        return manager;
    }
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo& optional) const
    {
        PlatFormInfos().GetPlatformRes("version", "Short_SoC_version", info.str_info.short_soc_version);
        return !PlatFormInfos().GetPlatformRes("version", "SoC_version", optional.soc_version);
    }
};
}  // namespace fe
