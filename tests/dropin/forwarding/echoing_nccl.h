/* Names that the drop-in only forwards, here with arguments and results of each kind that the ABIs tell apart.
 */
#ifndef RANKWIRE_TESTS_ECHOING_NCCL_H
#define RANKWIRE_TESTS_ECHOING_NCCL_H

struct team {
  int ranks, rank, stride;
};
struct id {
  char bytes[128];
};

long ncclParamGet(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k);
long pncclParamGet(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k);
struct team ncclLLA2ACalcSlots(struct team team);
int ncclSetEncryption(int before, struct id id, int after);
int ncclGetVersion(int* version);

/* The first calls the second, which the drop-in would otherwise answer itself. */
int ncclParamDumpAll(void);
int ncclParamGetParameter(const char* key, const char** value, int* length);

/* Not in the library. */
int ncclParamBind(void);

#endif
