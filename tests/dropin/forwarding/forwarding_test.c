/* forwarding_test ECHOING_NCCL */
#include <stdio.h>
#include <stdlib.h>

#include "echoing_nccl.h"

static int failures;

#define EXPECT(condition) ((condition) ? 0 : (++failures, printf("FAILED: %s\n", #condition)))

int main(int count, char** words) {
  /* Which also shows that nothing was looked for when the drop-in was loaded. */
  if (count != 2 || setenv("RANKWIRE_NCCL_LIBRARY", words[1], 1) != 0) return 2;
  /* The first call takes the way that loads the rest. */
  EXPECT(ncclParamGet(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11) == 0x123456789AB);
  EXPECT(pncclParamGet(11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1) == 0xBA987654321);
  const struct team team = ncclLLA2ACalcSlots((struct team){1, 2, 3});
  EXPECT(team.ranks == 3 && team.rank == 1 && team.stride == 2);
  EXPECT(ncclSetEncryption(1000, (struct id){{[0] = 1, [127] = 20}}, 300) == 1321);
  int version = 0;
  EXPECT(ncclGetVersion(&version) == 0 && version == 29999);
  EXPECT(ncclParamDumpAll() == 99);
  EXPECT(ncclParamBind() == 5);
  return failures != 0;
}
