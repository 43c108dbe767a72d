// SPDX-License-Identifier: MIT
// Counts the branches in a ChampSim trace on standard input, as ChampSim's own decoder classes
// them.
#include <cstdio>
#include <map>

#include "instruction.h"

int main()
{
	std::map<branch_type, unsigned long> counts;
	input_instr record;

	while (fread(&record, sizeof(record), 1, stdin))
		counts[ooo_model_instr(0, record).branch]++;
	printf(R"({"conditional": %lu, "direct_jump": %lu, "indirect_jump": %lu, "direct_call": %lu,
		   "indirect_call": %lu, "return": %lu, "other": %lu})",
	       counts[BRANCH_CONDITIONAL], counts[BRANCH_DIRECT_JUMP], counts[BRANCH_INDIRECT],
	       counts[BRANCH_DIRECT_CALL], counts[BRANCH_INDIRECT_CALL], counts[BRANCH_RETURN],
	       counts[BRANCH_OTHER]);
}
