/* SPDX-License-Identifier: GPL-3.0-or-later */
#include "post/diff/alignment.h"

#include "post/branch.h"
#include "post/code/disasm.h"

enum origin {
	FROM_POINTER = 1 << 0,
	FROM_LOW_BITS = 1 << 1, /* Of a pointer; or a pointer without them. */
	FROM_MEMORY = 1 << 2,
};

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (g_str_has_prefix(text, *prefixes))
			return true;
	return false;
}

static bool is_in_c_library(const struct nrm_function *function)
{
	static const char *const modules[] = { "libc.so", "libc-2.", "ld-linux", "ld-2.", NULL };

	return has_any_prefix(function->module_name, modules);
}

bool is_string_function(const struct nrm_function *function)
{
	static const char *const names[] = { "str",  "stp",    "mem",	"wcs", "wcp",
					     "wmem", "rawmem", "index", NULL };
	const char *name = function->linkage_name + strspn(function->linkage_name, "_");
	const bool is_internal = name != function->linkage_name;

	/* A stripped library has no names for the variants that it chooses among. */
	if (is_in_c_library(function) &&
	    (g_str_has_prefix(name, "sub_") || (function->flags & NRM_FUNCTION_UNNAMED)))
		return true;
	return (is_internal || is_in_c_library(function)) && has_any_prefix(name, names);
}

static unsigned int read_origins(const struct origins *origins, const struct nrm_site *site)
{
	unsigned int found = 0;

	for (int i = 0; i < NRM_MAX_FACT_REGS && site->facts.reads[i]; i++)
		found |= origins->of[site->facts.reads[i]];
	return found;
}

static void propagate(struct origins *origins, struct replay *replay, const struct nrm_site *site)
{
	static const char *const masking[] = { "and ", "or $", "test $", "shl $", "movzb", NULL };
	const char *text = disasm_site(replay, site);
	unsigned int found = read_origins(origins, site);

	/* A load from a fixed address is one of the library's settings, not data. */
	if ((site->facts.flags & NRM_FACT_LOAD) && site->facts.category != NRM_CATEGORY_STRING &&
	    !strstr(text, "(%rip)"))
		found = FROM_MEMORY;
	else if ((found & FROM_POINTER) && has_any_prefix(text, masking))
		found |= FROM_LOW_BITS;
	for (int i = 0; i < NRM_MAX_FACT_REGS && site->facts.writes[i]; i++)
		if (site->facts.writes[i] != NRM_REG_STACK)
			origins->of[site->facts.writes[i]] = found;
}

bool alignment_decides(const struct cursor *cursor, const struct nrm_site *site,
		       struct origins *ret)
{
	static const uint8_t compare_arguments[] = { 0x48, 0x39, 0xfe }; /* cmp %rdi,%rsi */
	g_autoptr(GPtrArray) before = NULL;
	struct nrm_facts arguments;
	guint count = 0;

	if (cursor->replay->info->arch != NRM_ARCH_X86_64 || !is_string_function(site->function) ||
	    !nrm_decode(NRM_ARCH_X86_64, compare_arguments, sizeof(compare_arguments), 0,
			&arguments))
		return false;
	before = cursor_look_back(cursor);
	for (; count < before->len; count++) {
		const struct nrm_site *earlier = before->pdata[count];

		if (!is_string_function(earlier->function) || earlier->facts.flow >= NRM_FLOW_CALL)
			break;
	}
	if (count == before->len)
		return false;
	*ret = (struct origins){ 0 };
	ret->of[arguments.reads[0]] = ret->of[arguments.reads[1]] = FROM_POINTER;
	while (count--)
		propagate(ret, cursor->replay, before->pdata[count]);
	if (nrm_site_is_branch(site) && (read_origins(ret, site) & FROM_MEMORY))
		return false;
	return read_origins(ret, site) & FROM_LOW_BITS;
}

struct walk {
	struct origins origins;
	struct detour *detour;
};

static void visit(void *context, struct cursor *cursor, const struct nrm_code *block)
{
	struct walk *walk = context;
	const struct nrm_site *site = block->sites[cursor->index];
	struct nrm_access accesses[NRM_MAX_INSN_ACCESSES];

	for (unsigned int i =
		     site_uses_stack_pointer(site) ? 0 : cursor_accesses(cursor, block, accesses);
	     i--;)
		walk->detour->touches_stack |= cursor_is_on_stack(cursor, accesses[i].address);
	walk->detour->calls |= site->facts.flow == NRM_FLOW_CALL ||
			       site->facts.flow == NRM_FLOW_INDIRECT_CALL ||
			       site->facts.flow == NRM_FLOW_SYSCALL;
	walk->detour->branches_on_data |=
		nrm_site_is_conditional(site) && (read_origins(&walk->origins, site) & FROM_MEMORY);
	propagate(&walk->origins, cursor->replay, site);
}

uint64_t alignment_follow(struct cursor *cursor, struct origins origins, struct detour *detour)
{
	struct walk walk = { origins, detour };

	return cursor_leave_function(cursor, visit, &walk);
}
