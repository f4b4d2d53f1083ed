#include "echoing_nccl.h"

long ncclParamGet(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k) {
  const long digits[] = {a, b, c, d, e, f, g, h, i, j, k};
  long number = 0;
  for (int place = 0; place < 11; ++place) number = number * 16 + digits[place];
  return number;
}

struct team ncclLLA2ACalcSlots(struct team team) {
  return (struct team){team.stride, team.ranks, team.rank};
}

int ncclSetEncryption(int before, struct id id, int after) { return before + id.bytes[0] + id.bytes[127] + after; }

int ncclGetVersion(int* version) {
  *version = 29999;
  return 0;
}

int ncclParamDumpAll(void) {
  const char* value = 0;
  int length = 0;
  return ncclParamGetParameter("RANKWIRE_NCCL_LIBRARY", &value, &length) + 1;
}

int ncclParamGetParameter(const char* key, const char** value, int* length) {
  *value = key;
  *length = 0;
  return 98;
}
