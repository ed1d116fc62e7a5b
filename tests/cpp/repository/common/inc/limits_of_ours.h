constexpr int64_t MAX_WEIGHTS = 4;
