// A libcuda.so.1 that works, and lacks the functions of later versions.
extern "C" int cuInit(unsigned /*flags*/) { return 0; }

extern "C" int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}
