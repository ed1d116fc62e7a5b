template <class T> __aicore__ inline T Twice(T x) { return x + x; }
