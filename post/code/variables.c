// SPDX-License-Identifier: GPL-3.0-or-later
#include "post/code/variables.h"

#include <dwarf.h>

#include "post/code/binary.h"
#include "post/io/numbers.h"
#include "symbols/names.h"

#define MAX_DEPTH 32
#define MAX_DIMENSIONS 8

struct data_symbol {
	uint64_t start, size;
	const char *linkage_name;
	char *name; /* Once it has been asked for. */
};

struct table {
	const struct binary *binary; /* NULL when the module's file is not here. */
	uint64_t first_page;
	GArray *symbols; /* By address. */
};

struct variables {
	struct sources *sources;
	GHashTable *tables; /* By module. */
};

static void free_table(void *data)
{
	struct table *table = data;

	for (guint i = 0; i < table->symbols->len; i++)
		g_free(g_array_index(table->symbols, struct data_symbol, i).name);
	g_array_unref(table->symbols);
	g_free(table);
}

struct variables *variables_new(struct sources *sources)
{
	struct variables *variables = g_new(struct variables, 1);

	*variables =
		(struct variables){ sources, g_hash_table_new_full(NULL, NULL, NULL, free_table) };
	return variables;
}

void variables_free(struct variables *variables)
{
	g_hash_table_unref(variables->tables);
	g_free(variables);
}

static void load_symbols(struct table *table)
{
	Dwfl_Module *module = table->binary->module;
	Dwarf_Addr low = 0;

	dwfl_module_info(module, NULL, &low, NULL, NULL, NULL, NULL, NULL);
	table->first_page = low - table->binary->bias;
	for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Sym entry;
		GElf_Addr address;
		const char *name =
			dwfl_module_getsym_info(module, i, &entry, &address, NULL, NULL, NULL);

		if (name && GELF_ST_TYPE(entry.st_info) == STT_OBJECT && entry.st_size)
			g_array_append_vals(table->symbols,
					    &(struct data_symbol){ address - table->binary->bias,
								   entry.st_size, name, NULL },
					    1);
	}
	g_array_sort(table->symbols, compare_uint64);
}

static struct table *table_of(struct variables *variables, const struct nrm_module *module)
{
	struct table *table = g_hash_table_lookup(variables->tables, module);

	if (!table) {
		table = g_new0(struct table, 1);
		table->binary = source_binary(variables->sources, module);
		table->symbols = TABLE_NEW(struct data_symbol);
		if (table->binary)
			load_symbols(table);
		g_hash_table_insert(variables->tables, (void *)module, table);
	}
	return table;
}

bool variables_find(struct variables *variables, const struct nrm_module *module, uint64_t distance,
		    struct variable *ret)
{
	const struct table *table = table_of(variables, module);
	struct data_symbol *symbols = (struct data_symbol *)table->symbols->data, *symbol;
	const uint64_t address = table->first_page + distance;
	size_t low = 0, high = table->symbols->len;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (symbols[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || address - symbols[low - 1].start >= symbols[low - 1].size)
		return false;
	symbol = &symbols[low - 1];
	if (!symbol->name)
		symbol->name = name_demangle(symbol->linkage_name, false);
	*ret = (struct variable){ symbol->name, symbol->start, address - symbol->start };
	return true;
}

static bool lies_at(Dwarf_Die *variable, uint64_t address)
{
	Dwarf_Attribute attribute, indexed;
	Dwarf_Addr found;
	Dwarf_Op *steps;
	size_t count;

	if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
	    dwarf_getlocation(&attribute, &steps, &count) || count != 1)
		return false;
	if (steps->atom == DW_OP_addrx)
		return !dwarf_getlocation_attr(&attribute, steps, &indexed) &&
		       !dwarf_formaddr(&indexed, &found) && found == address;
	return steps->atom == DW_OP_addr && steps->number == address;
}

/* Static variables lie in functions, and others in namespaces. */
static bool find_variable(Dwarf_Die *scope, uint64_t address, int depth, Dwarf_Die *ret)
{
	Dwarf_Die child;

	for (int last = depth == MAX_DEPTH || dwarf_child(scope, &child); !last;
	     last = dwarf_siblingof(&child, &child)) {
		const int tag = dwarf_tag(&child);

		*ret = child;
		if (tag == DW_TAG_variable
			    ? lies_at(&child, address)
			    : (tag == DW_TAG_namespace || tag == DW_TAG_module ||
			       tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) &&
				      find_variable(&child, address, depth + 1, ret))
			return true;
	}
	return false;
}

/* Without typedefs and qualifiers. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Die named;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &named) &&
	       !dwarf_peel_type(&named, ret);
}

static uint64_t number_of(Dwarf_Die *die, unsigned int name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? otherwise : value;
}

/* Each of these two names the part of *type that holds *offset, and moves both into it. */
static bool enter_member(Dwarf_Die *type, uint64_t *offset, GString *path)
{
	Dwarf_Die member, inner;

	for (int last = dwarf_child(type, &member); !last;
	     last = dwarf_siblingof(&member, &member)) {
		const uint64_t start = number_of(&member, DW_AT_data_member_location, UINT64_MAX);
		Dwarf_Word size;

		if (start > *offset || !type_of(&member, &inner) ||
		    dwarf_aggregate_size(&inner, &size) || *offset - start >= size)
			continue;
		if (dwarf_diename(&member))
			g_string_append_printf(path, ".%s", dwarf_diename(&member));
		*type = inner;
		*offset -= start;
		return true;
	}
	return false;
}

static bool enter_element(Dwarf_Die *type, uint64_t *offset, GString *path)
{
	uint64_t lengths[MAX_DIMENSIONS], index;
	const size_t end = path->len;
	Dwarf_Die range, element;
	Dwarf_Word size;
	int count = 0;

	if (!type_of(type, &element) || dwarf_aggregate_size(&element, &size) || !size)
		return false;
	for (int last = dwarf_child(type, &range); !last && count < MAX_DIMENSIONS;
	     last = dwarf_siblingof(&range, &range))
		lengths[count++] = number_of(&range, DW_AT_count,
					     number_of(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
	for (index = *offset / size; count--;) {
		const bool wraps = count && lengths[count];
		g_autofree char *text =
			g_strdup_printf("[%" PRIu64 "]", wraps ? index % lengths[count] : index);

		g_string_insert(path, (gssize)end, text);
		index = wraps ? index / lengths[count] : 0;
	}
	*type = element;
	*offset %= size;
	return true;
}

static bool find_type(const struct binary *binary, uint64_t start, Dwarf_Die *ret)
{
	Dwarf_Die *unit = NULL, variable;
	Dwarf_Addr bias;

	while ((unit = dwfl_module_nextcu(binary->module, unit, &bias)))
		if (find_variable(unit, start + binary->bias - bias, 0, &variable))
			return type_of(&variable, ret);
	return false;
}

char *variables_field(struct variables *variables, const struct nrm_module *module, uint64_t start,
		      uint64_t offset)
{
	const struct binary *binary = table_of(variables, module)->binary;
	GString *path = g_string_new(NULL);
	Dwarf_Die type;
	bool deeper = binary && find_type(binary, start, &type);

	for (int depth = 0; deeper && depth < MAX_DEPTH; depth++)
		deeper = dwarf_tag(&type) == DW_TAG_array_type ? enter_element(&type, &offset, path)
							       : enter_member(&type, &offset, path);
	if (offset)
		g_string_append_printf(path, "+%" PRIu64, offset);
	return g_string_free(path, false);
}
